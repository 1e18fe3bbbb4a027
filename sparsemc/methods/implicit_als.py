"""Confidence-weighted ALS for implicit feedback, of Hu, Koren and Volinsky (2008)."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import clearly_beats
from sparsemc.fitting.list_judge import ListJudge, popularity
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.search import axis, descend, ranks_within, tuning_sample, tuning_split, within
from sparsemc.fitting.starts import earlier_start
from sparsemc.linalg.orthogonal import random_like
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.options import option
from sparsemc.solvers.alternating import FactorLayout, FactorState, Grams, rotated
from sparsemc.solvers.iteration import Setup, converge
from sparsemc.solvers.regressions import Regressions, Weighing
from sparsemc.solvers.row_rules import RidgeRule, transformed

_RANKS = (4, 8, 16, 32, 64, 128)
_ALPHAS = (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# Times 1 + alpha: the best penalty grows with the confidence.
_PENALTIES = (1e-4, 1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 6.0, 12.0, 25.0, 50.0, 100.0, 300.0)
_TRIAL_SWEEPS = 8


@dataclass(frozen=True, kw_only=True)
class ImplicitALS(Method):
    """Minimise ½ Σ c·(p − lᵢ·rⱼ)² over all cells + (penalty/2)(‖L‖² + ‖R‖²).

    A cell with count y has p = 1 if y > 0, and confidence c = 1 + alpha·y.
    """

    name = "implicit-als"

    penalty: float | None = option(None, "λ, on the factors.", least=0)
    alpha: float | None = option(None, "A count y has the confidence 1 + alpha·y.", least=0, most=1e6)
    per_entry: bool = option(
        False, "Multiply each row's and column's penalty by its number of entries, as Spark does."
    )

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if data.kind == "values" and min(run_pass(_least, data.view)) < 0:
            raise InputError("implicit-als takes values as counts, and some are negative. Pass --no-value.")
        if None not in (self.rank, self.penalty, self.alpha):
            return self
        ranks = axis(self.rank, ranks_within(_RANKS, data, settings))
        axes = {"penalty": axis(self.penalty, _PENALTIES), "alpha": axis(self.alpha, _ALPHAS), "rank": ranks}
        best = {"penalty": 0.1 if self.per_entry else 6.0, "alpha": 3.0, "rank": 32}

        if (split := tuning_split(tuning_sample(data), settings)) is None:
            return self._settled(**within(axes, best))
        train, judge = split[0], ListJudge(*split)

        def scores(**options: float) -> Factored:
            solver = ImplicitSolver(train, self._settled(**options), settings.for_trial())
            return solver.finish(converge(solver, _TRIAL_SWEEPS)).values

        with stage("Tuning implicit-als") as update:
            losses, best = descend(lambda **options: judge.losses(scores(**options)), axes, best, update)
            if self.rank is None and not clearly_beats(losses, judge.losses(popularity(train))):
                best["rank"] = 0
        return self._settled(**best)

    def _settled(self, penalty: float, alpha: float, rank: Any) -> Self:
        penalty *= 1 + alpha if self.penalty is None else 1
        return dataclasses.replace(self, penalty=penalty, alpha=alpha, rank=rank)

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        solver = ImplicitSolver(data, self, settings)
        return Setup(solver, solver.finish)


def _least(block: Block) -> float:
    return float(block.data.min(initial=0))


class ImplicitSolver:
    """The zeros' share of a regression is the other side's Gram matrix. Rotating that side makes it diagonal."""

    max_iter = 100
    state_type = FactorState

    def __init__(self, data: Matrix, method: ImplicitALS, settings: Settings) -> None:
        self._data = data.with_values(transformed(data.view, "count"))
        self._seed = settings.seed
        self._earlier = settings.warm_start
        self._lanes = FactorLayout(method.rank or 0, biased=False)
        self._weighing = Weighing(confidence=method.alpha or 0.0)
        self._ridges = (0.0, method.penalty or 0.0) if method.per_entry else (method.penalty or 0.0, 0.0)
        self._grams = Grams(method.per_entry)
        self._tol = settings.tol_or(3e-4)

    def start(self) -> FactorState:
        lanes, degrees = self._lanes, self._data.degrees[1]
        if self._earlier and (rule := self._earlier.folding.ridge):
            rows, columns = earlier_start(self._earlier, rule, lanes)
            return FactorState(rows, columns, self._grams.of_columns(columns, degrees))
        factors = random_like(ColumnState.blank(len(degrees), 0), lanes.rank, (self._seed,))
        columns = factors.scaled(0.1 * (degrees > 0)).mapped(lanes.filled, lanes.width, 1, dtype=np.float32)
        grams, rows = (
            self._grams.of_columns(columns, degrees),
            RowState.zeros(self._data.view.bounds, lanes.width),
        )
        rotation = self._principal_axes(grams)
        return FactorState(rows, columns, rotation.T @ grams @ rotation, np.array([rotation, rotation]))

    def step(self, state: FactorState) -> FactorState:
        view, shape = self._data.view, state.col_grams.shape
        rows = self._rule(state).improve(view, state.rows, summarise=self._grams)
        row_grams = rows.summary.reshape(shape)
        penalty = float(np.einsum("k,kdd", self._ridges, row_grams + state.col_grams))
        objective = rows.loss + float(np.sum(row_grams[0] * state.col_grams[0])) + penalty
        turn = self._principal_axes(row_grams)
        regressions = Regressions(
            view, rotated(rows.means, turn), self._terms(1, turn.T @ row_grams @ turn), self._weighing
        )
        columns = regressions.improve(rotated(state.columns, turn), summarise=self._grams)
        col_grams = columns.summary.reshape(shape)
        rotation = self._principal_axes(col_grams)
        return state.followed_by(
            rows.means, columns.means, col_grams, (turn @ rotation, rotation), objective, self._tol
        )

    def finish(self, state: FactorState) -> Estimate:
        rule, rank, shares = self._rule(state), self._lanes.rank, popularity(self._data).offset
        left = rule.improve(self._data.view, state.rows, steps=8).means.first(max(rank, 1))
        right = rule.columns.first(max(rank, 1)).resized(len(shares))
        scores = Factored(left, right, shares * (not rank), shares)
        return Estimate(rank, scores, Folding(transform="count", ridge=rule), ranks=True, own_fallback=True)

    def _rule(self, state: FactorState) -> RidgeRule:
        return RidgeRule(
            self._lanes.rank, False, state.columns, self._terms(0, state.col_grams), self._weighing
        )

    def _terms(self, side: int, other_grams: Array) -> Array:
        return self._lanes.terms(side, self._ridges[0] + np.diag(other_grams[0]).clip(0), self._ridges[1])

    def _principal_axes(self, grams: Array) -> Array:
        rotation, rank = np.eye(self._lanes.width), self._lanes.rank
        rotation[:rank, :rank] = np.linalg.eigh(grams[0, :rank, :rank])[1][:, ::-1]
        return rotation
