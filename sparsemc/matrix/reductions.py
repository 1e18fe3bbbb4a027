"""The totals that a pass can build."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.kernels.panels import aligned_zeros, zero_panels
from sparsemc.matrix.passes import Reduction


class Total(Reduction):
    """An array that visits add to in place."""

    value: Array

    def __init__(self, *shape: int, dtype: DTypeLike = np.float64) -> None:
        self.shape, self.dtype = shape, dtype

    def open(self) -> Array:
        return np.zeros(self.shape, self.dtype)


class ColumnSums(Reduction):
    """Sums over rows, as the `recent` and `settled` panels that the product kernels take."""

    value: Array

    def __init__(self, cols: int, width: int, dtype: DTypeLike) -> None:
        self.cols, self.width, self.dtype = cols, width, dtype

    def open(self) -> tuple[Array, Array]:
        return zero_panels(self.cols, self.width, self.dtype), zero_panels(self.cols, self.width, np.float64)

    def close(self, opened: tuple[Array, Array]) -> Array:
        recent, settled = opened
        settled += recent
        return settled[:, : self.width]


class HeavySums(Reduction):
    """Column sums in float32, for kernels bound by memory traffic. Only `heavy` columns get float64 too."""

    value: Array

    def __init__(self, cols: int, width: int, heavy: Array) -> None:
        self.shape, self.heavy = (cols, width), heavy

    def open(self) -> "OpenSums":
        return OpenSums(
            aligned_zeros(self.shape, np.float32), self.heavy, np.zeros((len(self.heavy), self.shape[1]))
        )

    def close(self, opened: "OpenSums") -> Array:
        opened.sums[self.heavy] += opened.settled
        return opened.sums


@dataclass(frozen=True)
class OpenSums:
    """A visit adds to `sums`, and calls `settle` at its end."""

    sums: Array
    heavy: Array
    settled: Array

    def settle(self) -> None:
        self.settled[:] += self.sums[self.heavy]
        self.sums[self.heavy] = 0
