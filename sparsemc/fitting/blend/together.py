"""Counting which columns occur together, from a sample of the rows that is in memory as one table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.cache import Cache
from sparsemc.execution.memory import table_room
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import share_out
from sparsemc.kernels.heaps import sort_heaps
from sparsemc.kernels.linking import count_together, find_entries
from sparsemc.matrix.matrix import Matrix, evenly_spaced
from sparsemc.matrix.passes import Blockwise, Shared, each, in_runs, run_pass
from sparsemc.matrix.pieces import Piece
from sparsemc.matrix.state import ColumnState
from sparsemc.matrix.view import View

# A link is a column and a weight. An entry is its column, and its place in the list of that column's entries.
LINK_BYTES, _ENTRY_BYTES = 8, 8
# With the window on each row, this bounds the work for a column.
_MOST_ROWS = 4096
_NARROWEST = 4


def _room() -> int:
    return table_room(current_runtime().executor.worker_memory())


def link_sample(data: Matrix) -> Matrix:
    """Return as many of the rows as there is room for."""
    count, fitting = len(data.view.pieces), _room() // _ENTRY_BYTES
    return (
        data
        if data.entries <= fitting
        else data.of_blocks(evenly_spaced(max(count * fitting // data.entries, 1), count))
    )


def link_width(usual: int, all_usual: int, cols: int) -> int:
    """Return a part's width, if the parts together, which would be `all_usual` wide, are to fit in one table."""
    return max(min(usual, usual * _room() // (LINK_BYTES * all_usual * cols), cols), _NARROWEST)


@dataclass(frozen=True)
class Window:
    """As in `count_together`."""

    fades: Array
    is_ordered: bool


def together(
    pattern: View, degrees: tuple[Array, Array], row_weights: Array, window: Window, scales: Array, width: int
) -> tuple[ColumnState, ColumnState]:
    """Return the table of each column's strongest links."""
    counts = ColumnState.of(degrees[1])
    indptr = np.append(0, np.cumsum(degrees[0]))
    rows = Shared([_Indices(pattern.pieces, indptr[pattern.bounds].tolist())], pattern)
    cols, weights = counts.new(width, dtype=np.int32), counts.new(width, dtype=np.float32)
    tables = indptr, rows, row_weights.astype(np.float32), scales.astype(np.float32)
    run_pass(
        _count, counts, first_columns(ColumnState.blank(len(counts), width)), window, *tables, cols, weights
    )
    return cols.state, weights.state


def first_columns(state: ColumnState) -> Blockwise:
    """Give each visit its slice's first column. A slice costs as much as its links."""
    return Blockwise(each(state.bounds[:-1].tolist()).pieces, costs=state.shape[1] * state.costs)


@dataclass(frozen=True)
class _Indices:
    """A piece that loads as the columns of all the blocks' entries."""

    blocks: Sequence[Piece]
    starts: list[int]

    def load(self, cache: Cache, evict: bool = True) -> Array:
        indices = np.empty(self.starts[-1], np.uint32)

        def copy(k: int) -> None:
            indices[self.starts[k] : self.starts[k + 1]] = self.blocks[k].load(cache, False).indices

        share_out(copy, range(len(self.blocks)))
        return indices


def _count(
    degrees: Array,
    first_col: int,
    window: Window,
    indptr: Array,
    indices: Array,
    row_weights: Array,
    scales: Array,
    cols: Array,
    weights: Array,
) -> None:
    strides = np.maximum(-(-degrees // _MOST_ROWS), 1)
    starts = np.append(0, np.cumsum(-(-degrees // strides)))
    places = np.empty((starts[-1], 2), np.uint32)
    find_entries(indptr, indices, first_col, strides, starts, places)
    rows = indptr, indices, row_weights
    fades = window.fades.astype(np.float32)
    in_runs(
        count_together,
        starts,
        places,
        strides,
        *rows,
        fades,
        window.is_ordered,
        scales,
        cols,
        weights,
        cost=16,
    )
    sort_heaps(weights, cols)
