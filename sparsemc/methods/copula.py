"""For tables of few columns: Gaussian copulas with full covariances, averaged by weights that are learned."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import scipy

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.fitting.marginals import centres_and_sizes, marginals_of
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.search import FEWEST_HELD_OUT
from sparsemc.matrix.block import Block
from sparsemc.matrix.draws import CellDraws, cell_draws
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import ColumnState
from sparsemc.methods.copula_solver import USUAL_TOL, CopulaSolver, CopulaState, Member
from sparsemc.model import copula as stored
from sparsemc.model.copula import RANKED, STRAIGHT, Marginals, tables_of
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.options import NO_FLAG, option
from sparsemc.serving.predictor import NINETY_PERCENT
from sparsemc.solvers.iteration import Setup, converge

MOST_COLUMNS = 300
# Each step costs rows × columns², and is made on this many entries at most.
_FITTED_ENTRIES, _TUNED_ENTRIES = 4_000_000, 300_000
# Fewer columns have fewer covariances to learn, and are tuned on this many entries for each.
_ENTRIES_PER_PAIR, _FEWEST_TUNED = 400, 100_000
_PRIOR_ROWS = (0.02, 1.0, 10.0)
# A mixture is tried if each component has this many rows for each column.
_COMPONENTS, _ROWS_EACH, _POOLED_ROWS = (3, 8), 1.5, 10.0
_HELD_SHARE, _WANTED_HELD, _MOST_FOLDS, _TRIAL_STEPS = 0.1, 3000, 4, 25
# In held-out entries: how much the weights lean on being equal, and the intervals on being right.
_LEANING, _TRUST = 10.0, 100
_LEAST_WEIGHT = 0.02


@dataclass(frozen=True, kw_only=True)
class Copula(Method):
    """Map each column to a latent scale, and fill a row's blanks from its other cells by a full covariance."""

    name = "copula"
    usual_passes = 60
    works_at_rank = False
    number_bytes = 8
    starts_warm = False

    widen: float | None = option(None, "A factor on the width of the intervals.", above=0)
    types: Annotated[dict[str, Any] | None, NO_FLAG] = option(None, "Some columns' types, by their ids.")
    members: Annotated[dict[str, Any] | None, NO_FLAG] = option(
        None, "What is averaged, as in a model's options."
    )

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        _check(data)
        if self.members is not None:
            return self
        members, marginals = _candidates(data), marginals_of(data, self.types or {})
        trials = self._trials(data, marginals, members, settings)
        if len(trials.truth) < FEWEST_HELD_OUT:
            return self.untuned()
        weights = trials.best_weights()
        return self._with_members(members, weights, trials.widening(weights))

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        _check(data)
        members, weights = self.chosen_members
        marginals, view = marginals_of(data, self.types or {}), data.sample(_FITTED_ENTRIES).view
        solver = CopulaSolver(view, marginals, members, settings.tol_or(USUAL_TOL), settings.seed)

        def finish(state: CopulaState) -> Estimate:
            return _estimate(solver.copula(state, weights, self.widen or 1.0), data, self.rank)

        return Setup(solver, finish)

    def resampled(self, data: Matrix, count: int, seed: int) -> Iterator[stored.Copula]:
        """Yield fits of one member each, to the rows under random weights. Draws from them vary as they should."""
        members, weights = self.chosen_members
        marginals, view = marginals_of(data, self.types or {}), data.sample(_FITTED_ENTRIES).view
        with stage("Drawing") as update, serial_blas():
            for draw, k in enumerate(np.random.default_rng(seed).choice(len(members), count, p=weights)):
                update(draw / count, "")
                solver = CopulaSolver(view, marginals, [members[int(k)]], USUAL_TOL, seed + draw, draw)
                yield solver.copula(converge(solver), [1.0], max(self.widen or 1, 1))

    def untuned(self) -> Self:
        return self._with_members([Member(STRAIGHT, 1, 1.0), Member(RANKED, 1, 1.0)], np.full(2, 0.5), 1.0)

    @property
    def chosen_members(self) -> tuple[list[Member], list[float]]:
        assert self.members is not None
        return [Member(*own) for own in self.members["kinds"]], self.members["weights"]

    def _with_members(self, members: Sequence[Member], weights: Array, widen: float) -> Self:
        kept = np.flatnonzero(weights)
        chosen = {
            "kinds": [list(dataclasses.astuple(members[int(k)])) for k in kept],
            "weights": weights[kept].tolist(),
        }
        return dataclasses.replace(self, members=chosen, widen=self.widen or widen)

    def _trials(
        self, data: Matrix, marginals: Marginals, members: list[Member], settings: Settings
    ) -> "_Trials":
        """The blanks are what matters, so a column is held out as often as it is blank."""
        sample = data.sample(min(max(_ENTRIES_PER_PAIR * data.shape[1] ** 2, _FEWEST_TUNED), _TUNED_ENTRIES))
        shares = held_shares(sample, self.types or {})
        draws, found = cell_draws(sample, settings.seed, "tuning"), []
        folds = min(int(_WANTED_HELD / max(float(shares @ sample.degrees[1]), 1)) + 1, _MOST_FOLDS)
        with stage("Tuning copula") as update:
            for fold in range(folds):
                update(fold / folds, "")
                train, held = (sample.where(is_held, draws, shares, fold, side) for side in (False, True))
                solver = CopulaSolver(train.view, marginals, members, 2 * USUAL_TOL, settings.seed)
                copula = solver.copula(
                    converge(solver, settings.trial_steps(_TRIAL_STEPS)), [1.0] * len(members)
                )
                found += [part for parts in run_pass(_tried, train.view, held.view, copula) for part in parts]
        return _Trials(*(np.concatenate(own, axis=-1) for own in zip(*found, strict=True)))


def held_shares(data: Matrix, types: Mapping[str, str]) -> Array:
    """Return the share of each column to hold out. The levels of a category give each other away, and are spared."""
    is_spared = [types.get(name) == "category" for name in data.col_ids.text.to_pylist()]
    blanks = 1 - data.degrees[1] / data.shape[0]
    blanks = (blanks + 0.1 * blanks.mean() + 1e-9) * ~np.array(is_spared)
    return np.asarray((_HELD_SHARE * blanks / (blanks.mean() or 1)).clip(0, 1 / _MOST_FOLDS))


def is_held(block: Block, draws: CellDraws, shares: Array, fold: int, side: bool) -> Array:
    own, drawn = shares[block.indices], draws.of(block)
    return np.asarray(((fold * own <= drawn) & (drawn < (fold + 1) * own)) == side)


@dataclass(frozen=True)
class _Trials:
    """At the held-out cells, in each column's standard deviations. The last two are members × cells."""

    truth: Array
    values: Array
    spreads: Array

    def best_weights(self) -> Array:
        """Least squares on the simplex, with a ridge towards equal weights in the size of the errors."""
        errors, count = (self.values - self.truth).T, len(self.values)
        size = float(np.sqrt(np.mean(errors**2, axis=0).min())) or 1.0
        stiff = 1e3 * np.sqrt(len(errors))
        system = np.vstack([errors / size, np.sqrt(_LEANING) * np.eye(count), np.full(count, stiff)])
        weights = scipy.optimize.nnls(system, np.append(np.zeros(len(system) - 1), stiff))[0]
        weights *= weights >= min(_LEAST_WEIGHT, weights.max())
        return np.asarray(weights / weights.sum())

    def widening(self, weights: Array) -> float:
        needed = np.abs(weights @ self.values - self.truth) / np.maximum(weights @ self.spreads, 1e-12)
        ratio = np.clip(np.quantile(needed, 0.9), 0.5, 3)
        return float(ratio ** (len(needed) / (len(needed) + _TRUST)))


def _tried(train: Block, held: Block, copula: stored.Copula) -> list[tuple[Array, Array, Array]]:
    """A spread is how far the member's interval reaches, on the side where the truth is."""
    (centre, sizes), found = centres_and_sizes(copula.marginals), []
    for table, truth in zip(*(tables_of(block, len(centre)) for block in (train, held)), strict=True):
        rows = ~np.isnan(truth).all(axis=1)
        at, table, truth = ~np.isnan(truth[rows]), table[rows], truth[rows]
        values, ends = (
            copula.members_values(table),
            copula.members_quantiles(table, [-NINETY_PERCENT, NINETY_PERCENT]),
        )
        spreads = np.abs(np.where(truth < values, ends[:, 0], ends[:, 1]) - values)
        found.append(
            (((truth - centre) / sizes)[at], ((values - centre) / sizes)[:, at], (spreads / sizes)[:, at])
        )
    return found


def _candidates(data: Matrix) -> list[Member]:
    rows, cols = np.count_nonzero(data.degrees[0]), data.shape[1]
    mixtures = [
        count
        for count in _COMPONENTS
        if rows >= _ROWS_EACH * count * (cols + 5) and count * cols <= MOST_COLUMNS
    ]
    return [
        member
        for scale in (STRAIGHT, RANKED)
        for member in (
            *(Member(scale, 1, prior) for prior in _PRIOR_ROWS),
            *(Member(scale, count, _PRIOR_ROWS[0] * 10, _POOLED_ROWS) for count in mixtures),
        )
    ]


def _check(data: Matrix) -> None:
    if data.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"copula takes up to {MOST_COLUMNS} columns, and there are {data.shape[1]:,}. Use `--method bayes`."
        )


def _estimate(copula: stored.Copula, data: Matrix, rank: int | None) -> Estimate:
    """The factors hold the filled rows whole. `rank` says only how many are called the low-rank part."""
    cols = data.shape[1]
    usual = float(copula.centre @ data.degrees[1] / data.entries)
    offset, cold_start = (
        np.append(copula.centre, usual),
        np.append(copula.filled(np.full((1, cols), np.nan)), usual),
    )
    sizes = centres_and_sizes(copula.marginals)[1][:, None]
    right = ColumnState.of(np.linalg.inv(copula.axes * sizes).T * sizes).resized(cols + 1)
    limits = np.vstack([copula.marginals.limits, [-np.inf, np.inf]])
    values = Factored(copula.factors(data.view), right, offset, cold_start)
    return Estimate(rank or cols, values, Folding(copula=copula), own_fallback=True, limits=limits)
