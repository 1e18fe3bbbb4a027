"""A model's predictions for the cells of one block of rows."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.model.factored import FactoredBlock

# What a prediction rests on: 2 × (its row is unknown) + (its column is unknown).
BASES = ("model", "row", "col", "global")


@dataclass(frozen=True)
class Cells:
    """Cells of one block: columns `cols[indptr[k]:indptr[k + 1]]` of its row `rows[k]`."""

    rows: Array
    indptr: Array
    cols: Array

    def per_cell(self, of_block_rows: Array) -> Array:
        return np.repeat(of_block_rows[self.rows], np.diff(self.indptr))


@dataclass(frozen=True)
class Predictor:
    """`col_slots` gives each column's slot in the factors, and ends with the slot of any unknown column."""

    values: FactoredBlock
    row_degrees: Array
    col_slots: Array
    limits: Array | None

    def predict(self, cells: Cells) -> dict[str, Array]:
        slots = self.col_slots.take(cells.cols, mode="clip")
        row_known = cells.per_cell(self.row_degrees) > 0
        value = self.values.at(cells.rows, cells.indptr, slots, row_known)
        if self.limits is not None:
            value = np.clip(value, self.limits[slots, 0], self.limits[slots, 1])
        basis = (2 * ~row_known + (slots == len(self.col_slots) - 1)).astype(np.int8)
        return {"value": value, "basis": basis}
