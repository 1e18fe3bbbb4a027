"""Accelerated proximal steps on a sparse-plus-low-rank operator, under a nuclear norm or a bound on the rank.

A step thresholds the singular values of Z − t·gradient, within a subspace that holds the last solution and one
product with it. So it never goes uphill, and the subspace converges along with the solution. The step t follows
the measured curvature, which on sparse entries allows steps far longer than soft-impute's 1.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import padded
from sparsemc.linalg.lanczos import BLOCK, Lanczos
from sparsemc.linalg.low_rank import LowRank, tall_gram
from sparsemc.linalg.operator import Operator
from sparsemc.linalg.orthogonal import extended_basis
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.view import View
from sparsemc.solvers.iteration import Iterate, stop_if
from sparsemc.solvers.measurements import Loss, Measurements

_SPARE_VECTORS = 4
# With momentum, a step is stable up to 4/3 over the curvature.
_OVERSTEP, _GROWTH, _MOST_RETRIES = 1.3, 1.3, 30
# A small penalty is reached in stages, each of which keeps the rank low for the next. A stage ends once a step's
# gradient is this share of its penalty. The objective's fall is no guide: it is slight while spare rank is shed.
_STAGE_FALL, _STAGE_TOL = 0.4, 0.05
_PATIENCE_STEPS, _JITTER = 3, 30


@dataclass(frozen=True)
class Regulariser:
    """penalty·‖X‖∗ + rank_penalty·rank(X), within ‖X‖∗ ≤ radius and `most_rank`."""

    most_rank: int
    penalty: float = 0.0
    radius: float | None = None
    rank_penalty: float = 0.0

    def shrunk(self, s: Array, step: float) -> tuple[Array, float]:
        """Return the singular values that are kept, and the penalty that would lower them as far."""
        s, level = s[: self.most_rank], self.penalty * step
        if self.radius is not None and len(s):
            level = max(level, float(np.max((np.cumsum(s) - self.radius) / np.arange(1, len(s) + 1))))
        kept = s[s > max(level, math.sqrt(2 * step * self.rank_penalty), 1e-7 * s.max(initial=0))]
        return kept - level, level / step

    def value(self, s: Array) -> float:
        return self.penalty * float(s.sum()) + self.rank_penalty * len(s)


@dataclass(frozen=True)
class ProximalState(Iterate):
    """`x.right` is the start of the orthonormal `basis`, and `s` are x's singular values.

    `penalty` is this stage's, and `multiplier` the penalty that a radius amounts to. `run` counts the steps since
    momentum was last dropped, and `patience` those since the objective last moved.
    """

    x: LowRank
    before: LowRank
    s: Array
    basis: Array
    step: float
    penalty: float
    cost: float
    multiplier: float = 0.0
    run: int = 0
    patience: int = 0


class ProximalSolver:
    max_iter = 2000
    state_type = ProximalState

    def __init__(
        self,
        measured: Measurements,
        regulariser: Regulariser,
        tol: float,
        seed: int,
        earlier: LowRank | None = None,
    ) -> None:
        self.measured = measured
        self.regulariser = regulariser
        self._tol = tol
        self._seed = seed
        self._earlier = earlier
        self._recent: list[tuple[LowRank, View]] = []

    def on(self, measured: Measurements) -> "ProximalSolver":
        return ProximalSolver(measured, self.regulariser, self._tol, self._seed)

    def start(self) -> ProximalState:
        measured, (rows, cols), wanted = self.measured, self.measured.shape, self.regulariser
        x, s = measured.zero(), np.empty(0)
        if self._earlier:
            row_turn, s, col_turn = self._earlier.principal_rotations()
            s = s[: wanted.most_rank]
            # It must start inside the ball.
            s = s * min(1.0, (math.inf if wanted.radius is None else wanted.radius) / max(s.sum(), 1e-300))
            left = self._earlier.left.mapped(np.matmul, len(s), row_turn[:, : len(s)] * s)
            x = LowRank(left, self._earlier.right @ col_turn[:, : len(s)])
        fitted = self._fitted(x)
        top = Lanczos(measured.gradient(fitted), min(BLOCK, rows, cols), 1e-2, self._seed).sketch(2)
        basis = extended_basis(np.linalg.qr(x.right).Q, top.v, (self._seed,))
        step = rows * cols / max(measured.hessian_diagonal[0].sum(), 1e-300)
        penalty = max(wanted.penalty, _STAGE_FALL * float(top.s[0])) if wanted.penalty else 0.0
        return ProximalState(x, x, s, basis, step, penalty, measured.cost(fitted))

    def step(self, state: ProximalState) -> ProximalState:
        regulariser = dataclasses.replace(self.regulariser, penalty=state.penalty)
        old, step, run = state.cost + regulariser.value(state.s), state.step, state.run
        for _ in range(_MOST_RETRIES):
            new, curvature, stride = self._tried(state, regulariser, step, max(run - 1, 0) / (run + 2))
            fall = old - new.cost - regulariser.value(new.s)
            if step * curvature > _OVERSTEP:
                step = max(0.9 / curvature, step / 10)
            elif fall < 0 and run > 1:
                run = 0
            else:
                break
        # The floor is the rounding error of a loss that has all but vanished.
        floor = np.finfo(self.measured.dtype).eps * float(new.s @ new.s) / step
        change = float(abs(fall) / max(old, floor, 1e-300))
        state = dataclasses.replace(
            new, step=min(_GROWTH * step, 1 / curvature) if curvature else step, run=run + 1, change=change
        )
        if state.penalty > self.regulariser.penalty:
            lower = max(_STAGE_FALL * state.penalty, self.regulariser.penalty)
            settled = stride < _STAGE_TOL * step * state.penalty
            return dataclasses.replace(state, penalty=lower, run=0) if settled else state
        patience = state.patience + 1 if change < self._tol or (self._tol and old < 1e-5 * floor) else 0
        return dataclasses.replace(state, patience=patience, stop=stop_if(patience >= _PATIENCE_STEPS))

    def _tried(
        self, state: ProximalState, regulariser: Regulariser, step: float, momentum: float
    ) -> tuple[ProximalState, float, float]:
        """Return the state after a step, the loss's curvature along it, and its length if above rounding error."""
        measured, dtype, basis = self.measured, self.measured.dtype, np.ascontiguousarray(state.basis)
        ahead = state.x * (1 + momentum) - state.before * momentum if momentum else state.x
        at = self._fitted(state.x), self._fitted(state.before if momentum else state.x), momentum
        gradients = measured.observed.derive(_slopes_ahead, *at, measured.loss)
        # This is the matrix to threshold, over −step.
        target = Operator(measured.adjoint(gradients).sparse, ahead * (-1 / step))
        product = np.asarray(target.gram(basis, dtype), np.float64)
        random = np.random.default_rng([self._seed, state.iteration])
        # Where a vector has converged, its residual is rounding error. This drowns that, so that runtimes agree.
        product += (
            _JITTER * np.finfo(dtype).eps * product.std(axis=0).max() * random.standard_normal(product.shape)
        )
        basis = extended_basis(basis, product - basis @ (basis.T @ product), (self._seed, state.iteration))
        image = target.times(basis, dtype)
        squares, rotation = (part[..., ::-1] for part in np.linalg.eigh(tall_gram(image)))
        found = np.sqrt(np.maximum(squares, 0))
        s, multiplier = regulariser.shrunk(step * found, step)
        left = image.mapped(np.matmul, len(s), (rotation[:, : len(s)] * (-s / found[: len(s)])).astype(dtype))
        basis = basis @ rotation[:, : padded(len(s) + _SPARE_VECTORS)]
        x = LowRank(left, basis[:, : len(s)].copy())
        cost, bend = np.sum(
            run_pass(_arrive, measured.observed, self._fitted(x), gradients, *at, measured.loss), axis=0
        )
        moved = (x - ahead).norm() ** 2
        # A move within rounding error says nothing about the curvature.
        telling = moved > (30 * np.finfo(dtype).eps) ** 2 * float(s @ s)
        new = dataclasses.replace(
            state,
            x=x,
            before=state.x,
            s=s,
            basis=basis,
            cost=float(cost),
            multiplier=multiplier,
            iteration=state.iteration + 1,
        )
        return (new, max(float(bend / moved), 0), math.sqrt(moved)) if telling else (new, 0.0, 0.0)

    def _fitted(self, x: LowRank) -> View:
        view = next((view for known, view in self._recent if known is x), None) or self.measured.forward(x)
        self._recent = [*[pair for pair in self._recent if pair[0] is not x][-2:], (x, view)]
        return view


def _ahead(now: Block, before: Block, momentum: float) -> Array:
    return np.asarray(now.data + momentum * (now.data - before.data)) if momentum else now.data


def _slopes_ahead(observed: Block, now: Block, before: Block, momentum: float, loss: Loss) -> Block:
    gradients = loss.gradients(observed, _ahead(now, before, momentum))
    return Block(observed.indptr, observed.indices, gradients.astype(now.data.dtype, copy=False))


def _arrive(
    observed: Block, new: Block, gradients: Block, now: Block, before: Block, momentum: float, loss: Loss
) -> tuple[float, float]:
    bends = (loss.gradients(observed, new.data) - gradients.data) * (new.data - _ahead(now, before, momentum))
    cost = loss.costs(observed, new.data).sum(dtype=np.float64)
    return float(cost), float(np.sum(bends, dtype=np.float64))
