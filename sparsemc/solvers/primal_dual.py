"""min ‖Y − X‖* over the unit max-norm ball, with X whole or on the pattern alone, by primal-dual hybrid gradient.

It is the saddle point of ⟨B, Y − X⟩ over two such balls. Any B and X bound the optimum, at any working rank, but
the bounds meet only once that rank reaches a saddle point's.
"""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.linalg.dual_norm import SWEEPS, ascend, upper_bound
from sparsemc.linalg.low_rank import LowRank
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.block import Block
from sparsemc.matrix.view import View
from sparsemc.solvers.iteration import Iterate
from sparsemc.solvers.max_norm_ball import sweep_on_pattern, sweep_whole
from sparsemc.solvers.measurements import Entries

USUAL_TOL, _LOOSE_TOL = 0.01, 0.1
_FIRST_RANK, _FIRST_CHECK, _FEW_SWEEPS = 48, 25, 5
# The rank doubles when a check finds the gap above this share of the last.
_STALLED = 0.7
# The gap is measured against the misfit, or against this share of ‖Y‖* where the fit is close.
_LEAST_SCALE = 0.25


@dataclass(frozen=True)
class PrimalDualState(Iterate):
    """`change` is the relative gap at the last check. `lower` and `upper` are certified, as of `certified_at`."""

    x: LowRank
    before: LowRank
    dual: LowRank
    next_check: int = _FIRST_CHECK
    lower: float = 0.0
    upper: float = 0.0
    certified_at: int = -1


class PrimalDualSolver:
    max_iter = 600
    state_type = PrimalDualState

    def __init__(
        self, y: View, on_pattern: bool, most_rank: int, tol: float, seed: int, dtype: DTypeLike
    ) -> None:
        self._y, self._on_pattern, self._tol, self._seed = y, on_pattern, tol, seed
        self._entries, self._most_rank = Entries(y, dtype=dtype), min(most_rank, sum(y.shape))
        self._nothing = y.emptied()

    def start(self) -> PrimalDualState:
        # A small start finds a minimiser of low rank, where there are many.
        x = self._random(min(_FIRST_RANK, self._most_rank), 0.1, 0)
        return PrimalDualState(x, x, self._random(x.rank, 0.3, 1))

    def step(self, state: PrimalDualState) -> PrimalDualState:
        x, dual, ahead = state.x, state.dual, state.dual - state.x * 2 + state.before
        if self._on_pattern:
            degrees, dtype = self._entries.hessian_diagonal[1], self._entries.dtype
            dual = sweep_on_pattern(self._plus_y(ahead), dual, degrees, dtype)
            x = sweep_on_pattern(self._entries.forward(x + dual), x, degrees, dtype)
        else:
            dual = sweep_whole(Operator(self._y, ahead), dual)
            x = sweep_whole(Operator(self._nothing, x + dual), x)
        state = dataclasses.replace(state, x=x, before=state.x, dual=dual, iteration=state.iteration + 1)
        return self._checked(state) if state.iteration == state.next_check and self._tol else state

    def certified(self, state: PrimalDualState) -> PrimalDualState:
        return state if state.certified_at == state.iteration else self._measured(state, math.inf)

    def rough_gap(self, state: PrimalDualState) -> float:
        return self._measured(state, -math.inf, _FEW_SWEEPS).change

    def _checked(self, state: PrimalDualState) -> PrimalDualState:
        new = self._measured(state, self._tol)
        new = dataclasses.replace(new, next_check=state.iteration + max(_FIRST_CHECK, state.iteration // 3))
        if new.change <= self._tol:
            return dataclasses.replace(new, stop="converged")
        if new.change < _STALLED * state.change or not (
            more := min(new.x.rank, self._most_rank - new.x.rank)
        ):
            return new
        x, dual = (self._widened(side, more, state.iteration + k) for k, side in enumerate((new.x, new.dual)))
        return dataclasses.replace(new, x=x, before=x, dual=dual, certified_at=-1)

    def _measured(
        self, state: PrimalDualState, worth_certifying: float, sweeps: int = SWEEPS
    ) -> PrimalDualState:
        """Estimate the gap from two ascents. If that is small enough, certify it, which takes more passes."""
        x, dual = state.x, state.dual
        misfit = Operator(self._plus_y(x * -1)) if self._on_pattern else Operator(self._y, x * -1)
        multiplier = (
            Operator(self._entries.forward(dual)) if self._on_pattern else Operator(self._nothing, dual)
        )
        gain = float(np.sum(np.asarray(Operator(self._y).transposed_times(dual.left)) * dual.right))
        # A loose tolerance needs no tight bounds.
        sweeps = sweeps if self._tol < _LOOSE_TOL else _FEW_SWEEPS
        of_misfit, of_multiplier = ascend(misfit, dual, sweeps), ascend(multiplier, x, sweeps)
        scale = max(of_misfit.lower, _LEAST_SCALE * self._norm_of_y, 1e-300)
        lower, upper = max(gain - of_multiplier.lower, 0), of_misfit.lower
        if upper - lower <= worth_certifying * scale:
            tol = (max(self._tol, 1e-4) if self._tol else USUAL_TOL) / 4
            upper = upper_bound(misfit, of_misfit.factors, tol, self._seed)
            share = tol * min(scale / max(of_multiplier.lower, 1e-300), 1)
            lower = max(
                gain - upper_bound(multiplier, of_multiplier.factors, max(share, tol / 4), self._seed),
                state.lower,
            )
            state = dataclasses.replace(state, lower=lower, upper=upper, certified_at=state.iteration)
        return dataclasses.replace(state, change=max(upper - lower, 0) / scale)

    @functools.cached_property
    def _norm_of_y(self) -> float:
        return ascend(Operator(self._y), self._random(16, 1, 2), 10).lower

    def _plus_y(self, x: LowRank) -> View:
        return self._y.derive(_added, self._entries.forward(x))

    def _random(self, rank: int, length: float, stream: int) -> LowRank:
        return LowRank.random(self._y.bounds, self._y.shape[1], rank, length, (self._seed, stream))

    def _widened(self, x: LowRank, more: int, stream: int) -> LowRank:
        wide, shrink = x + self._random(more, 0.1, stream), 1 / math.hypot(1, 0.1)
        return LowRank(wide.left.mapped(np.multiply, wide.rank, shrink), wide.right * shrink)


def _added(first: Block, second: Block) -> Block:
    return first.with_data(first.data + second.data)
