"""What methods share to choose their options on held-out entries."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.splits import held_out_share, random_split
from sparsemc.execution.memory import most_rank
from sparsemc.execution.progress import Update
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.methods.biases import biases
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Cells
from sparsemc.model.predictor import Predictor, column_slots

# A difference of this many held-out entries' errors could be chance.
CHANCE = 6
_FEWEST_HELD_OUT = 20
_SAMPLE_ENTRIES = 2_000_000
_SAMPLE_PER_COLUMN = 100


def tuning_split(data: Matrix, seed: int) -> tuple[Matrix, Matrix] | None:
    """Return entries to train on and to judge by, unless there are too few to judge by."""
    train, held = random_split(data, held_out_share(data), seed, "tuning")
    return (train, held) if held.entries >= _FEWEST_HELD_OUT and train.entries else None


def tuning_sample(data: Matrix) -> Matrix:
    """Return enough of the rows to tune on, where each trial is a fit."""
    return data.sample(max(_SAMPLE_ENTRIES, _SAMPLE_PER_COLUMN * data.shape[1]))


@dataclass(frozen=True)
class Misses:
    """The mean squared error, and the size of each error in standard deviations, where the estimate has those."""

    mean_square: float
    standardised: Array


def misses(estimate: Estimate, train: Matrix, held: Matrix) -> Misses:
    """Judge an estimate. It and both matrices are in conditioned units."""
    shared = train.view.bounds, train.view.by_row(train.degrees[0]), column_slots(train.degrees[1])
    predictors = Predictor.of(estimate, *shared, Predictor.of(biases(train).estimate(train), *shared, None))
    squares, standardised = zip(*run_pass(_miss, held.view, predictors), strict=True)
    return Misses(sum(squares) / held.entries, np.concatenate(standardised))


def _miss(block: Block, predictor: Predictor) -> tuple[float, Array]:
    value, basis, deviation = predictor.unclipped(Cells.of(block))
    errors = value - block.data
    return float(errors @ errors), errors[:0] if deviation is None else (np.abs(errors) / deviation)[
        basis == 0
    ]


def descend(
    loss: Callable[..., float],
    axes: Mapping[str, Sequence[Hashable]],
    start: Mapping[str, Any],
    update: Update,
) -> tuple[dict[str, Any], float]:
    """Walk along one axis after another while `loss(**options)` falls. Return the best options and their loss."""
    known: dict[tuple[Any, ...], float] = {}

    def priced(options: dict[str, Any]) -> float:
        if (key := tuple(options.values())) not in known:
            update(None, f"trial {len(known) + 1}")
            known[key] = loss(**options)
        return known[key]

    best, before = within(axes, start), None
    while best != before:
        before = best
        for name, axis in axes.items():
            for direction in (1, -1):
                at = axis.index(best[name]) + direction
                while 0 <= at < len(axis) and priced(best | {name: axis[at]}) < priced(best):
                    best, at = best | {name: axis[at]}, at + direction
    return best, priced(best)


def within(axes: Mapping[str, Sequence[Hashable]], usual: Mapping[str, Any]) -> dict[str, Any]:
    """Return the usual options, or where an axis lacks one, its last."""
    return {name: usual[name] if usual[name] in choices else choices[-1] for name, choices in axes.items()}


def axis(given: Any, choices: Sequence[Any]) -> Sequence[Any]:
    """Return what to try for an option, which is only itself if it is given."""
    return choices if given is None else [given]


def ranks_within(ranks: Sequence[int], data: Matrix) -> list[int]:
    return sorted({min(rank, most_rank(), *data.shape) for rank in ranks})
