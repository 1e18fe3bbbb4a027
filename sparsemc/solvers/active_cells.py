"""The cells of a factored matrix that are at or beyond a bound, found by a tiled scan."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.low_rank import LowRank, side_by_side
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import RowState
from sparsemc.solvers.losses import weighted
from sparsemc.solvers.measurements import Offsets

_TILE = 1 << 19
# As shares of the bound. A cell that left the set as soon as it could would swing back at once.
_NEAR, _LINGERING = 0.97, 0.1


@dataclass(frozen=True)
class Box:
    """Column j's entries lie within `half[j]` of `middle[j]`."""

    middle: Array
    half: Array


@dataclass(frozen=True)
class Scan:
    """Sizes are shares of the bound.

    Attributes:
        active: For each row, its columns plus one, or zeros, and then their multipliers over the stiffness.
        shrunken: The matrix with each row scaled down until its largest cell is within the bound.
        movement: The largest change of a multiplier.
    """

    active: RowState
    shrunken: LowRank
    violation: float
    movement: float
    count: int


def scanned(x: LowRank, offsets: Offsets | None, box: Box, active: RowState) -> Scan:
    left, right, offset = x.left, x.right, -box.middle
    if offsets:
        left = left.viewed(side_by_side, x.rank + 1, offsets.rows)
        right, offset = np.column_stack([right, np.ones(len(right))]), offset + offsets.cols[:-1]
    new, shrunken = active.new(*active.shape[1:], dtype=np.float64), x.left.new(x.rank, dtype=x.left.dtype)
    scaled = (np.column_stack([right, offset]) / box.half[:, None]).clip(-1e15, 1e15).astype(np.float32)
    violations, movements, counts = zip(
        *run_pass(_scan, left, scaled, box.half, active, new, shrunken), strict=True
    )
    return Scan(new.state, LowRank(shrunken.state, x.right), max(violations), max(movements), sum(counts))


def _scan(
    left: Array, right: Array, half: Array, old: Array, new: Array, shrunken: Array
) -> tuple[float, float, int]:
    """`right` is scaled so that the bound is 1. The factors on both sides are followed by the offsets'."""
    slots, rank = old.shape[1] // 2, shrunken.shape[1]
    shrunken[:] = left[:, :rank]
    left = np.column_stack([left, np.ones(len(left))]).astype(np.float32)
    suspects = np.flatnonzero((np.abs(left) @ np.abs(right).max(axis=0) > _NEAR) | old[:, :slots].any(axis=1))
    violation = movement = 0.0
    for rows in np.array_split(suspects, max(min(len(suspects) * len(right) // _TILE, len(suspects)), 1)):
        tile = left[rows] @ right.T
        sizes = np.abs(tile)
        worst = sizes.argmax(axis=1)
        peaks = tile[np.arange(len(rows)), worst]
        violation = max(violation, float(np.abs(peaks).max(initial=0)) - 1)
        shrunken[rows] *= _shrinkage(peaks, np.sum(left[rows, rank:] * right[worst, rank:], axis=1))[:, None]

        row, slot = np.nonzero(old[rows, :slots])
        col = old[rows[row], slot].astype(np.int64) - 1
        shifts = old[rows[row], slots + slot] / half[col]
        pushed = tile[row, col] + shifts
        excess = pushed - pushed.clip(-1, 1)
        movement = max(movement, float(np.abs(excess - shifts).max(initial=0)))
        sizes[row, col] = np.abs(pushed) + _LINGERING

        # A cell that has just joined has no multiplier yet.
        kept_row, kept_col = _largest(sizes, slots)
        tile[kept_row, kept_col] = 0
        tile[row, col] = excess * half[col]
        slot = np.arange(len(kept_row)) - np.searchsorted(kept_row, kept_row)
        new[rows[kept_row], slot] = kept_col + 1
        new[rows[kept_row], slots + slot] = tile[kept_row, kept_col]
    return violation, movement, int(np.count_nonzero(new[:, :slots]))


def _shrinkage(peaks: Array, offsets: Array) -> Array:
    """Where an offset alone is beyond the bound, no shrinking helps."""
    sizes, fixed = np.abs(peaks), np.sign(peaks) * offsets
    return np.asarray(
        np.divide(1 - fixed, sizes - fixed, out=np.ones_like(sizes), where=(sizes > 1) & (fixed < 1))
    )


def _largest(sizes: Array, most: int) -> tuple[Array, Array]:
    """Return the rows and columns of the cells near the bound, and at most so many of a row."""
    is_kept = sizes > _NEAR
    if len(crowded := np.flatnonzero(is_kept.view(np.uint8).sum(axis=1, dtype=np.int32) > most)):
        is_kept[crowded] = False
        is_kept[crowded[:, None], np.argpartition(sizes[crowded], -most, axis=1)[:, -most:]] = True
    return np.divmod(np.flatnonzero(is_kept), sizes.shape[1])


def with_active(block: Block, active: Array) -> Block:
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
