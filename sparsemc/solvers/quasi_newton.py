"""Burer and Monteiro's problem, ½‖y − A(L·Rᵀ)‖² + (penalty/2)(‖L‖² + ‖R‖²), by L-BFGS on both factors at once.

Along any direction the objective is a quartic, so the line search is exact. Vectors are scaled by each row's and
column's curvature, and the recursion runs on their inner products, which one pass gives.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial

from sparsemc.arrays import Array, added
from sparsemc.linalg.lanczos import Lanczos
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass, summed
from sparsemc.matrix.state import RowState
from sparsemc.solvers.iteration import Iterate, stop_if
from sparsemc.solvers.measurements import Measurements

MEMORY = 4
_VECTORS = 2 * MEMORY + 1
_PATIENCE_STEPS = 3
# In steps × rank × entries.
_CHEAP_WORK = 4e9


@dataclass(frozen=True)
class QuasiNewtonState(Iterate):
    """`history` has side by side the last steps, newest first, their changes of gradient, and the gradient."""

    x: LowRank
    history: LowRank
    objective: float
    patience: int = 0


class QuasiNewtonSolver:
    """The measurements must be linear, so without offsets, and under plain squares."""

    max_iter = 2000
    state_type = QuasiNewtonState

    def __init__(
        self,
        measured: Measurements,
        rank: int,
        penalty: float,
        tol: float,
        seed: int,
        earlier: LowRank | None = None,
        costly_tol: float = 0.0,
    ) -> None:
        """Once a fit has become costly, `costly_tol` takes the place of a tighter `tol`."""
        self._costly_tol = costly_tol
        self.measured, self._rank, self._penalty = measured, rank, penalty
        self._tol, self._seed, self._earlier = tol, seed, earlier
        # A factor's curvature is about the loss's times the other factor's squares, which for unit values are near ½.
        rows, self._cols = (
            (1 / np.sqrt(side / 2 + penalty + 1e-3 * side.mean()))[:, None]
            for side in measured.hessian_diagonal
        )
        self._rows = RowState.from_array(rows, measured.bounds)
        # An objective that has all but vanished is judged against its size at zero.
        self._floor = 2e-4 * measured.cost(measured.forward(measured.zero()))

    def start(self) -> QuasiNewtonState:
        measured, rank, (rows, cols) = self.measured, self._rank, self.measured.shape
        x = measured.zero()
        if self._earlier:
            x = self._earlier.balanced()[0]
        if missing := max(rank - x.rank, 0):
            # A dimension at zero has no gradient, so each starts along the residual.
            top = Lanczos(measured.gradient(measured.forward(x)), missing, 1e-2, self._seed).sketch(3)
            step = min(
                0.3 * rows * cols / max(measured.hessian_diagonal[0].sum(), 1e-300),
                np.sqrt(rows * cols) / max(top.s[0], 1e-300),
            )
            x = x + LowRank(top.u, top.v * (-step * top.s))
        x = x.balanced(rank)[0]
        blank = LowRank(
            RowState.zeros(measured.bounds, _VECTORS * rank, np.float64), np.zeros((cols, _VECTORS * rank))
        )
        gradient, objective = self._gradient(x)
        return QuasiNewtonState(x, self._remembering(blank, gradient, gradient, 0), objective)

    def step(self, state: QuasiNewtonState) -> QuasiNewtonState:
        x, history, rank = state.x, state.history, self._rank
        weights = _two_loops(summed(_products, history.left) + _products(history.right))
        mix = np.kron(weights[:, None], np.eye(rank))
        scaled = LowRank(history.left.mapped(np.matmul, rank, mix), history.right @ mix)
        move = LowRank(scaled.left.viewed(np.multiply, rank, self._rows), scaled.right * self._cols)
        length = self._best_length(x, move)
        x = LowRank(x.left.mapped(_moved, rank, move.left, length), _moved(x.right, move.right, length))
        gradient, objective = self._gradient(x)
        change = (state.objective - objective) / max(state.objective, self._floor, 1e-300)
        is_costly = state.iteration * rank * self.measured.hessian_diagonal[0].sum() > _CHEAP_WORK
        tol = max(self._tol, self._costly_tol if is_costly else 0)
        patience = state.patience + 1 if change < tol and tol else 0
        history = self._remembering(history, scaled, gradient, length)
        stop = stop_if(patience >= _PATIENCE_STEPS)
        return QuasiNewtonState(
            x, history, objective, patience, iteration=state.iteration + 1, change=change, stop=stop
        )

    def _gradient(self, x: LowRank) -> tuple[LowRank, float]:
        fitted, penalty = self.measured.forward(x), self._penalty
        residual = self.measured.gradient(fitted)
        left = residual.times(x.right).mapped(_scaled_gradient, self._rank, x.left, penalty, self._rows)
        right = _scaled_gradient(
            np.asarray(residual.transposed_times(x.left), np.float64), x.right, penalty, self._cols
        )
        squares = sum(run_pass(np.vdot, x.left, x.left)) + np.vdot(x.right, x.right)
        return LowRank(left, right), self.measured.cost(fitted) + penalty * float(squares) / 2

    def _remembering(self, history: LowRank, move: LowRank, gradient: LowRank, length: float) -> LowRank:
        left = history.left.mapped(_shifted, history.rank, move.left, gradient.left, length)
        return LowRank(left, _shifted(history.right, move.right, gradient.right, length))

    def _best_length(self, x: LowRank, move: LowRank) -> float:
        across = LowRank(move.left, x.right) + LowRank(x.left, move.right)
        terms = added(
            run_pass(_term_products, self.measured.observed, *map(self.measured.forward, (x, across, move)))
        )
        factors = summed(_pair_products, x.left, move.left) + _pair_products(x.right, move.right)
        terms[:2, :2] += self._penalty * factors
        quartic = Polynomial([np.trace(terms[::-1], k) for k in range(-2, 3)])
        return float(min([0, *quartic.deriv().trim(1e-300).roots().real], key=quartic))


def _two_loops(products: Array) -> Array:
    """Return the L-BFGS direction, as weights on the vectors whose inner products these are."""
    direction = -np.eye(_VECTORS)[-1]
    pairs = [(s, s + MEMORY) for s in range(MEMORY) if products[s, s + MEMORY] > 1e-300]
    shares = {}
    for s, y in pairs:
        shares[s] = products[s] @ direction / products[s, y]
        direction[y] -= shares[s]
    for s, y in pairs[:1]:
        direction *= products[s, y] / products[y, y]
    for s, y in reversed(pairs):
        direction[s] += shares[s] - products[y] @ direction / products[s, y]
    return np.asarray(direction)


def _products(history: Array) -> Array:
    vectors = np.stack([part.ravel() for part in np.hsplit(history, _VECTORS)])
    return np.asarray(vectors @ vectors.T)


def _shifted(history: Array, move: Array, gradient: Array, length: float) -> Array:
    *old, last = np.hsplit(history, _VECTORS)
    return np.hstack([length * move, *old[: MEMORY - 1], gradient - last, *old[MEMORY:-1], gradient])


def _moved(factors: Array, move: Array, length: float) -> Array:
    return factors + length * move


def _scaled_gradient(of_loss: Array, factors: Array, penalty: float, scale: Array) -> Array:
    return np.asarray((of_loss + penalty * factors) * scale)


def _pair_products(first: Array, second: Array) -> Array:
    return np.array([[np.vdot(a, b) for a in (first, second)] for b in (first, second)])


def _term_products(observed: Block, fitted: Block, linear: Block, square: Block) -> Array:
    terms = np.stack([fitted.data - observed.data, linear.data, square.data])
    return np.asarray(terms @ terms.T)
