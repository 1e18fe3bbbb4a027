"""The default for values: its options, and how they are chosen."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.execution.memory import most_rank
from sparsemc.execution.progress import stage
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.bayes_solver import BayesSolver
from sparsemc.methods.conditioning import Conditioned, conditioned
from sparsemc.methods.loop import converge
from sparsemc.methods.method import Method, Settings, Solver
from sparsemc.methods.tuning import CHANCE, Misses, misses, ranks_within, tuning_sample, tuning_split
from sparsemc.model.predictor import NINETY_PERCENT

# With a bias and a constant, these fill 32 and 64 lanes. Unneeded dimensions switch themselves off.
_USUAL_RANK, _HIGH_RANK = 30, 62
_LOW_RANKS = (0, 2, 8)
_CLEAR_GAIN = 0.02
# The intervals are trusted as much as this many held-out entries.
_TRUST = 100


@dataclass(frozen=True, kw_only=True)
class Bayes(Method):
    """The de-biased projection, refined by alternating least squares that learns its own priors and noise.

    Attributes:
        widen: A factor on the width of the intervals.
    """

    name = "bayes"

    widen: float | None = None

    def __post_init__(self) -> None:
        self._require("widen", 0, above=True)

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        if self.rank is not None and self.widen is not None:
            return self
        prepared = conditioned(data)
        sample, usual = (
            tuning_sample(prepared.data),
            min(_USUAL_RANK, *data.shape) if self.rank is None else self.rank,
        )
        if (split := tuning_split(sample, settings.seed)) is None:
            return dataclasses.replace(self, rank=usual, widen=self.widen or 1.0)
        train, held = dataclasses.replace(prepared, data=split[0]), split[1]
        with stage("Tuning bayes") as update:
            update(0, f"rank {usual}")
            trials: dict[int, Misses] = {}
            trials[usual], spare = _trial(train, held, usual, settings)
            # Fewer rows would favour a low rank that the whole does not need.
            others = [
                *(_LOW_RANKS if sample is prepared.data else ()),
                *([] if spare or most_rank() < min(_HIGH_RANK, *data.shape) else [_HIGH_RANK]),
            ]
            for rank in ranks_within(others, data) if self.rank is None else ():
                update(len(trials) / (len(others) + 1), f"rank {rank}")
                trials[rank] = trials.get(rank) or _trial(train, held, rank, settings)[0]

        def price(rank: int) -> float:
            """Leave the usual rank only for a clear gain, or for the biases alone if they do as well."""
            margin = {usual: 0, 0: 0}.get(rank, max(2 * _CLEAR_GAIN, CHANCE / held.entries))
            return (trials[rank].mean_square + 1e-11) * (1 + margin)

        rank = min(trials, key=price)
        return dataclasses.replace(self, rank=rank, widen=self.widen or _widening(trials[rank]))

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        return BayesSolver(conditioned(data), self.rank or 0, self.widen or 1.0, settings)


def _trial(train: Conditioned, held: Matrix, rank: int, settings: Settings) -> tuple[Misses, int]:
    """Return the held-out errors, and how many dimensions were not needed."""
    solver = BayesSolver(train, rank, 1.0, settings)
    state = converge(solver, settings.max_iter)
    return misses(solver.estimate(state), train.data, held), solver.spare_dimensions(state)


def _widening(found: Misses) -> float:
    count = len(found.standardised)
    needed = np.quantile(found.standardised, 0.9) / NINETY_PERCENT if count else 1
    return float(max(needed, 0.1) ** (count / (count + _TRUST)))
