"""Dense operands as the vector kernels need them: padded to whole panels, and aligned."""

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.kernels.lanes import LANES

_CACHE_LINE = 64


def zero_panels(rows: int, width: int, dtype: DTypeLike) -> Array:
    """Return zeros with at least `width` columns."""
    width = -(-width // LANES) * LANES
    size = rows * width * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(rows, width)


def as_panels(dense: Array, dtype: DTypeLike) -> Array:
    """Return `dense` padded with zero columns, copying it only if it must."""
    aligned = dense.flags.c_contiguous and dense.flags.writeable and dense.ctypes.data % _CACHE_LINE == 0
    if aligned and dense.dtype == dtype and dense.shape[1] % LANES == 0:
        return dense
    panels = zero_panels(len(dense), dense.shape[1], dtype)
    panels[:, : dense.shape[1]] = dense
    return panels
