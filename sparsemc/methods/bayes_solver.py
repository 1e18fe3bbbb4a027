"""Mean-field variational Bayes for y = mean + aᵢ + bⱼ + uᵢ·vⱼ + noise, with priors and noise learned."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.biases import biases
from sparsemc.fitting.features.design import col_design, row_design
from sparsemc.fitting.method import Settings
from sparsemc.fitting.preprocessing import Preprocessed
from sparsemc.fitting.starts import earlier_start, projected_start
from sparsemc.kernels.panels import padded
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.methods.bayes_features import FeaturePrior, rotated_effects
from sparsemc.model.estimate import Estimate, Folding, Reach
from sparsemc.model.factored import Factored
from sparsemc.pattern.places import CLOSE, places
from sparsemc.solvers.alternating import FactorLayout, rotated
from sparsemc.solvers.column_noise import LEAST_NOISE, ColumnNoise
from sparsemc.solvers.iteration import Stop, converge
from sparsemc.solvers.overfitting import column_errors
from sparsemc.solvers.priors import (
    SMALLEST_VARIANCE,
    feature_gram,
    features,
    learn_prior,
    moments,
    newcomer,
    refreshed_features,
    solution_moments,
)
from sparsemc.solvers.regressions import STEPS, Regressions, Weighing
from sparsemc.solvers.row_rules import RidgeRule, variance_lanes
from sparsemc.solvers.spikes import despiking

_FEWEST_SWEEPS = 15
_SWEEPS_AFTER_SPIKES = 5
# Data that are twice this size or more start from a fit to so many of their entries.
_SAMPLE_ENTRIES, _SAMPLE_PER_COLUMN = 20_000_000, 500
# Then few sweeps follow, so light columns need more steps in each. Heavy ones are done after two or three.
_SWEEPS_AFTER_SAMPLE, _STEPS_AFTER_SAMPLE = 3, 9
_SWEEPS_PER_NEW_SHARE = 100
_TOL = 0.02
# With this many entries to each row and column the priors matter little, so a settled noise is enough.
_PLENTY, _SETTLED, _FEWEST_IF_SETTLED = 100, 1e-3, 5
# The columns' noise is measured in these first sweeps, and from then on for as long as it is uneven.
_SWEEPS_TO_TEST_NOISE = 2
_MOST_REPAIRS = 2
_SWEEPS_PER_EFFECTS = 2


@dataclass(frozen=True)
class BayesState:
    """`left` and `columns` are the posterior's means. `change` is the share by which the noise fell.

    `repairs` counts the times that memorised columns were begun again, and `given_up` the columns left with a bias.
    The effects are those of each side's features on its prior.
    """

    left: RowState
    columns: ColumnState
    posterior_variance: ColumnState
    row_coefficients: Array
    row_variance: Array
    col_coefficients: Array
    col_variance: Array
    noise: float
    col_weights: ColumnState | None = None
    iteration: int = 0
    change: float = np.inf
    earliest_stop: int = _FEWEST_SWEEPS
    stop: Stop | None = None
    repairs: int = 0
    given_up: int = 0
    row_effects: Array | None = None
    col_effects: Array | None = None


class BayesSolver:
    max_iter = 300
    state_type = BayesState

    def __init__(self, prepared: Preprocessed, rank: int, widen: float, settings: Settings) -> None:
        self._prepared, self._data, self._widen, self._settings = prepared, prepared.data, widen, settings
        self._lanes = FactorLayout(rank, biased=True)
        self._earlier = prepared.if_compatible(settings.warm_start)
        prior = self._earlier and self._earlier.folding.ridge and self._earlier.folding.ridge.prior
        self._sample = self._data.sample(max(_SAMPLE_ENTRIES, _SAMPLE_PER_COLUMN * self._data.shape[1]))
        if not prior and self._sample is not self._data:
            prior = features(self._sample).row_rule
        self._features = refreshed_features(self._data, prior) if prior else features(self._data)
        data, (row_free, col_free) = self._data, (self._lanes.terms(side, 0)[0] for side in (0, 1))
        self._row_prior = FeaturePrior.of(row_design(data), self._features.rows, data.degrees[0], row_free)
        self._col_prior = FeaturePrior.of(col_design(data), self._features.cols, data.degrees[1], col_free)

    def start(self) -> BayesState:
        if self._earlier and (rule := self._earlier.folding.ridge):
            return self._restart(self._earlier, rule)
        if self._sample is not self._data:
            return self._start_from_sample()
        left, columns = projected_start(self._prepared, self._lanes, self._settings.seed)
        row_variance = np.maximum(summed(_squares, left) / len(left), 1e-6)
        col_variance = np.maximum(summed(_squares, columns) / len(columns), 1e-6)
        flat = np.zeros((self._features.cols.shape[1], self._lanes.width), np.float32)
        noise = max(biases(self._data).noise, 1e-6)
        certain = ColumnState.blank(len(columns), padded(self._lanes.width))
        state = BayesState(left, columns, certain, flat, row_variance, flat, col_variance, noise)
        return state if self._settings.tol is None else dataclasses.replace(state, earliest_stop=2)

    def step(self, state: BayesState) -> BayesState:
        data, known, rule = self._data, self._features, self._rule(state)
        row_offsets, col_offsets = self._offsets(state)
        rows = rule.improve(
            data.view, state.left, known.rows, summarise=solution_moments, offsets=row_offsets
        )
        noise = max(rows.loss / data.entries, LEAST_NOISE)
        terms = self._lanes.terms(1, noise / state.col_variance)
        row_variances = rows.variances
        if self._row_prior and row_variances:
            row_variances = self._row_prior.with_doubts(row_variances, state.row_variance, state.row_effects)
        columns = Regressions(
            data.view,
            rows.means,
            terms,
            rule.weighing,
            row_variances,
            noise,
            known.cols,
            state.col_coefficients,
            col_offsets,
        ).improve(state.columns, STEPS if self._sample is data else _STEPS_AFTER_SAMPLE, solution_moments)
        assert columns.variances is not None
        row_prior = learn_prior(rows.summary.reshape(-1, self._lanes.width), known.grams[0])
        col_prior = learn_prior(columns.summary.reshape(-1, self._lanes.width), known.grams[1])
        new = BayesState(rows.means, columns.means, columns.variances, *row_prior, *col_prior, noise)
        new = self._with_effects(new, state, rows.variances)
        if self._col_prior:
            doubts = self._col_prior.with_doubts(columns.variances, state.col_variance, state.col_effects)
            new = dataclasses.replace(new, posterior_variance=doubts)
        is_young = state.iteration < _SWEEPS_TO_TEST_NOISE and not self._earlier
        if self._prepared.by_column or is_young or state.col_weights is not None:
            new = self._with_column_noise(new, columns.tallies)
        change, iteration, tol = 1 - new.noise / state.noise, state.iteration + 1, self._settings.tol
        done = change < (_TOL if tol is None else tol) and iteration >= state.earliest_stop and tol != 0
        settled = abs(change) < _SETTLED and data.entries > _PLENTY * sum(data.shape)
        done |= tol is None and settled and iteration >= _FEWEST_IF_SETTLED and not state.repairs
        new = dataclasses.replace(
            new, iteration=iteration, change=change, earliest_stop=state.earliest_stop, repairs=state.repairs
        )
        return (self._without_spikes(new) or self._checked(new)) if done else new

    def finish(self, state: BayesState) -> Estimate:
        return self._prepared.restore(self.estimate(state))

    def estimate(self, state: BayesState) -> Estimate:
        """Return the estimate in preprocessed units."""
        known, rule, rank = self._features, self._rule(state), self._lanes.rank
        # The rows last saw the columns as they were before the sweep.
        rows = rule.improve(self._data.view, state.left, known.rows, steps=8, offsets=self._offsets(state)[0])
        state = self._with_features_unknown(state)
        row_free, col_free = (self._lanes.terms(side, 0)[0] for side in (0, 1))
        new_row, row_prior_variance = newcomer(known.new_row, state.row_coefficients, state.row_variance)
        new_col, col_prior_variance = newcomer(known.new_col, state.col_coefficients, state.col_variance)
        new_row[rank + 1] = new_col[rank] = 1
        z = state.columns.followed_by(new_col)
        z_variance = state.posterior_variance.first(len(new_col)).followed_by(col_prior_variance * col_free)
        per_column = z.mapped(
            _offsets, 4, z_variance, rank, new_row, row_prior_variance * row_free, dtype=np.float64
        )
        offset, cold_start, offset_variance, cold_variance = np.asarray(per_column).T
        values = Factored(rows.means.first(rank + 1), z.first(rank + 1), offset.copy(), cold_start.copy())
        noise = state.noise / (
            1 if state.col_weights is None else np.append(np.asarray(state.col_weights), 1)
        )
        widened = Factored(
            rows.means.viewed(variance_lanes, 2 * rank + 1, rows.variances, rank),
            z.viewed(_column_variance_lanes, 2 * rank + 1, z_variance, rank, self._widen),
            (noise + offset_variance) * self._widen**2,
            noise + cold_variance,
        )
        tied = places(self._data)
        reach = Reach(Factored.product(tied.rows, tied.cols), CLOSE) if tied else None
        figures = {"overfit_columns": state.given_up} if state.given_up else {}
        return Estimate(
            rank,
            values,
            Folding(ridge=self._rule(state)),
            own_fallback=True,
            variance=widened,
            reach=reach,
            metrics=figures,
        )

    def spare_dimensions(self, state: BayesState) -> int:
        """Count the dimensions that explain next to nothing."""
        state = self._with_features_unknown(state)
        explained = (summed(_squares, state.columns) / len(state.columns) * state.row_variance)[
            : self._lanes.rank
        ]
        return int(np.count_nonzero(explained < 1e-3 * state.noise))

    def _start_from_sample(self) -> BayesState:
        """Most sweeps go to learning the priors and the columns' directions, for which some rows are enough."""
        prepared = dataclasses.replace(self._prepared, data=self._sample)
        solver = BayesSolver(prepared, self._lanes.rank, self._widen, self._settings.for_trial())
        state: BayesState = converge(solver, self._settings.trial_steps(solver.max_iter))
        rule, view = self._rule(state), self._data.view
        blank, offsets = rule.blank_rows(view.bounds), self._offsets(state)[0]
        rows = rule.improve(view, blank, self._features.rows, _STEPS_AFTER_SAMPLE, offsets=offsets)
        return dataclasses.replace(
            state,
            left=rows.means,
            iteration=0,
            change=np.inf,
            earliest_stop=_SWEEPS_AFTER_SAMPLE,
            stop=None,
            repairs=0,
        )

    def _restart(self, earlier: Estimate, rule: RidgeRule) -> BayesState:
        assert rule.posterior_variance is not None
        assert rule.prior is not None
        (left, columns), known = earlier_start(earlier, rule, self._lanes), self._features
        # The columns that it had, which are those with a posterior variance, teach the prior.
        earlier_columns = columns, rule.posterior_variance, ColumnState.of(self._data.degrees[1]), known.cols
        col_prior = learn_prior(
            summed(_taught_moments, *earlier_columns), summed(_taught_gram, *earlier_columns)
        )
        row_prior = rule.prior.coefficients, rule.noise / rule.terms[1].astype(np.float64)
        weights = rule.weighing.col_weights
        if weights is not None:
            known_weights = np.asarray(weights)
            weights = ColumnState.of(np.where(known_weights > 0, known_weights, np.float32(1)))
        sweeps = min(max(round(_SWEEPS_PER_NEW_SHARE * self._settings.new_share), 1), _FEWEST_SWEEPS)
        state = BayesState(
            left,
            columns,
            rule.posterior_variance,
            *row_prior,
            *col_prior,
            rule.noise,
            weights,
            earliest_stop=sweeps,
        )
        if self._row_prior:
            effects = self._row_prior.recovered(left, state.row_coefficients, self._data.degrees[0])
            variance = _unexplained(state.row_variance, self._row_prior.variance(effects))
            state = dataclasses.replace(state, row_effects=effects, row_variance=variance)
        if self._col_prior:
            effects = self._col_prior.recovered(columns, state.col_coefficients, self._data.degrees[1])
            variance = _unexplained(state.col_variance, self._col_prior.variance(effects))
            state = dataclasses.replace(state, col_effects=effects, col_variance=variance)
        return state

    def _offsets(self, state: BayesState) -> tuple[RowState | None, ColumnState | None]:
        rows, cols = self._row_prior, self._col_prior
        return rows.offsets(state.row_effects) if rows else None, cols.offsets(
            state.col_effects
        ) if cols else None

    def _with_effects(self, new: BayesState, old: BayesState, row_variances: RowState | None) -> BayesState:
        rows, cols = old.row_effects, old.col_effects
        if self._row_prior and row_variances and old.iteration % _SWEEPS_PER_EFFECTS == 1:
            before = old.row_coefficients, old.row_variance
            rows = self._row_prior.improved(rows, new.left, row_variances, before, new.row_coefficients)
        if self._col_prior and old.iteration % _SWEEPS_PER_EFFECTS == 1:
            before = old.col_coefficients, old.col_variance
            cols = self._col_prior.improved(
                cols, new.columns, new.posterior_variance, before, new.col_coefficients
            )
        return dataclasses.replace(new, row_effects=rows, col_effects=cols)

    def _with_features_unknown(self, state: BayesState) -> BayesState:
        """Return the priors of ids that come later, and have no features."""
        rows = self._row_prior.variance(state.row_effects) if self._row_prior else 0
        cols = self._col_prior.variance(state.col_effects) if self._col_prior else 0
        return dataclasses.replace(
            state, row_variance=state.row_variance + rows, col_variance=state.col_variance + cols
        )

    def _rule(self, state: BayesState) -> RidgeRule:
        return RidgeRule(
            self._lanes.rank,
            biased=True,
            columns=state.columns,
            terms=self._lanes.terms(0, state.noise / state.row_variance),
            weighing=Weighing(state.col_weights),
            posterior_variance=state.posterior_variance,
            noise=state.noise,
            prior=dataclasses.replace(self._features.row_rule, coefficients=state.row_coefficients),
        )

    def _without_spikes(self, state: BayesState) -> BayesState | None:
        rank = self._lanes.rank
        if not (found := despiking(state.left, state.columns, rank, state.noise)):
            return None
        row_rotation, col_rotation = found.row_rotation, found.col_rotation
        row_variance, col_variance = state.row_variance.copy(), state.col_variance.copy()
        for variance, length in zip((row_variance, col_variance), self._data.shape, strict=True):
            variance[:rank] = np.maximum(found.sizes / length, SMALLEST_VARIANCE)
        everywhere = np.ones(len(state.columns), bool)
        return dataclasses.replace(
            state,
            left=rotated(state.left, row_rotation),
            columns=rotated(state.columns, col_rotation),
            posterior_variance=_cleared(state.posterior_variance, everywhere, rank),
            row_coefficients=state.row_coefficients @ row_rotation,
            row_variance=row_variance,
            col_coefficients=state.col_coefficients @ col_rotation,
            col_variance=col_variance,
            row_effects=rotated_effects(state.row_effects, row_rotation),
            col_effects=rotated_effects(state.col_effects, col_rotation),
            earliest_stop=state.iteration + _SWEEPS_AFTER_SPIKES,
        )

    def _checked(self, state: BayesState) -> BayesState:
        """Return the state as done, or with the columns that it has memorised begun again.

        A column that stays memorised, and is predicted worse than by its bias, keeps only that.
        """
        seed, new_share = self._settings.seed, self._settings.new_share if self._earlier else 1.0
        errors = column_errors(
            self._data, self._rule(state), state.left, self._features.rows, seed, new_share
        )
        memorised = errors.memorised()
        if memorised.any() and state.repairs < _MOST_REPAIRS:
            return dataclasses.replace(
                self._without_factors(state, memorised, errors.of_bias),
                repairs=state.repairs + 1,
                earliest_stop=state.iteration + _SWEEPS_AFTER_SPIKES,
            )
        hopeless = memorised & errors.worse_than_bias()
        if hopeless.any():
            state = self._without_factors(state, hopeless, errors.of_bias)
        return dataclasses.replace(state, stop="converged", given_up=int(hopeless.sum()))

    def _without_factors(self, state: BayesState, marked: Array, noise: Array) -> BayesState:
        """Leave the marked columns their biases, and the `noise` that goes with those."""
        rank = self._lanes.rank
        columns, posterior_variance = (
            _cleared(side, marked, rank) for side in (state.columns, state.posterior_variance)
        )
        weights = (
            np.ones(len(columns), np.float32) if state.col_weights is None else np.asarray(state.col_weights)
        )
        weights[marked] = state.noise / np.maximum(noise[marked], state.noise)
        return dataclasses.replace(
            state, columns=columns, posterior_variance=posterior_variance, col_weights=ColumnState.of(weights)
        )

    def _with_column_noise(self, state: BayesState, tallies: ColumnState) -> BayesState:
        noise = ColumnNoise.of(tallies)
        if self._prepared.by_column or noise.is_uneven:
            return dataclasses.replace(state, noise=noise.usual, col_weights=noise.weights)
        return state


def _unexplained(variance: Array, explained: Array) -> Array:
    return np.asarray(np.maximum(variance - explained, variance / 20))


def _squares(lanes: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", lanes, lanes, dtype=np.float64))


def _offsets(z: Array, z_variance: Array, rank: int, new_row: Array, new_row_variance: Array) -> Array:
    """Return each column's bias and its value in a new row, and then the variances of those two."""
    cold_variance = (z**2 + z_variance) @ new_row_variance + z_variance @ new_row**2
    return np.column_stack([z[:, rank + 1], z @ new_row, z_variance[:, rank + 1], cold_variance])


def _column_variance_lanes(z: Array, z_variance: Array, rank: int, widen: float) -> Array:
    """Return what `variance_lanes` are multiplied with."""
    return np.asarray(widen**2 * np.hstack([(z**2 + z_variance)[:, : rank + 1], z_variance[:, :rank]]))


def _taught_moments(means: Array, variances: Array, degrees: Array, own_features: Array) -> Array:
    return moments(means, variances, degrees * variances.any(axis=1), own_features)


def _taught_gram(means: Array, variances: Array, degrees: Array, own_features: Array) -> Array:
    return feature_gram(own_features, degrees * variances.any(axis=1))


def _cleared(lanes: ColumnState, marked: Array, rank: int) -> ColumnState:
    """Return the lanes with zeros for the marked columns' factors."""
    return lanes.mapped(_cleared_block, lanes.shape[1], ColumnState.of(marked), rank)


def _cleared_block(lanes: Array, marked: Array, rank: int) -> Array:
    return np.where(marked[:, None] & (np.arange(lanes.shape[1]) < rank), 0, lanes)
