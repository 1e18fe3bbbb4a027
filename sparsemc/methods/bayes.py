"""The default for values: its options, and how they are chosen."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import WORTH_THE_COST, clearly_beats
from sparsemc.fitting.drifts import FLAT, TimedErrors, drift_of
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.search import FEWEST_HELD_OUT, ranks_within
from sparsemc.fitting.trend import time_span
from sparsemc.fitting.value_maps import powers_to_try
from sparsemc.ingestion.build.history import HistoryRule
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.bayes_solver import BayesSolver, BayesState
from sparsemc.methods.bayes_trials import Informed, Latent, Trial, Trials
from sparsemc.model.estimate import Estimate
from sparsemc.options import NO_FLAG, option
from sparsemc.serving.drifting import with_drift
from sparsemc.serving.predictor import NINETY_PERCENT
from sparsemc.solvers.iteration import Setup

# With a bias and a constant, these fill 32 and 64 lanes. Unneeded dimensions switch themselves off.
_USUAL_RANK, _HIGH_RANK = 30, 62
_LOW_RANKS = (0, 2, 8)
# The usual rank prunes itself and has room to grow, so another must save this share of the squared error.
_WORTH_A_CHANGE = 0.04
# The intervals are trusted as much as this many held-out entries.
_TRUST = 100
# A trend is tried if its variance is this share of the values'.
_WORTH_A_TREND = 0.01


@dataclass(frozen=True, kw_only=True)
class Bayes(Method):
    """The de-biased projection, refined by alternating least squares that learns its own priors and noise."""

    name = "bayes"
    goes_on = True

    widen: float | None = option(None, "A factor on the width of the intervals.", above=0)
    power: float | None = option(None, "Fit the values to this power, where 0 is their log.", least=0, most=1)
    mean_gain: Annotated[float | None, NO_FLAG] = option(
        None, "A factor on the means, under a power.", above=0
    )
    informed: Annotated[Informed | None, NO_FLAG] = option(
        None, "The sides whose features move their priors."
    )
    drift: Annotated[dict[str, Any] | None, NO_FLAG] = option(
        None, "What time adds, as in a model's options."
    )

    @property
    def uses_times(self) -> bool:
        return True

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.rank is not None and self.widen is not None and not _choices(data, self.informed):
            return self
        usual = min(_USUAL_RANK, *data.shape) if self.rank is None else self.rank
        if (trials := Trials.of(self._latent(data), settings)) is None:
            return dataclasses.replace(self, rank=usual, widen=self.widen or 1.0)
        with stage("Tuning bayes") as update:
            update(None, f"rank {usual}")
            best = trials.tried(usual, self.informed or "neither")
            for power in powers_to_try(data) if self.power is None else ():
                update(None, f"power {power}")
                best = _better(best, Latent.of(data, power), settings)
            if self.drift is None and _has_trend(best.trials.latent):
                update(None, "a trend")
                best = _better(best, best.trials.latent.detrended(), settings)
            update(None, "other ranks")
            best = self._with_features(self._best_rank(best, data, settings), usual)
            drift, standardised = (self.drift, best.standardised) if self.drift else _learned_drift(best)
        value_map = best.trials.latent.value_map
        return dataclasses.replace(
            self,
            rank=best.rank,
            widen=self.widen or _widening(standardised),
            power=value_map.power if value_map else self.power,
            mean_gain=(self.mean_gain or best.mean_gain()) if value_map else None,
            informed=None if best.informed == "neither" else best.informed,
            drift=drift,
        )

    def history_rule(self, data: Matrix) -> HistoryRule:
        return HistoryRule(has_times=self._drifts(data))

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        latent = self._latent(data)
        solver = BayesSolver(
            latent.prepared(self.informed or "neither"), self.rank or 0, self.widen or 1.0, settings
        )

        def finish(state: BayesState) -> Estimate:
            estimate = latent.restore(solver.finish(state))
            if not self._drifts(data):
                return estimate
            drift = drift_of(estimate, latent.timed, data, latent.trend, self.drift)
            return with_drift(estimate, drift, self.history_rule(data).history(data))

        return Setup(solver, finish)

    def _drifts(self, data: Matrix) -> bool:
        return bool(self.drift and time_span(data))

    def _latent(self, data: Matrix) -> Latent:
        latent = Latent.of(data, self.power, self.mean_gain or 1.0)
        return latent.detrended() if self.drift and self.drift["has_trend"] and self._drifts(data) else latent

    def _best_rank(self, usual: Trial, data: Matrix, settings: Settings) -> Trial:
        if self.rank is not None:
            return usual
        # Fewer rows would favour a low rank that the whole does not need.
        others = list(_LOW_RANKS if usual.trials.is_whole else ())
        others += (
            []
            if usual.spare_dimensions or settings.most_rank < min(_HIGH_RANK, *data.shape)
            else [_HIGH_RANK]
        )
        ranks = [rank for rank in ranks_within(others, data, settings) if rank != usual.rank]
        by_loss = sorted(
            [usual, *(usual.trials.tried(rank, usual.informed) for rank in ranks)],
            key=lambda one: one.losses.sum(),
        )
        plain = next(trial for trial in by_loss if trial.rank in (usual.rank, 0))
        return by_loss[0] if clearly_beats(by_loss[0].losses, plain.losses, _WORTH_A_CHANGE) else plain

    def _with_features(self, best: Trial, usual: int) -> Trial:
        """Features may show structure where the entries alone are too few to, so other ranks are tried again."""
        ranks = {
            best.rank,
            usual,
            min(_LOW_RANKS[-1], usual) if self.rank is None and best.trials.is_whole else usual,
        }
        for choice in _choices(best.trials.latent.data, self.informed):
            for rank in sorted(ranks, reverse=True):
                if clearly_beats((found := best.trials.tried(rank, choice)).losses, best.losses):
                    best = found
            ranks = {best.rank}
        return best


def _choices(data: Matrix, informed: Informed | None) -> list[Informed]:
    sides: list[Informed] = ["cols"] if data.col_features else []
    sides += ["rows"] if data.row_features else []
    return [] if informed else ["both", *sides] if len(sides) == 2 else sides


def _better(best: Trial, latent: Latent, settings: Settings) -> Trial:
    """Squared errors in different units cannot be compared, and those of skewed values are mostly chance."""
    if latent.prepared("neither").by_column:
        # The column in the largest units would decide for all.
        return best
    trials = Trials.of(latent, settings)
    assert trials is not None
    found = trials.tried(best.rank, best.informed)
    return found if clearly_beats(found.quantile_losses, best.quantile_losses, WORTH_THE_COST) else best


def _has_trend(latent: Latent) -> bool:
    if not time_span(latent.data) or latent.prepared("neither").by_column:
        return False
    return bool(latent.possible_trend.levels.var() > _WORTH_A_TREND * latent.prepared("neither").unit ** 2)


def _learned_drift(best: Trial) -> tuple[dict[str, Any] | None, Array]:
    """Return the option, unless time earns nothing, and the sizes of the errors in standard deviations."""
    latent, trials = best.trials.latent, best.trials
    if not time_span(latent.data) or latent.prepared("neither").by_column:
        return None, best.standardised
    train, held = (trials.with_latent_times(side) for side in (trials.train, trials.held))
    untuned = drift_of(best.estimate, train, latent.data, latent.trend)
    errors = TimedErrors.of(best.estimate, untuned, train, held, trials.train)
    if len(errors.errors) < FEWEST_HELD_OUT:
        options, standardised, earns = (
            {"scales": [], "gains": [0, 0], "noise": [1], "doubts": []},
            best.standardised,
            False,
        )
    else:
        options, standardised, earns = errors.chosen(untuned, latent.data)
    has_trend = latent.trend is not FLAT
    return (
        (options | {"has_trend": has_trend}, standardised)
        if earns or has_trend
        else (None, best.standardised)
    )


def _widening(standardised: Array) -> float:
    count = len(standardised)
    needed = np.quantile(standardised, 0.9) / NINETY_PERCENT if count else 1
    return float(max(needed, 0.1) ** (count / (count + _TRUST)))
