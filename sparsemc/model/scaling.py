"""How raw values map to those that a method fits."""

import functools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import standardise, standardise_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.tiles import Tiles
from sparsemc.matrix.view import View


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

    def applied(self, view: View) -> View:
        table = self.table[: view.shape[1]]
        # Most columns share a row of the table, and then no entry need look its own up.
        if (table == table[:1]).all():
            return view.mapped(_scaled_alike, table[:1].copy())
        return view.derive(scaled, table, on_columns=functools.partial(_scaled_columns, table))


def scaled(block: Block, table: Array) -> Block:
    data = np.empty(len(block.data), np.float32)
    standardise(block.indices, block.data, table, data)
    return block.with_data(data)


def _scaled_alike(block: Block, table: Array) -> Block:
    data = np.empty(len(block.data), np.float32)
    standardise_rows(np.array([0, len(data)]), block.data, table, data)
    return block.with_data(data)


def _scaled_columns(table: Array, tiles: Tiles) -> Tiles:
    return tiles.derive(_scaled_tile, tiles.own(table))


def _scaled_tile(tile: Block, table: Array) -> Block:
    data = np.empty(len(tile.data), np.float32)
    standardise_rows(tile.indptr, tile.data, table, data)
    return tile.with_data(data)
