"""Dense operands as the vector kernels need them: padded to whole panels, and aligned."""

from typing import TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import CACHE_LINE, Array, address, aligned_empty, aligned_zeros
from sparsemc.kernels.lanes import LANES, ROW_STEP

Item = TypeVar("Item")


def padded(width: int, step: int = LANES) -> int:
    return -(-width // step) * step


def zero_panels(rows: int, width: int, dtype: DTypeLike) -> Array:
    """Return zeros with at least `width` columns."""
    return aligned_zeros((rows, padded(width)), dtype)


def as_panels(dense: Array, dtype: DTypeLike) -> Array:
    """Return `dense` padded with zero columns, copying it only if it must."""
    aligned = dense.flags.c_contiguous and dense.flags.writeable and address(dense) % CACHE_LINE == 0
    if aligned and dense.dtype == dtype and dense.shape[1] % LANES == 0:
        return dense
    panels = zero_panels(len(dense), dense.shape[1], dtype)
    panels[:, : dense.shape[1]] = dense
    return panels


def realigned(item: Item) -> Item:
    """Undo what the network or a disk did to an array: panels are aligned again, and none is read-only."""
    if not isinstance(item, np.ndarray):
        return item
    gathered = item.ndim == 2 and item.shape[1] % ROW_STEP == 0 and item.dtype.kind == "f"
    if item.flags.writeable and not (gathered and address(item) % CACHE_LINE):
        return item
    copy = aligned_empty(item.shape, item.dtype)
    copy[...] = item
    return cast(Item, copy)
