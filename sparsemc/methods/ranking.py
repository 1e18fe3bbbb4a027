"""The default for logs without values: a de-biased projection of the pattern itself."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.evaluation.splits import time_split
from sparsemc.execution.progress import Update, stage
from sparsemc.fitting.chance import clearly_beats
from sparsemc.fitting.list_judge import ListJudge, popularity
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.search import axis, descend, ranks_within, tuning_sample, tuning_split
from sparsemc.fitting.spectral import LanczosSolver
from sparsemc.fitting.trend import half_lives, trend
from sparsemc.linalg.lanczos import SVD, Lanczos, LanczosState
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.options import Seconds, option
from sparsemc.solvers.iteration import Setup
from sparsemc.solvers.row_rules import LinearRule, transformed

_RANKS = (2, 4, 8, 16, 32, 64, 127)
_POWERS = (0.25, 0.5)
_DAMPINGS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0)
_POPULARITIES = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0)
_UNTUNED: dict[str, Any] = {
    "rank": 32,
    "power": 0.5,
    "damping": 0.0,
    "threshold": "soft",
    "popularity": 0.03,
    "transform": "binary",
    "half_life": math.inf,
}
# The loss is noisy, so the search sets out from two ends.
_STARTS = (
    {"rank": 127, "threshold": "soft", "damping": 0.0},
    {"rank": 16, "threshold": "hard", "damping": 0.1},
)
_TOL = 1e-2
_LATEST_SHARE, _FEWEST_LATEST = 0.05, 100


@dataclass(frozen=True, kw_only=True)
class Ranking(Method):
    """Project the pattern with its rows and columns reweighted, damp its spectrum, and undo the weights."""

    name = "ranking"
    usual_passes = 40

    power: float | None = option(
        None, "A column's weight is (its degree + the mean degree) to this power.", least=0, most=1
    )
    damping: float | None = option(None, "A singular value s is kept by s²/(s² + damping·s₁²).", least=0)
    threshold: Literal["hard", "soft"] | None = option(
        None, "hard keeps the singular values, and soft lowers them by the first one dropped."
    )
    popularity: float | None = option(
        None, "How much of a column's share of the rows is added to its scores.", least=0
    )
    transform: Literal["binary", "log"] | None = option(
        None, "binary takes all entries alike, and log takes log₂(1 + count)."
    )
    half_life: Seconds = option(
        None, "How soon an entry counts half, such as 7d or 12h, or inf.", above=0, most=math.inf
    )

    @property
    def needs_times(self) -> bool:
        return self.half_life not in (None, math.inf)

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.needs_times and not data.timed:
            raise InputError(
                "--half-life needs times, and these data have none. Name their column with --time."
            )
        method = self.with_options(_UNTUNED | {"rank": min(32, *data.shape)} | self.given())
        if self.given().keys() >= _UNTUNED.keys() - {"half_life"}:
            return method
        with stage("Tuning ranking") as update:
            split = tuning_split(tuning_sample(data), settings.seed)
            return (
                self._search(method, *split, settings, update) if split and split[0].liked.entries else method
            )

    def with_trend(self, tuned: Self, data: Matrix, settings: Settings) -> Self:
        if self.half_life is not None or not half_lives(sample := tuning_sample(data)):
            return tuned
        with stage("Tuning the trend") as update:
            return self._follow_trend(tuned, sample, settings.seed, update)

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        if not data.liked.entries:
            raise InputError(
                "Every cell adds up to 0 or less, so nothing is liked. Check the values or weights."
            )
        solver = RankingSolver(data, self, (self.rank or 0) + (self.threshold == "soft"), settings)
        return Setup(solver, solver.finish)

    def _search(self, untuned: Self, train: Matrix, held: Matrix, settings: Settings, update: Update) -> Self:
        judge, ranks = ListJudge(train, held), axis(self.rank, ranks_within(_RANKS, train, settings))
        axes = {
            "rank": ranks,
            "damping": axis(self.damping, _DAMPINGS),
            "popularity": axis(self.popularity, _POPULARITIES),
            "threshold": axis(self.threshold, ("hard", "soft")),
        }

        def best_filter(method: Self) -> tuple[Array, Self]:
            scores = functools.partial(
                RankingSolver(train, method, max(ranks) + 1, settings.for_trial()).candidates(), method
            )
            losses = functools.cache(lambda **options: judge.losses(scores(**options)))
            ends = (descend(losses, axes, start | {"popularity": 0.0}, update) for start in _STARTS)
            least, options = min(ends, key=lambda end: end[0].sum())
            return least, dataclasses.replace(method, **options)

        trials = (
            best_filter(dataclasses.replace(untuned, power=power)) for power in axis(self.power, _POWERS)
        )
        least, best = min(trials, key=lambda trial: trial[0].sum())
        if self.transform is None and train.kind != "values" and train.largest > 1:
            counted, other = best_filter(dataclasses.replace(best, transform="log"))
            if clearly_beats(counted, least):
                least, best = counted, other
        if self.rank is None and not clearly_beats(least, judge.losses(popularity(train))):
            return dataclasses.replace(best, rank=0, popularity=1.0)
        return best

    def _follow_trend(self, timeless: Self, data: Matrix, seed: int, update: Update) -> Self:
        """Fit on the past, and see which decay, and how much popularity with it, best predict the latest entries."""
        past, latest = time_split(data, _LATEST_SHARE)
        if latest.entries < _FEWEST_LATEST or not half_lives(past.liked):
            return timeless
        judge = ListJudge(past, latest, new_rows=True)
        scores = RankingSolver(past, timeless, (timeless.rank or 0) + 1, Settings(seed=seed)).candidates()
        trends = {half_life: trend(past.liked, half_life) for half_life in half_lives(past)}

        @functools.cache
        def losses(popularity: float, half_life: float) -> Array:
            return judge.losses(scores(timeless, popularity=popularity).mapped(trends[half_life]))

        shares = axis(self.popularity, _POPULARITIES if timeless.rank else [1.0])
        start = {
            "half_life": min(trends, key=lambda life: losses(popularity=shares[-1], half_life=life).sum()),
            "popularity": 1.0,
        }
        axes = {"popularity": shares, "half_life": list(trends)}
        least, best = descend(losses, axes, start, update)
        gained = clearly_beats(least, judge.losses(scores(timeless)))
        return dataclasses.replace(timeless, **best) if gained else timeless


class RankingSolver(LanczosSolver):
    def __init__(self, data: Matrix, method: Ranking, vectors: int, settings: Settings) -> None:
        data = data.liked
        self._data, self._method = data, method
        self._strengths = transformed(data.view, method.transform)
        rows, cols = (degrees + degrees.mean() for degrees in data.degrees)
        self._col_weights = cols ** (method.power or 0)
        weighted = Operator(self._strengths, scales=(rows**-0.5, 1 / self._col_weights))
        if method.rank == 0:
            # Popularity alone needs no spectrum, and that of a log without structure is slow to find.
            weighted = Operator(data.view.emptied())
        tol = settings.tol_or(_TOL)
        lanczos = Lanczos(weighted, min(max(vectors, 1), *data.shape), tol, settings.seed)
        super().__init__(lanczos, settings.warm_start, max_iter=300)

    def finish(self, state: LanczosState) -> Estimate:
        method, svd = self._method, self.lanczos.finish(state)
        rank = method.rank or 0
        # The filter is shared between the sides, so that similar columns have similar factors.
        halfway = _filtered(svd, np.sqrt(_filter(svd, method)))
        vectors = halfway.scaled(1 / self._col_weights).astype(np.float32)
        scores = self._scores(Operator(self._strengths).times(vectors, np.float32), halfway, method)
        rule = LinearRule(vectors, np.zeros(len(vectors)), 1.0)
        scores = scores.mapped(trend(self._data, method.half_life or math.inf))
        return Estimate(
            rank,
            scores,
            Folding(transform=method.transform, linear=rule),
            ranks=True,
            own_fallback=True,
            directions=svd.right.astype(np.float32),
        )

    def candidates(self) -> Callable[..., Factored]:
        """Solve once, and return the function from a method, and changes to it, to its scores without trend."""
        svd = self.lanczos.solve(self.max_iter)
        left = Operator(self._strengths).times(svd.right.scaled(1 / self._col_weights), np.float32)

        def scores(method: Ranking, **changes: Any) -> Factored:
            method = dataclasses.replace(method, **changes)
            return self._scores(left, _filtered(svd, _filter(svd, method)), method)

        return scores

    def _scores(self, left: RowState, filtered: ColumnState, method: Ranking) -> Factored:
        shares = popularity(self._data).offset
        right = filtered.scaled(self._col_weights).resized(len(shares))
        return Factored(left, right, (method.popularity or 0) * shares, shares)


def _filtered(svd: SVD, gains: Array) -> ColumnState:
    """Return the first vectors times their gains, or one vector of zeros if there are none."""
    if not len(gains):
        return ColumnState.blank(len(svd.right), 1)
    return svd.right.first(len(gains)).viewed(np.multiply, len(gains), gains.astype(np.float32))


def _filter(svd: SVD, method: Ranking) -> Array:
    squares, rank = (svd.s / (svd.s[0] or 1)) ** 2, method.rank or 0
    kept = squares[:rank] - (method.threshold == "soft") * squares[rank : rank + 1].sum()
    return np.asarray(kept / np.maximum(squares[:rank] + (method.damping or 0), 1e-12))
