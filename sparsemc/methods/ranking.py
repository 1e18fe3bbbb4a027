"""The default for lists: the de-biased projection of the pattern, blended with links between columns."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np

from sparsemc.errors import InputError
from sparsemc.evaluation.splits import SplitBy
from sparsemc.execution.progress import stage
from sparsemc.fitting.blend.features import FEATURES, feature_parts
from sparsemc.fitting.blend.parts import Parts, linked_parts
from sparsemc.fitting.blend.popularity import popularity, popularity_shares
from sparsemc.fitting.blend.projection import BANDS, MOST_STEPS, TOL, Projection, band_name
from sparsemc.fitting.blend.repeats import repeat_rates
from sparsemc.fitting.blend.row_prior import row_prior, with_prior
from sparsemc.fitting.blend.tuning import Asked, tuned_weights
from sparsemc.fitting.blend.weights import Weights
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.search import tuning_sample
from sparsemc.fitting.spectral import LanczosSolver
from sparsemc.fitting.trend import now_in, time_span
from sparsemc.ingestion.build.history import HistoryRule, has_repeated_amounts
from sparsemc.linalg.lanczos import SVD
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.blend import Repeats
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.options import NO_FLAG, Seconds, option
from sparsemc.solvers.iteration import Setup

_UNTUNED_RANK, _UNTUNED_POPULARITY = BANDS[1], 0.03


@dataclass(frozen=True, kw_only=True)
class Ranking(Method):
    """Blend a projection of the pattern with neighbours, followers, trends and repeats, by weights that are learned."""

    name = "ranking"
    usual_passes = 40
    highest_rank = 256

    power: float | None = option(
        None, "A column's weight is (its degree + the mean degree) to this power.", least=0, most=1
    )
    damping: float | None = option(None, "A singular value s is kept by s²/(s² + damping·s₁²).", least=0)
    threshold: Literal["hard", "soft"] | None = option(
        None, "hard keeps the singular values, and soft lowers them by the first one dropped."
    )
    popularity: float | None = option(
        None, "Blend only the projection, and this much of a column's share of the rows.", least=0
    )
    transform: Literal["binary", "log"] | None = option(
        None, "binary takes all entries alike, and log takes log₂(1 + count)."
    )
    half_life: Seconds = option(
        None, "How soon an entry counts half in a trend, such as 7d or 12h, or inf.", above=0, most=math.inf
    )
    blend: Annotated[dict[str, Any] | None, NO_FLAG] = option(None, "The weights, as in a model's options.")

    @property
    def needs_times(self) -> bool:
        return self.half_life not in (None, math.inf)

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.needs_times and not data.timed:
            raise InputError(
                "--half-life needs times, and these data have none. Name their column with --time."
            )
        _check_liked(data)
        usual = {
            "power": 0.5,
            "damping": 0.0,
            "threshold": "soft",
            "transform": "log" if data.snapshot.event_weights else "binary",
            "split": self._split_for(data),
        }
        method = self.with_options(usual | self.given())
        if self.blend is not None:
            return method._with_weights(Weights.read(self.blend), data)
        weights = None
        if self.popularity is None or self.rank is None:
            asked = Asked(
                method.projection, self._split_for(data), self.rank, self.popularity, self.half_life
            )
            with stage("Tuning ranking") as update:
                weights = tuned_weights(asked, tuning_sample(data), settings, update)
        rank = min(_UNTUNED_RANK, *data.shape) if self.rank is None else self.rank
        weights = weights or Weights.of_projection(rank, _given_or(self.popularity, _UNTUNED_POPULARITY))
        if self.half_life and self.needs_times and not weights.half_lives:
            trend = list(popularity_shares(data.liked, [self.half_life]))[-1]
            weights = dataclasses.replace(
                weights, powers={trend: 1.0}, half_lives=[self.half_life], anonymous=trend
            )
        return method._with_weights(weights, data)

    def still_suits(self, options: dict[str, Any], data: Matrix) -> bool:
        return "blend" in options and options["split"] == self._split_for(data)

    def history_rule(self, data: Matrix) -> HistoryRule:
        weights = Weights.read(self.blend)
        has_order = weights.repeat_lives or any(
            ", recent" in name or ", latest" in name for name in weights.terms
        )
        return HistoryRule(bool(has_order), weights.repeats is not None and has_repeated_amounts(data))

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        _check_liked(data)
        lanczos = self.projection.lanczos(data.liked, self.rank or 0, settings.tol_or(TOL), settings.seed)
        solver = LanczosSolver(lanczos, settings.warm_start, MOST_STEPS)
        return Setup(solver, lambda state: _estimate(self, data, lanczos.finish(state)))

    @property
    def projection(self) -> Projection:
        assert self.transform is not None
        return Projection(self.transform, self.power or 0, self.damping or 0, self.threshold == "soft")

    def _split_for(self, data: Matrix) -> SplitBy:
        return self.split or ("time" if time_span(data) else "random")

    def _with_weights(self, weights: Weights, data: Matrix) -> Self:
        bands = [rank for rank in range(min(*data.shape, BANDS[-1]) + 1) if band_name(rank) in weights.groups]
        half_life = float(np.median(weights.half_lives)) if weights.half_lives else math.inf
        rank = max(bands, default=0) if self.rank is None else self.rank
        return dataclasses.replace(self, rank=rank, half_life=half_life, blend=weights.as_option())


def _check_liked(data: Matrix) -> None:
    if not data.likes_any:
        raise InputError("Every cell adds up to 0 or less, so nothing is liked. Check the values or weights.")


def _given_or(given: float | None, usual: float) -> float:
    return usual if given is None else given


def _estimate(method: Ranking, data: Matrix, svd: SVD) -> Estimate:
    liked, weights = data.liked, Weights.read(method.blend)
    projection, rank = method.projection, method.rank or 0
    history, shares = method.history_rule(data).history(data), popularity_shares(liked, weights.half_lives)
    factors = [projection.part(liked, rank, svd, weights.weighings)] if rank else []
    factors += feature_parts(liked, weights.weighings) if FEATURES in weights.groups else []
    factors.append(popularity(shares, liked.degrees[1]))
    linked = linked_parts(liked, weights.weighings, weights.groups)
    parts = Parts(projection.transform, factors, linked).scaled(weights.powers)
    repeats = None
    if weights.repeats is not None:
        rates = repeat_rates(history, liked, weights.repeat_lives)
        repeats = Repeats(rates, weights.repeat_lives, now_in(data), np.array(weights.repeats))
    blend, anonymous = parts.blend(weights.terms, repeats), np.append(shares[weights.anonymous], 0)
    left = blend.factors(history)
    if weights.prior_gains and (prior := row_prior(liked, blend, history, left)):
        blend = dataclasses.replace(blend, prior_gains=np.array(weights.prior_gains))
        left = with_prior(left, prior, blend, history)
    scores = Factored(left, parts.out.resized(len(anonymous)), np.zeros(len(anonymous)), anonymous)
    directions = svd.right.astype(np.float32)
    return Estimate(
        rank, scores, Folding(), ranks=True, own_fallback=True, directions=directions, blend=blend
    )
