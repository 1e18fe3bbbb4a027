"""The default for values: its options, and how they are chosen."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np

from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import clearly_beats
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.preprocessing import Preprocessed, preprocessed
from sparsemc.fitting.search import Residuals, ranks_within, residuals, tuning_sample, tuning_split
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.bayes_solver import BayesSolver
from sparsemc.model.estimate import Estimate
from sparsemc.options import NO_FLAG, option
from sparsemc.serving.predictor import NINETY_PERCENT
from sparsemc.solvers.iteration import Setup, converge

# With a bias and a constant, these fill 32 and 64 lanes. Unneeded dimensions switch themselves off.
_USUAL_RANK, _HIGH_RANK = 30, 62
_LOW_RANKS = (0, 2, 8)
# The usual rank prunes itself and has room to grow, so another must save this share of the squared error.
_WORTH_A_CHANGE = 0.04
# The intervals are trusted as much as this many held-out entries.
_TRUST = 100

Informed: TypeAlias = Literal["neither", "rows", "cols", "both"]


@dataclass(frozen=True, kw_only=True)
class Bayes(Method):
    """The de-biased projection, refined by alternating least squares that learns its own priors and noise."""

    name = "bayes"

    widen: float | None = option(None, "A factor on the width of the intervals.", above=0)
    informed: Annotated[Informed | None, NO_FLAG] = option(
        None, "The sides whose features move their priors."
    )

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.rank is not None and self.widen is not None and not _choices(data, self.informed):
            return self
        prepared = preprocessed(data)
        sample = tuning_sample(prepared.data)
        usual = min(_USUAL_RANK, *data.shape) if self.rank is None else self.rank
        if (split := tuning_split(sample, settings)) is None:
            return dataclasses.replace(self, rank=usual, widen=self.widen or 1.0)
        described, held = dataclasses.replace(prepared, data=split[0]), split[1]
        train = _with_features_of(described, self.informed or "neither")
        with stage("Tuning bayes") as update:
            update(0, f"rank {usual}")
            trials: dict[int, Residuals] = {}
            trials[usual], spare = _trial(train, held, usual, settings)
            # Fewer rows would favour a low rank that the whole does not need.
            others = [
                *(_LOW_RANKS if sample is prepared.data else ()),
                *([] if spare or settings.most_rank < min(_HIGH_RANK, *data.shape) else [_HIGH_RANK]),
            ]
            for rank in ranks_within(others, data, settings) if self.rank is None else ():
                update(len(trials) / (len(others) + 1), f"rank {rank}")
                trials[rank] = trials.get(rank) or _trial(train, held, rank, settings)[0]

        by_loss = sorted(trials, key=lambda rank: trials[rank].losses.sum())
        rank = next(rank for rank in by_loss if rank in (usual, 0))
        if clearly_beats(trials[by_loss[0]].losses, trials[rank].losses, _WORTH_A_CHANGE):
            rank = by_loss[0]
        best, informed = trials[rank], self.informed
        # Features may show structure where the entries alone are too few to.
        ranks = {rank, usual, *({_LOW_RANKS[-1]} & trials.keys())}
        for choice in _choices(data, self.informed):
            for tried in sorted(ranks, reverse=True):
                with stage("Trying features"):
                    found = _trial(_with_features_of(described, choice), held, tried, settings)[0]
                if clearly_beats(found.losses, best.losses):
                    best, informed, rank = found, choice, tried
            ranks = {rank}
        return dataclasses.replace(self, rank=rank, widen=self.widen or _widening(best), informed=informed)

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        prepared = _with_features_of(preprocessed(data), self.informed or "neither")
        solver = BayesSolver(prepared, self.rank or 0, self.widen or 1.0, settings)
        return Setup(solver, solver.finish)


def _choices(data: Matrix, informed: Informed | None) -> list[Informed]:
    sides: list[Informed] = ["cols"] if data.col_features else []
    sides += ["rows"] if data.row_features else []
    return [] if informed else ["both", *sides] if len(sides) == 2 else sides


def _with_features_of(prepared: Preprocessed, informed: Informed) -> Preprocessed:
    data = prepared.data
    rows = data.row_features if informed in ("rows", "both") else None
    cols = data.col_features if informed in ("cols", "both") else None
    return dataclasses.replace(prepared, data=data.with_features(rows, cols))


def _trial(train: Preprocessed, held: Matrix, rank: int, settings: Settings) -> tuple[Residuals, int]:
    """Return the held-out errors, and how many dimensions were not needed."""
    solver = BayesSolver(train, rank, 1.0, settings)
    state = converge(solver, settings.max_iter)
    return residuals(solver.estimate(state), train.data, held), solver.spare_dimensions(state)


def _widening(found: Residuals) -> float:
    count = len(found.standardised)
    needed = np.quantile(found.standardised, 0.9) / NINETY_PERCENT if count else 1
    return float(max(needed, 0.1) ** (count / (count + _TRUST)))
