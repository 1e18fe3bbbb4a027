"""What methods share to choose their options on held-out entries."""

import itertools
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.splits import held_out_share, split_by
from sparsemc.execution.progress import Update
from sparsemc.fitting.biases import biases
from sparsemc.fitting.chance import WORTH_THE_COST, clearly_beats, in_folds
from sparsemc.fitting.method import Settings
from sparsemc.ingestion.build.lines import is_among
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import Blockwise, run_pass
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Cells
from sparsemc.model.fitted import column_slots
from sparsemc.serving.predictor import Predictor

FEWEST_HELD_OUT = 20
_SAMPLE_ENTRIES = 2_000_000
_SAMPLE_PER_COLUMN = 100


def tuning_split(data: Matrix, settings: Settings) -> tuple[Matrix, Matrix] | None:
    """Return entries to train on and to judge by, unless there are too few to judge by.

    The values may be mapped ones, which have no lines of their own, so each cell goes to one side whole.
    """
    train, held = split_by(
        settings.split, data, held_out_share(data, settings.split), settings.seed, "tuning"
    )
    if settings.split != "random":
        train, held = (data.where(_on_side, held.view, side) for side in (False, True))
    return (train, held) if held.entries >= FEWEST_HELD_OUT and train.entries else None


def _on_side(block: Block, held: Block, side: bool) -> Array:
    return np.asarray(is_among(block, held) == side)


def tuning_sample(data: Matrix) -> Matrix:
    """Return enough of the rows to tune on, where each trial is a fit."""
    return data.sample(max(_SAMPLE_ENTRIES, _SAMPLE_PER_COLUMN * data.shape[1]))


@dataclass(frozen=True)
class Residuals:
    """The squared errors in folds, and the size of each error in standard deviations, where the estimate has those."""

    losses: Array
    standardised: Array


def residuals(estimate: Estimate, train: Matrix, held: Matrix) -> Residuals:
    """Judge an estimate. It and both matrices are in preprocessed units."""
    predictors = trial_predictors(estimate, train, trial_predictors(biases(train).estimate(train), train))
    squares, standardised = zip(*run_pass(_errors, held.view, predictors), strict=True)
    return Residuals(in_folds(np.concatenate(squares)), np.concatenate(standardised))


def trial_predictors(estimate: Estimate, train: Matrix, baseline: Blockwise | None = None) -> Blockwise:
    known = train.view.by_row(train.degrees[0]), column_slots(train.degrees[1])
    return Predictor.of(estimate, train.view.bounds, *known, baseline)


def _errors(block: Block, predictor: Predictor) -> tuple[Array, Array]:
    value, basis, deviation = predictor.unclipped(Cells.of(block))
    errors = value - block.data
    standardised = errors[:0] if deviation is None else (np.abs(errors) / deviation)[basis == 0]
    return errors**2, standardised


def descend(
    losses: Callable[..., Array],
    axes: Mapping[str, Sequence[Hashable]],
    start: Mapping[str, Any],
    update: Update,
    costly: Collection[str] = (),
) -> tuple[Array, dict[str, Any]]:
    """Walk along one axis after another while `losses(**options)` fall. Return the best losses and their options.

    Along a `costly` axis each choice costs more than the last, so it is taken only if it clearly beats that.
    """
    known: dict[tuple[Any, ...], Array] = {}

    def tried(options: dict[str, Any]) -> Array:
        if (key := tuple(options.values())) not in known:
            update(None, f"trial {len(known) + 1}")
            known[key] = losses(**options)
        return known[key]

    def is_progress(name: str, direction: int, here: Array, there: Array) -> bool:
        if name not in costly:
            return bool(there.sum() < here.sum())
        if direction > 0:
            return clearly_beats(there, here, WORTH_THE_COST)
        return not clearly_beats(here, there, WORTH_THE_COST)

    best = within(axes, start)
    visited = []
    while best not in visited:
        visited.append(best)
        for (name, choices), direction in itertools.product(axes.items(), (1, -1)):
            while 0 <= (at := choices.index(best[name]) + direction) < len(choices):
                step = best | {name: choices[at]}
                if not is_progress(name, direction, tried(best), tried(step)):
                    break
                best = step
    return tried(best), best


def within(axes: Mapping[str, Sequence[Hashable]], usual: Mapping[str, Any]) -> dict[str, Any]:
    """Return the usual options, or where an axis lacks one, its last."""
    return {name: usual[name] if usual[name] in choices else choices[-1] for name, choices in axes.items()}


def axis(given: Any, choices: Sequence[Any]) -> Sequence[Any]:
    """Return what to try for an option, which is only itself if it is given."""
    return choices if given is None else [given]


def ranks_within(ranks: Sequence[int], data: Matrix, settings: Settings) -> list[int]:
    return sorted({min(rank, settings.most_rank, *data.shape) for rank in ranks})
