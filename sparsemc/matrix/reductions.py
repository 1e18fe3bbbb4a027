"""The totals that a pass can build."""

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.kernels.panels import zero_panels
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
