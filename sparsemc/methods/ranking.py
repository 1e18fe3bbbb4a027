"""The default for logs without values: a de-biased projection of the pattern itself."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.evaluation.splits import time_split
from sparsemc.execution.progress import Update, stage
from sparsemc.linalg.lanczos import SVD, Lanczos, LanczosState
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import RowState
from sparsemc.methods.list_judge import ListJudge, clearly_beats, popularity
from sparsemc.methods.method import Method, Settings, Solver
from sparsemc.methods.spectral import LanczosSteps
from sparsemc.methods.trend import half_lives, trend
from sparsemc.methods.tuning import axis, descend, ranks_within, tuning_sample, tuning_split
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.model.rules import LinearRule, strengths

_RANKS = (2, 4, 8, 16, 32, 64, 127)
_POWERS = (0.25, 0.5)
_DAMPINGS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0)
_POPULARITIES = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0)
_UNTUNED = {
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
    """Project the pattern with its rows and columns reweighted, damp its spectrum, and undo the weights.

    Attributes:
        power: A column's weight is (its degree + the mean degree) to this power. A row's power is ½.
        damping: A singular value s is kept by s²/(s² + damping·s₁²).
        threshold: If "soft", that is multiplied by 1 − t²/s², where t is the first value dropped.
        popularity: How much of a column's share of the rows is added to its scores.
        transform: "binary" takes all entries alike, and "log" takes log₂(1 + count).
        half_life: In seconds. Columns score by the share of their entries that is this recent. May be inf.
    """

    name = "ranking"
    usual_passes = 40

    power: float | None = None
    damping: float | None = None
    threshold: Literal["hard", "soft"] | None = None
    popularity: float | None = None
    transform: Literal["binary", "log"] | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        self._require("power", 0, high=1)
        self._require("damping", 0)
        self._require("popularity", 0)
        self._require("half_life", 0, above=True, high=math.inf)
        self._require_among("threshold", "hard", "soft")
        self._require_among("transform", "binary", "log")

    @property
    def needs_times(self) -> bool:
        return self.half_life not in (None, math.inf)

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        given = {name: option for name in _UNTUNED if (option := getattr(self, name)) is not None}
        if len(given) == len(_UNTUNED):
            return self
        if self.needs_times and not data.timed:
            raise InputError(
                "--half-life needs times, and these data have none. Name their column with --time."
            )
        method = Ranking(**_UNTUNED | {"rank": min(32, *data.shape)} | given)  # type: ignore[arg-type]
        sample = tuning_sample(data)
        with stage("Tuning ranking") as update:
            if (split := tuning_split(sample, settings.seed)) and split[0].liked.entries:
                method = self._search(method, *split, settings.seed, update)
            if self.half_life is None and half_lives(sample):
                method = self._follow_trend(method, sample, settings.seed, update)
        return method

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        if not data.liked.entries:
            raise InputError(
                "Every cell adds up to 0 or less, so nothing is liked. Check the values or weights."
            )
        return RankingSolver(data, self, (self.rank or 0) + (self.threshold == "soft"), settings)

    def _search(
        self, untuned: "Ranking", train: Matrix, held: Matrix, seed: int, update: Update
    ) -> "Ranking":
        judge, ranks = ListJudge(train, held), axis(self.rank, ranks_within(_RANKS, train))
        axes = {
            "rank": ranks,
            "damping": axis(self.damping, _DAMPINGS),
            "popularity": axis(self.popularity, _POPULARITIES),
            "threshold": axis(self.threshold, ("hard", "soft")),
        }

        def best_filter(method: Ranking) -> tuple[Array, Ranking]:
            scores = functools.partial(
                RankingSolver(train, method, max(ranks) + 1, Settings(seed)).candidates(), method
            )
            loss = functools.cache(lambda **options: judge.loss(scores(**options)))
            ends = (descend(loss, axes, start | {"popularity": 0.0}, update) for start in _STARTS)
            found, _ = min(ends, key=lambda end: end[1])
            return judge.gains(scores(**found)), dataclasses.replace(method, **found)

        trials = (
            best_filter(dataclasses.replace(untuned, power=power)) for power in axis(self.power, _POWERS)
        )
        gains, best = max(trials, key=lambda trial: trial[0].sum())
        if self.transform is None and train.kind != "values" and train.largest > 1:
            counted, other = best_filter(dataclasses.replace(best, transform="log"))
            if clearly_beats(counted, gains):
                gains, best = counted, other
        if self.rank is None and not clearly_beats(gains, judge.gains(popularity(train))):
            return dataclasses.replace(best, rank=0, popularity=1.0)
        return best

    def _follow_trend(self, timeless: "Ranking", data: Matrix, seed: int, update: Update) -> "Ranking":
        """Fit on the past, and see which decay, and how much popularity with it, best predict the latest entries."""
        past, latest = time_split(data, _LATEST_SHARE)
        if latest.entries < _FEWEST_LATEST or not half_lives(past.liked):
            return timeless
        judge = ListJudge(past, latest, new_rows=True)
        scores = RankingSolver(past, timeless, (timeless.rank or 0) + 1, Settings(seed)).candidates()
        trends = {half_life: trend(past.liked, half_life) for half_life in half_lives(past)}

        @functools.cache
        def gains(half_life: float, popularity: float) -> Array:
            return judge.gains(scores(timeless, popularity=popularity).mapped(trends[half_life]))

        shares = axis(self.popularity, _POPULARITIES if timeless.rank else [1.0])
        start = {"half_life": max(trends, key=lambda life: gains(life, shares[-1]).sum()), "popularity": 1.0}
        axes = {"popularity": shares, "half_life": list(trends)}
        best, _ = descend(
            lambda popularity, half_life: -gains(half_life, popularity).sum(), axes, start, update
        )
        gained = clearly_beats(gains(best["half_life"], best["popularity"]), judge.gains(scores(timeless)))
        return dataclasses.replace(timeless, **best) if gained else timeless


class RankingSolver(LanczosSteps):
    max_iter = 300

    def __init__(self, data: Matrix, method: Ranking, vectors: int, settings: Settings) -> None:
        data = data.liked
        self._data, self._method, self._earlier = data, method, settings.earlier
        self._strengths = data.view.derive(strengths, method.transform)
        rows, cols = (degrees + degrees.mean() for degrees in data.degrees)
        self._col_weights = cols ** (method.power or 0)
        weighted = Operator(self._strengths.rescaled(row_scale=rows**-0.5, col_scale=1 / self._col_weights))
        if method.rank == 0:
            # Popularity alone needs no spectrum, and that of a log without structure is slow to find.
            weighted = Operator(data.view.emptied())
        tol = settings.tol_or(_TOL)
        self._lanczos = Lanczos(weighted, min(max(vectors, 1), *data.shape), tol, settings.seed)

    def finish(self, state: LanczosState) -> Estimate:
        method, svd, cols = self._method, self._lanczos.finish(state), self._data.shape[1]
        rank = method.rank or 0
        # The filter is shared between the sides, so that similar columns have similar factors.
        root = np.sqrt(_filter(svd, method))
        vectors = (svd.v[:, :rank] * root / self._col_weights[:, None]).astype(np.float32)
        left = Operator(self._strengths).times(vectors if rank else np.zeros((cols, 1)), np.float32)
        scores = self._scores(left, svd.v[:, :rank] * root if rank else np.zeros((cols, 1)), method)
        rule = LinearRule(vectors if rank else np.zeros((cols, 1)), np.zeros(cols), 1.0)
        scores = scores.mapped(trend(self._data, method.half_life or math.inf))
        return Estimate(
            rank,
            scores,
            Folding(transform=method.transform, linear=rule),
            ranks=True,
            own_fallback=True,
            directions=svd.v.astype(np.float32),
        )

    def candidates(self) -> Callable[..., Factored]:
        """Solve once, and return the function from a method, and changes to it, to its scores without trend."""
        svd = self._lanczos.solve(self.max_iter)
        left = Operator(self._strengths).times(svd.v / self._col_weights[:, None], np.float32)

        def scores(method: Ranking, **changes: Any) -> Factored:
            method = dataclasses.replace(method, **changes)
            return self._scores(left, svd.v[:, : method.rank] * _filter(svd, method), method)

        return scores

    def _scores(self, left: RowState, filtered: Array, method: Ranking) -> Factored:
        shares = popularity(self._data).offset
        right = np.pad(filtered * self._col_weights[:, None], ((0, 1), (0, 0)))
        return Factored(left, right, (method.popularity or 0) * shares, shares)


def _filter(svd: SVD, method: Ranking) -> Array:
    squares, rank = (svd.s / (svd.s[0] or 1)) ** 2, method.rank or 0
    kept = squares[:rank] - (method.threshold == "soft") * squares[rank : rank + 1].sum()
    return np.asarray(kept / np.maximum(squares[:rank] + (method.damping or 0), 1e-12))
