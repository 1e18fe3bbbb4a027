"""The array type that all layers share."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    import scipy

Array: TypeAlias = NDArray[Any]
# SciPy loads a submodule when it is first named, and most jobs need none.
SparseRows: TypeAlias = "scipy.sparse.csr_array"

CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return _aligned(np.empty, shape, dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return _aligned(np.zeros, shape, dtype)


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an array that starts on a cache line, so that a kernel's read of a row touches as few as it can."""
    raw = allocate(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -address(raw) % CACHE_LINE)


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def runs(length: int, step: int) -> Iterator[slice]:
    """Cut a length into runs of `step` at most. A length of 0 is one empty run."""
    return (slice(start, min(start + step, length)) for start in range(0, max(length, 1), step))


def added(parts: Sequence[Array]) -> Array:
    """Return the sum of arrays, in float64."""
    total = np.array(parts[0], np.float64)
    for part in parts[1:]:
        total += part
    return total
