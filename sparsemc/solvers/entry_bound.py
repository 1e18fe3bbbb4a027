"""A bound on every entry of X, observed or not, by an augmented Lagrangian on an active set.

A tiled scan finds each row's cells at or beyond the bound. Those join the entries as further measurements,
each with a stiff penalty and a multiplier.
"""

import dataclasses
import logging
from dataclasses import dataclass

import numpy as np

from sparsemc.advice import worded
from sparsemc.arrays import Array
from sparsemc.linalg.low_rank import LowRank, side_by_side
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import RowState
from sparsemc.solvers.iteration import Stop, stop_if
from sparsemc.solvers.losses import weighted
from sparsemc.solvers.measurements import Entries, Loss
from sparsemc.solvers.proximal import ProximalSolver, ProximalState

log = logging.getLogger(__name__)

_TILE = 1 << 20
# As shares of the bound.
_NEAR, _TOL = 0.97, 1e-3
_STEPS_BETWEEN_SCANS, _MOST_STIFFNESS, _PATIENCE = 15, 64, 100
_FEWEST_SLOTS, _MOST_SLOTS = 32, 256


@dataclass(frozen=True)
class Box:
    """Column j's entries lie within `half[j]` of `middle[j]`."""

    middle: Array
    half: Array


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
    """Each row of `active` has its columns plus one, or zeros, and then their multipliers over the stiffness.

    At the top stiffness, the violation last fell clearly in the iteration `least_at`, to `least`.
    """

    inner: ProximalState
    active: RowState
    stiffness: float
    violation: float = 0.0
    scanned_at: int = 0
    is_binding: bool = False
    stop: Stop | None = None
    least: float = 1e300
    least_at: int = 0

    @property
    def iteration(self) -> int:
        return self.inner.iteration

    @property
    def change(self) -> float:
        return self.inner.change


class BoundedSolver:
    max_iter = ProximalSolver.max_iter
    state_type = BoundedState

    def __init__(self, free: ProximalSolver, entries: Entries, box: Box) -> None:
        self._free, self._entries, self._box = free, entries, box
        self._latest: tuple[RowState, ProximalSolver] | None = None
        (rows, cols), count = entries.shape, int(entries.observed.stored_entries.sum())
        # So the active set is never much larger than the data.
        self._slots = min(max(2 * count // rows, _FEWEST_SLOTS), _MOST_SLOTS, cols)

    def start(self) -> BoundedState:
        nothing = RowState.zeros(self._entries.bounds, 2 * self._slots, np.float64)
        return BoundedState(self._free.start(), nothing, self._entries.loss.usual_curvature)

    def step(self, state: BoundedState) -> BoundedState:
        inner = self.solver(state).step(state.inner)
        if not inner.stop and inner.iteration < state.scanned_at + _STEPS_BETWEEN_SCANS:
            return dataclasses.replace(state, inner=inner)
        can_stiffen = state.stiffness < _MOST_STIFFNESS * self._entries.loss.usual_curvature
        active, violation, movement, count = self._scanned(inner.x, state.active)
        stiffness = state.stiffness
        if can_stiffen and state.violation > _TOL and violation > 0.7 * state.violation:
            stiffness = 2 * stiffness
            active = active.mapped(np.multiply, 2 * self._slots, np.repeat([1, 0.5], self._slots))
        # The bound may be out of reach: of the rank allowed, of the active set's size, or of fixed biases.
        least, least_at = state.least, state.least_at
        if can_stiffen or violation <= _TOL or violation < 0.8 * least:
            least, least_at = violation, inner.iteration
        stop = stop_if(inner.stop and max(violation, movement) <= _TOL)
        if not stop and inner.iteration >= least_at + _PATIENCE:
            stop = "stalled"
        new = BoundedState(
            inner, active, stiffness, violation, inner.iteration, count > 0, stop, least, least_at
        )
        if stop or not (new.is_binding or state.is_binding):
            return new
        measured = self.solver(new).measured
        cost = measured.cost(measured.forward(inner.x))
        return dataclasses.replace(new, inner=dataclasses.replace(inner, cost=cost, patience=0, stop=None))

    def solver(self, state: BoundedState) -> ProximalSolver:
        """Return the solver of the Lagrangian, whose optimum is no higher than the bounded problem's."""
        if not state.is_binding:
            return self._free
        if self._latest is None or self._latest[0] is not state.active:
            observed = self._entries.observed.derive(_with_active, state.active, filters=True)
            loss = _BoxedLoss(self._entries.loss, self._box, state.stiffness)
            self._latest = (
                state.active,
                self._free.on(dataclasses.replace(self._entries, observed=observed, loss=loss)),
            )
        return self._latest[1]

    def violation(self, state: BoundedState) -> tuple[float, bool]:
        """Return how far a cell is beyond the bound, as a share of it, and whether that is within the tolerance."""
        share = self._scanned(state.inner.x, state.active)[1]
        if share > _TOL:
            log.warning(
                worded("Some cells are up to %.1f%% beyond --alpha. Predictions are clipped."), 100 * share
            )
        return share, share <= _TOL

    def _scanned(self, x: LowRank, active: RowState) -> tuple[RowState, float, float, int]:
        """Return the next active set, the largest violation and change of a multiplier, and the set's size."""
        left, right, offset = x.left, x.right, -self._box.middle
        if offsets := self._entries.offsets:
            left = left.viewed(side_by_side, x.rank + 1, offsets.rows)
            right, offset = np.column_stack([right, np.ones(len(right))]), offset + offsets.cols[:-1]
        new, half = active.new(*active.shape[1:], dtype=np.float64), self._box.half
        scaled = (np.column_stack([right, offset]) / half[:, None]).clip(-1e15, 1e15).astype(np.float32)
        violations, movements, counts = zip(*run_pass(_scan, left, scaled, half, active, new), strict=True)
        return new.state, max(violations), max(movements), sum(counts)


def _scan(left: Array, right: Array, half: Array, old: Array, new: Array) -> tuple[float, float, int]:
    """`right` is scaled so that the bound is 1, and its last column is each column's offset."""
    slots, left = old.shape[1] // 2, np.column_stack([left, np.ones(len(left))]).astype(np.float32)
    suspects = np.flatnonzero((np.abs(left) @ np.abs(right).max(axis=0) > _NEAR) | old[:, :slots].any(axis=1))
    violation = movement = 0.0
    for rows in np.array_split(suspects, max(min(len(suspects) * len(right) // _TILE, len(suspects)), 1)):
        tile = left[rows] @ right.T
        violation = max(violation, float(np.abs(tile).max(initial=0)) - 1)
        row, slot = np.nonzero(old[rows, :slots])
        col = old[rows[row], slot].astype(np.int64) - 1
        shifts = old[rows[row], slots + slot] / half[col]
        pushed = tile[row, col] + shifts
        excess = pushed - pushed.clip(-1, 1)
        movement = max(movement, float(np.abs(excess - shifts).max(initial=0)))
        sizes = np.abs(tile)
        sizes[row, col] = np.abs(pushed)
        crowded = np.flatnonzero(sizes.max(axis=1, initial=0) > _NEAR)
        chosen = np.argpartition(-sizes[crowded], slots - 1, axis=1)[:, :slots]
        # A cell that has just joined has no multiplier yet.
        tile[:], tile[row, col] = 0, excess * half[col]
        kept = np.take_along_axis(sizes[crowded], chosen, 1) > _NEAR
        new[rows[crowded]] = np.hstack(
            [(chosen + 1) * kept, np.take_along_axis(tile[crowded], chosen, 1) * kept]
        )
    return violation, movement, int(np.count_nonzero(new[:, :slots]))


def _with_active(block: Block, active: Array) -> Block:
    """Put each row's active cells after its entries."""
    cols, shifts = np.hsplit(active, 2)
    row, slot = np.nonzero(cols)
    at, weights = block.indptr[row + 1], weighted(block, np.ones(len(block.indices), np.float32))
    return Block(
        block.indptr + np.searchsorted(row, np.arange(block.rows + 1)),
        np.insert(block.indices, at, cols[row, slot] - 1),
        np.insert(block.data, at, shifts[row, slot]),
        {"weight": np.insert(weights, at, 0)},
    )
