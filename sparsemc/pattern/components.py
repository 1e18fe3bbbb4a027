"""The connected components of the pattern, as a graph of rows and columns."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.graph import link_columns, merge_forests
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import Reduction, run_pass


@dataclass(frozen=True)
class Components:
    """Each row's and column's component, or −1 where it has no entries. Component 0 has the most entries."""

    of_rows: Array
    of_cols: Array
    entries: Array

    def __len__(self) -> int:
        return len(self.entries)


class _Forest(Reduction):
    def __init__(self, cols: int) -> None:
        self.cols = cols

    def open(self) -> Array:
        return np.arange(self.cols, dtype=np.int32)

    def merge(self, first: Array, second: Array) -> Array:
        merge_forests(first, second)
        return first


def _link(block: Block, parent: Array) -> Array:
    """Return one column of each row, or −1."""
    link_columns(block.indptr, block.indices, parent)
    filled, first = block.degrees > 0, np.full(block.rows, -1, np.int32)
    first[filled] = block.indices[block.indptr[:-1][filled]]
    return first


@per_matrix
def components(data: Matrix) -> Components:
    forest = _Forest(data.shape[1])
    first_cols = np.concatenate(run_pass(_link, data.view.without_values(), forest))
    roots = forest.merge(forest.open(), forest.value)
    entries = np.bincount(roots, data.degrees[1], len(roots)).astype(np.int64)
    by_size = np.argsort(-entries, kind="stable")[: np.count_nonzero(entries)]
    labels = np.full(len(roots), -1, np.int32)
    labels[by_size] = np.arange(len(by_size))
    of_cols = labels[roots]
    return Components(np.where(first_cols < 0, -1, of_cols[first_cols]), of_cols, entries[by_size])
