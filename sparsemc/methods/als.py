"""Alternating least squares."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.progress import stage
from sparsemc.fitting.biases import biases
from sparsemc.fitting.chance import WORTH_THE_COST, clearly_beats
from sparsemc.fitting.method import Method, Settings, centred_option
from sparsemc.fitting.preprocessing import Preprocessed, prepare
from sparsemc.fitting.search import (
    axis,
    descend,
    ranks_within,
    residuals,
    tuning_sample,
    tuning_split,
)
from sparsemc.fitting.starts import earlier_start, projected_start
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.options import option
from sparsemc.solvers.alternating import FactorLayout, FactorState, Grams, balancing
from sparsemc.solvers.iteration import Setup, converge
from sparsemc.solvers.regressions import Regressions, Weighing
from sparsemc.solvers.row_rules import RidgeRule

_RANKS = (1, 2, 4, 8, 16, 32, 64)
# As shares of the largest singular value of unit noise on the pattern, which removes all of it.
_PENALTIES = (1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6, 2.5)
_TRIAL_SWEEPS = 12


@dataclass(frozen=True, kw_only=True)
class ALS(Method):
    """Minimise ½‖Y − L·Rᵀ‖² on Ω + (penalty/2)(‖L‖² + ‖R‖²)."""

    name = "als"

    penalty: float | None = option(None, "λ, on the factors.", least=0)
    per_entry: bool = option(
        False, "Multiply each row's and column's penalty by its number of entries, as Spark does."
    )
    centred: bool | None = centred_option()

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.rank is not None and self.penalty is not None:
            return dataclasses.replace(self, centred=bool(self.centred))
        method = dataclasses.replace(self, centred=self.centred is not False)
        prepared = prepare(data, method.centred)
        whole = prepared.unit * self._noise_norm(data)
        given = None if self.penalty is None else self.penalty / whole
        axes = {
            "share": axis(given, _PENALTIES),
            "rank": axis(self.rank, ranks_within(_RANKS, data, settings)),
        }
        best: dict[str, Any] = {
            "share": 0.35 if given is None else given,
            "rank": self.rank or min(8, *data.shape),
        }
        if split := tuning_split(tuning_sample(prepared.data), settings):
            train, held = dataclasses.replace(prepared, data=split[0]), split[1]

            def losses(share: float, rank: int) -> Array:
                trial = dataclasses.replace(
                    method, rank=rank, penalty=share * train.unit * self._noise_norm(train.data)
                )
                solver = ALSSolver(train, trial, settings.for_trial(1e-3))
                return residuals(solver.estimate(converge(solver, _TRIAL_SWEEPS)), train.data, held).losses

            with stage("Tuning als") as update:
                least, best = descend(losses, axes, best, update, costly=["rank"])
                may_be_biases = method.centred and self.rank is None
                if may_be_biases and not clearly_beats(least, losses(1.0, 0), WORTH_THE_COST):
                    best["rank"] = 0
        penalty = best["share"] * whole if self.penalty is None else self.penalty
        return dataclasses.replace(method, rank=best["rank"], penalty=penalty)

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        solver = ALSSolver(prepare(data, self.centred), self, settings)
        return Setup(solver, solver.finish)

    def _noise_norm(self, data: Matrix) -> float:
        rows, cols = (data.entries / np.count_nonzero(degrees) for degrees in data.degrees)
        return float((np.sqrt(rows) + np.sqrt(cols)) / (np.sqrt(rows * cols) if self.per_entry else 1))


class ALSSolver:
    max_iter = 200
    state_type = FactorState

    def __init__(self, prepared: Preprocessed, method: ALS, settings: Settings) -> None:
        self._prepared, self._seed = prepared, settings.seed
        self._earlier = prepared.if_compatible(settings.warm_start)
        self._grams = Grams(method.per_entry)
        self._lanes = lanes = FactorLayout(method.rank or 0, bool(method.centred))
        self._tol = settings.tol_or(2e-5)
        factor_ridge = np.where(np.arange(lanes.width) < lanes.rank, (method.penalty or 0) / prepared.unit, 0)
        self._terms = []
        for side in (0, 1):
            bias_ridge = np.zeros(lanes.width)
            if lanes.biased:
                base = biases(prepared.data)
                bias_ridge[lanes.rank + side] = (base.row_shrinkage, base.col_shrinkage)[side]
            ridges = (bias_ridge, factor_ridge) if method.per_entry else (bias_ridge + factor_ridge, 0.0)
            self._terms.append(lanes.terms(side, *ridges))

    def start(self) -> FactorState:
        if self._earlier and (rule := self._earlier.folding.ridge):
            left, columns = earlier_start(self._earlier, rule, self._lanes)
        else:
            left, columns = projected_start(self._prepared, self._lanes, self._seed)
        return FactorState(left, columns, self._grams.of_columns(columns, self._prepared.data.degrees[1]))

    def step(self, state: FactorState) -> FactorState:
        view, shape = self._prepared.data.view, state.col_grams.shape
        rows = self._rule(state).improve(view, state.rows, summarise=self._grams)
        columns = Regressions(view, rows.means, self._terms[1]).improve(state.columns, summarise=self._grams)
        row_grams, col_grams = rows.summary.reshape(shape), columns.summary.reshape(shape)
        penalty = np.einsum("skd,skdd", np.array(self._terms)[:, 1:], np.array([row_grams, state.col_grams]))
        rotations = balancing(row_grams[1], col_grams[1], self._lanes.rank)
        objective = max(rows.loss, 0) + float(penalty)
        return state.followed_by(rows.means, columns.means, col_grams, rotations, objective, self._tol)

    def finish(self, state: FactorState) -> Estimate:
        return self._prepared.restore(self.estimate(state))

    def estimate(self, state: FactorState) -> Estimate:
        rule, (rank, biased) = self._rule(state), dataclasses.astuple(self._lanes)
        left = rule.improve(self._prepared.data.view, state.rows, steps=8).means.first(rank + biased)
        columns = rule.columns.resized(len(rule.columns) + 1)
        offset = columns.column(rank + 1).astype(np.float64) if biased else np.zeros(len(columns))
        values = Factored(left, columns.first(rank + biased), offset, offset)
        return Estimate(rank, values, Folding(ridge=rule))

    def _rule(self, state: FactorState) -> RidgeRule:
        return RidgeRule(self._lanes.rank, self._lanes.biased, state.columns, self._terms[0], Weighing())
