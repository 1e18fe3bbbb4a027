"""How raw values map to those that a method fits."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import standardise
from sparsemc.matrix.block import Block


@dataclass(frozen=True)
class Scaling:
    """`table` has (low, high, centre, scale) for each column slot. A value is capped, centred and scaled."""

    table: Array

    column_fields = ("table",)

    @staticmethod
    def by_unit(cols: int, unit: float) -> "Scaling":
        return Scaling(np.tile([-np.inf, np.inf, 0, unit], (cols + 1, 1)))

    @property
    def centre(self) -> Array:
        return self.table[:, 2]

    @property
    def scale(self) -> Array:
        return self.table[:, 3]


def scaled(block: Block, table: Array) -> Block:
    data = np.empty(len(block.data), np.float32)
    standardise(block.indices, block.data, table, data)
    return block.with_data(data)
