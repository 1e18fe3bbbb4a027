"""A bound on every entry of X, observed or not, by an augmented Lagrangian on an active set.

The cells at or beyond the bound join the entries as further measurements, each with a stiff penalty and a
multiplier. The last violations fade slowly, so the answer's rows are scaled down into the bound. What that costs
is part of the gap.
"""

import dataclasses
import logging
from dataclasses import dataclass

import numpy as np

from sparsemc.advice import worded
from sparsemc.arrays import Array
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.block import Block
from sparsemc.matrix.state import RowState
from sparsemc.solvers.active_cells import Box, Scan, scanned, with_active
from sparsemc.solvers.duality import Stationarity
from sparsemc.solvers.iteration import Stop
from sparsemc.solvers.measurements import Entries, Loss
from sparsemc.solvers.proximal import ProximalSolver, ProximalState

log = logging.getLogger(__name__)

# As a share of the bound.
_TOL = 1e-3
# The stiffness is in units of the loss's usual curvature.
_FIRST_STIFFNESS, _MOST_STIFFNESS = 4, 256
_FEWEST_SLOTS, _MOST_SLOTS = 32, 512
_STEPS_BETWEEN_SCANS, _PATIENCE = 3, 100
# Until the steps have visited so many entries in all, precision is cheap, and a smaller gap is asked for.
_CHEAP_WORK = 2e7
_STEPS_TO_STIFFEN, _MOST_SHRINKINGS = 15, 4


@dataclass(frozen=True)
class _BoxedLoss:
    """At an active cell, a block holds the multiplier over the stiffness, and the weight 0."""

    loss: Loss
    box: Box
    stiffness: float

    @property
    def usual_curvature(self) -> float:
        return self.loss.usual_curvature

    def costs(self, block: Block, fitted: Array) -> Array:
        at, excess, shifts = self._excess(block, fitted)
        costs = self.loss.costs(block, fitted).astype(np.float64)
        costs[at] += self.stiffness * (excess**2 - shifts**2) / 2
        return costs

    def gradients(self, block: Block, fitted: Array) -> Array:
        gradients, (at, excess, _) = self.loss.gradients(block, fitted), self._excess(block, fitted)
        gradients[at] = self.stiffness * excess
        return gradients

    def _excess(self, block: Block, fitted: Array) -> tuple[Array, Array, Array]:
        at = np.flatnonzero(block.beside["weight"] == 0)
        cols, shifts = block.indices[at], block.data[at].astype(np.float64)
        centred, half = fitted[at] + shifts - self.box.middle[cols], self.box.half[cols]
        return at, centred - centred.clip(-half, half), shifts


@dataclass(frozen=True)
class BoundedState:
    """The violation last fell clearly, or the stiffness rose, in the iteration `least_at`, to `least`.

    `lower` is the best bound on the optimum so far.
    """

    inner: ProximalState
    active: RowState
    stiffness: float
    scanned_at: int = 0
    is_binding: bool = False
    stop: Stop | None = None
    least: float = 1e300
    least_at: int = 0
    lower: float = 0.0

    @property
    def iteration(self) -> int:
        return self.inner.iteration

    @property
    def change(self) -> float:
        return self.inner.change


class BoundedSolver:
    max_iter = ProximalSolver.max_iter
    state_type = BoundedState

    def __init__(self, free: ProximalSolver, entries: Entries, box: Box, enough: float, seed: int) -> None:
        """While the bound binds, a relative gap of `enough` ends the fit."""
        self._free, self._entries, self._box = free, entries, box
        self._enough, self._seed = enough, seed
        self._latest: tuple[RowState, ProximalSolver] | None = None
        (rows, cols), self._count = entries.shape, int(entries.observed.stored_entries.sum())
        # So the active set is never much larger than the data.
        self._slots = min(max(3 * self._count // rows, _FEWEST_SLOTS), _MOST_SLOTS, cols)

    def start(self) -> BoundedState:
        nothing = RowState.zeros(self._entries.bounds, 2 * self._slots, np.float64)
        return BoundedState(
            self._free.start(), nothing, _FIRST_STIFFNESS * self._entries.loss.usual_curvature
        )

    def step(self, state: BoundedState) -> BoundedState:
        state = dataclasses.replace(state, inner=(inner := self.solver(state).step(state.inner)))
        if not inner.stop and inner.iteration < state.scanned_at + _STEPS_BETWEEN_SCANS:
            return state
        scan = self._scanned(inner.x, state.active)
        if inner.stop and max(scan.violation, scan.movement) <= _TOL:
            return dataclasses.replace(state, stop="converged")
        if state.is_binding and self._enough and (state := self._judged(state, scan)).stop:
            return state
        new = self._with_multipliers(state, scan)
        if inner.iteration >= new.least_at + _PATIENCE:
            return dataclasses.replace(state, stop="stalled")
        if not (new.is_binding or state.is_binding):
            return new
        measured = self.solver(new).measured
        cost = measured.cost(measured.forward(inner.x))
        return dataclasses.replace(new, inner=dataclasses.replace(inner, cost=cost, patience=0, stop=None))

    def solver(self, state: BoundedState) -> ProximalSolver:
        """Return the solver of the Lagrangian, whose optimum is no higher than the bounded problem's."""
        if not state.is_binding:
            return self._free
        if self._latest is None or self._latest[0] is not state.active:
            observed = self._entries.observed.derive(with_active, state.active, filters=True)
            loss = _BoxedLoss(self._entries.loss, self._box, state.stiffness)
            self._latest = (
                state.active,
                self._free.on(dataclasses.replace(self._entries, observed=observed, loss=loss)),
            )
        return self._latest[1]

    def lower_bound(self, state: BoundedState) -> float:
        """For the problem within a radius, which is convex."""
        return state.lower if state.stop and state.lower else self._better_bound(state, 1e-4)

    def _better_bound(self, state: BoundedState, tol: float) -> float:
        inner = self.solver(state)
        found = Stationarity.at(inner.measured, state.inner.x, self._seed, tol)
        return max(found.constrained_bound(inner.regulariser.radius or 0.0), state.lower)

    def answer(self, state: BoundedState) -> tuple[LowRank, float, bool]:
        """Return X, how far a cell is still beyond the bound as a share of it, and whether that is next to nothing."""
        x, violation = self._within_bound(state.inner.x, self._scanned(state.inner.x, state.active))
        if violation > _TOL:
            log.warning(
                worded("Some cells are up to %.1f%% beyond --alpha. Predictions are clipped."),
                100 * violation,
            )
        return x, violation, violation <= _TOL

    def _judged(self, state: BoundedState, scan: Scan) -> BoundedState:
        """The Lagrangian's value stands in for a lower bound until one is worth finding. Under a rank there is none."""
        cost = self._entries.cost(self._entries.forward(scan.shrunken))
        enough = self._enough * min(state.iteration * self._count / _CHEAP_WORK, 1)
        least = (1 - enough) * cost
        if state.inner.cost < least or state.change > enough / 20:
            return state
        if self._free.regulariser.radius is not None:
            state = dataclasses.replace(state, lower=self._better_bound(state, enough / 4))
            if state.lower < least:
                return state
        x, violation = self._within_bound(state.inner.x, scan)
        if violation > _TOL:
            return state
        return dataclasses.replace(state, inner=dataclasses.replace(state.inner, x=x), stop="converged")

    def _with_multipliers(self, state: BoundedState, scan: Scan) -> BoundedState:
        can_stiffen = state.stiffness < _MOST_STIFFNESS * self._entries.loss.usual_curvature
        active, violation, stiffness = scan.active, scan.violation, state.stiffness
        # The bound may be out of reach: of the rank allowed, of the active set's size, or of fixed biases.
        least, least_at = state.least, state.least_at
        if not state.is_binding or violation <= _TOL or violation < 0.7 * least:
            least, least_at = violation, state.iteration
        elif can_stiffen and state.iteration >= least_at + _STEPS_TO_STIFFEN:
            least, least_at, stiffness = violation, state.iteration, 2 * stiffness
            active = active.mapped(np.multiply, 2 * self._slots, np.repeat([1, 0.5], self._slots))
        return BoundedState(
            state.inner,
            active,
            stiffness,
            state.iteration,
            scan.count > 0,
            None,
            least,
            least_at,
            state.lower,
        )

    def _within_bound(self, x: LowRank, scan: Scan) -> tuple[LowRank, float]:
        """With offsets, shrinking a row may bring another of its cells to the fore."""
        for _ in range(_MOST_SHRINKINGS):
            if scan.violation <= 1e-6:
                break
            if (again := self._scanned(scan.shrunken, scan.active)).violation > 0.9 * scan.violation:
                break
            x, scan = scan.shrunken, again
        return x, scan.violation

    def _scanned(self, x: LowRank, active: RowState) -> Scan:
        return scanned(x, self._entries.offsets, self._box, active)
