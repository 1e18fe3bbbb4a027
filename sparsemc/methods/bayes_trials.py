"""The values as `bayes` fits them, and its trials on held-out entries."""

import dataclasses
import functools
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.fitting.chance import in_folds
from sparsemc.fitting.drifts import FLAT, learned_trend
from sparsemc.fitting.method import Settings
from sparsemc.fitting.preprocessing import Preprocessed, preprocessed
from sparsemc.fitting.search import Residuals, residuals, trial_predictors, tuning_sample, tuning_split
from sparsemc.fitting.value_maps import value_map_of
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.times import with_any_times
from sparsemc.matrix.view import View
from sparsemc.methods.bayes_solver import BayesSolver
from sparsemc.model.drift import Trend
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Cells
from sparsemc.model.value_map import ValueMap, mapped
from sparsemc.serving.predictor import Predictor
from sparsemc.solvers.iteration import converge

Informed: TypeAlias = Literal["neither", "rows", "cols", "both"]

# In standard deviations, the quantiles by which forecasts are compared.
_LEVELS = (-1.645, -0.675, 0.0, 0.675, 1.645)
# A gain on the means is trusted as much as this many held-out entries, and is never larger.
_TRUST, _LARGEST_GAIN = 1000, 1.5


@dataclass(frozen=True)
class Latent:
    """The data's values after any map, and less any trend."""

    data: Matrix
    value_map: ValueMap | None = None
    trend: Trend = FLAT

    @staticmethod
    def of(data: Matrix, power: float | None, gain: float = 1.0) -> "Latent":
        if power is None or power == 1:
            return Latent(data)
        if data.value_range[0] < 0:
            raise InputError(
                "--power is for values of 0 or more, and some are below. Leave it out, or give 1."
            )
        return Latent(data, value_map_of(data, power, gain))

    @functools.cached_property
    def timed(self) -> View:
        """With the trend still in."""
        view = with_any_times(self.data)
        return view.derive(mapped, self.value_map) if self.value_map else view

    @functools.cached_property
    def possible_trend(self) -> Trend:
        return learned_trend(self.timed, self.data)

    def detrended(self) -> "Latent":
        return dataclasses.replace(self, trend=self.possible_trend)

    def prepared(self, informed: Informed) -> Preprocessed:
        return with_features_of(self._prepared, informed)

    @functools.cached_property
    def _prepared(self) -> Preprocessed:
        if self.trend is not FLAT:
            return preprocessed(self.data.with_values(self.timed.derive(self.trend.removed)))
        if self.value_map:
            return preprocessed(self.data.with_values(self.data.view.mapped(mapped, self.value_map)))
        return preprocessed(self.data)

    def restore(self, estimate: Estimate) -> Estimate:
        """Return an estimate of the latent values as one of the data's."""
        if self.value_map:
            folding = dataclasses.replace(estimate.folding, value_map=self.value_map)
            return dataclasses.replace(estimate, folding=folding, limits=None, reach=None)
        if self.trend is not FLAT:
            return dataclasses.replace(estimate, limits=preprocessed(self.data).limits, reach=None)
        return estimate


def with_features_of(prepared: Preprocessed, informed: Informed) -> Preprocessed:
    data = prepared.data
    rows = data.row_features if informed in ("rows", "both") else None
    cols = data.col_features if informed in ("cols", "both") else None
    return dataclasses.replace(prepared, data=data.with_features(rows, cols))


@dataclass(frozen=True)
class Trials:
    """The two sides are in preprocessed units, and of the rows that tuning samples."""

    latent: Latent
    train: Matrix
    held: Matrix
    settings: Settings
    _by_features: dict[Informed, Preprocessed] = dataclasses.field(default_factory=dict, init=False)

    @staticmethod
    def of(latent: Latent, settings: Settings) -> "Trials | None":
        split = tuning_split(tuning_sample(latent.prepared("both").data), settings)
        return split and Trials(latent, *split, settings)

    @property
    def is_whole(self) -> bool:
        return self.train.shape == self.latent.data.shape

    def tried(self, rank: int, informed: Informed) -> "Trial":
        prepared = self._of_train(informed)
        solver = BayesSolver(prepared, rank, 1.0, self.settings)
        state = converge(solver, self.settings.max_iter)
        estimate = solver.estimate(state)
        found = residuals(estimate, self.train, self.held)
        return Trial(self, rank, informed, found, prepared.restore(estimate), solver.spare_dimensions(state))

    def with_latent_times(self, side: Matrix) -> View:
        return as_in(side.view, tuning_sample(self.latent.data.through(self.latent.timed)).view)

    def _of_train(self, informed: Informed) -> Preprocessed:
        if informed not in self._by_features:
            prepared = dataclasses.replace(self.latent.prepared("both"), data=self.train)
            self._by_features[informed] = with_features_of(prepared, informed)
        return self._by_features[informed]


@dataclass(frozen=True)
class Trial:
    """`estimate` is of the latent values."""

    trials: Trials
    rank: int
    informed: Informed
    residuals: Residuals
    estimate: Estimate
    spare_dimensions: int

    @property
    def losses(self) -> Array:
        return self.residuals.losses

    @property
    def standardised(self) -> Array:
        return self.residuals.standardised

    @functools.cached_property
    def quantile_losses(self) -> Array:
        """The pinball loss, in the data's own units."""
        values, _, *quantiles = self._forecasts
        misses, shares = (
            values - np.array(quantiles),
            np.array([[NormalDist().cdf(level)] for level in _LEVELS]),
        )
        losses = np.maximum(shares * misses, (shares - 1) * misses).mean(axis=0)
        return in_folds(losses / (np.abs(values).mean() or 1))

    def mean_gain(self) -> float:
        values, means, *_ = self._forecasts
        ratio = np.clip(values.sum() / (means.sum() or 1), 1 / _LARGEST_GAIN, _LARGEST_GAIN)
        return float(ratio ** (len(values) / (len(values) + _TRUST)))

    @functools.cached_property
    def _forecasts(self) -> Array:
        """Return the held-out values, their means, and their quantiles."""
        latent = self.trials.latent
        predictors = trial_predictors(dataclasses.replace(self.estimate, reach=None), self.trials.train)
        held = as_in(
            self.trials.held.view, tuning_sample(latent.data.through(with_any_times(latent.data))).view
        )
        return np.hstack(run_pass(_forecast, held, predictors, latent.trend, latent.value_map))


def _forecast(held: Block, predictor: Predictor, trend: Trend, value_map: ValueMap | None) -> Array:
    latent, _, deviation = predictor.unclipped(Cells.of(held))
    assert deviation is not None
    latent = latent + trend.at(held.times)
    quantiles = latent + np.multiply.outer(_LEVELS, deviation)
    if value_map:
        return np.vstack([held.data, value_map.mean(latent, deviation), value_map.to_values(quantiles)])
    return np.vstack([held.data, latent, quantiles])


def as_in(some: View, whole: View) -> View:
    """Return some of the entries, with the values and the times that they have in the whole."""
    return some.without_values().derive(_as_in, whole, filters=True)


def _as_in(some: Block, whole: Block) -> Block:
    at = np.searchsorted(whole.cell_keys(), some.cell_keys())
    return Block(some.indptr, some.indices, whole.data[at], {"time": whole.times[at]})
