"""A view cut both ways, so that a pass can work along its rows or along its columns in the same manner.

A visit has a tile: a CSR block whose rows are of the pass's own side, and whose indices are of one stripe of the other
side. It reads that stripe's state as one table, and writes only its own rows.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array, aligned_zeros
from sparsemc.execution.cache import Cache
from sparsemc.execution.memory import table_room
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import share_out
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, Shared, even_cuts
from sparsemc.matrix.pieces import Held, Piece
from sparsemc.matrix.state import NewState, RowState, slice_bounds
from sparsemc.matrix.view import View, derived_pieces, pattern_pieces


class Tiles(Blockwise):
    """The tiles of one stripe after another.

    Attributes:
        kind, bounds: Those of the own side's state.
        stripes: The blocks, or slices, of the other side's state that each stripe spans.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        costs: Array,
        kind: type[RowState],
        bounds: Array,
        stripes: Sequence[range],
        owners: object,
    ) -> None:
        super().__init__(pieces, owners, costs)
        self.kind, self.bounds, self.stripes = kind, bounds, stripes

    def new(
        self, *row_shape: int, dtype: DTypeLike, merge: Callable[[Array, Array], Array] = np.add
    ) -> NewState[Any]:
        """Return blank state of the own side, which the visits of each stripe add to."""
        return NewState(self.kind, self.bounds, row_shape, dtype, merge)

    def own(self, array: Array) -> Any:
        return self.kind.from_array(array, self.bounds)

    def across(self, other: RowState, width: int | None = None, dtype: DTypeLike | None = None) -> Shared:
        """Give each visit its stripe of the other side's state, padded with zeros to any `width`."""
        tables = [_table(other, stripe, width, dtype) for stripe in self.stripes]
        return by_stripe(tables, len(self.bounds) - 1, other)

    def once(self, own: RowState) -> Blockwise:
        """Give the visits of the first stripe their block of this state, and the others None."""
        return Blockwise([*own.pieces, *[Held(None)] * (len(self.pieces) - len(own.pieces))], own)

    def derive(self, change: Callable[..., Block], *arguments: Any) -> "Tiles":
        """Return the tiles that `change(tile, *arguments)` gives other values."""
        return self._with(*derived_pieces(self, change, arguments, filters=False))

    def without_values(self) -> "Tiles":
        return self._with(pattern_pieces(self), self)

    def _with(self, pieces: Sequence[Piece], owners: object) -> "Tiles":
        return Tiles(pieces, self.costs, self.kind, self.bounds, self.stripes, owners)


def by_stripe(
    pieces: Sequence[Piece], visits_each: int, owners: object, costs: Array | None = None
) -> Shared:
    return Shared([piece for piece in pieces for _ in range(visits_each)], owners, costs)


def as_table(state: RowState) -> Shared:
    """Give every visit all of the state, as one array."""
    return Shared([_table(state, range(len(state.pieces)))], state)


def _table(state: RowState, stripe: range, width: int | None = None, dtype: DTypeLike | None = None) -> Piece:
    shape, dtype = state.shape[1:] if width is None else (width,), np.dtype(dtype or state.dtype)
    bounds, whole = state.bounds[stripe.start : stripe.stop + 1], state.whole
    if whole is not None and whole.flags.c_contiguous and (shape, dtype) == (state.shape[1:], state.dtype):
        return Held(whole[bounds[0] : bounds[-1]])
    return _Table(state.pieces[stripe.start : stripe.stop], bounds - bounds[0], shape, dtype)


@dataclass(frozen=True)
class _Table:
    pieces: Sequence[Piece]
    bounds: Array
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def load(self, cache: Cache, evict: bool = True) -> Array:
        table = aligned_zeros((int(self.bounds[-1]), *self.row_shape), self.dtype)

        def copy(k: int) -> None:
            block = self.pieces[k].load(cache, evict)
            table[(slice(*self.bounds[k : k + 2]), *map(slice, block.shape[1:]))] = block

        share_out(copy, range(len(self.pieces)))
        return table


def along_rows(view: View, row_bytes: int) -> Tiles:
    """Return the blocks as tiles, for a table with so many bytes a column. It is one stripe, if the table fits."""
    slices = slice_bounds(view.shape[1])
    stripes = stripes_of(np.diff(slices), parts_for(row_bytes * view.shape[1]))
    if len(stripes) == 1:
        return Tiles(view.pieces, view.costs, RowState, view.bounds, stripes, view)
    if not view.has_values and view.origin:
        return along_rows(view.origin.view, row_bytes).without_values()
    kept, key = current_runtime().kept_for(view), (along_rows, len(stripes))
    if key not in kept:
        blocks = view.detached()
        spans = [(int(slices[stripe.start]), int(slices[stripe.stop])) for stripe in stripes]
        parts = [derived_pieces(blocks, _within, span, filters=True) for span in spans]
        pieces = list(itertools.chain.from_iterable(own for own, _ in parts))
        kept[key] = Tiles(pieces, np.tile(view.costs, len(spans)), RowState, view.bounds, stripes, parts)
    tiles: Tiles = kept[key]
    return tiles


def _within(block: Block, start: int, stop: int) -> Block:
    part = block.where((block.indices >= start) & (block.indices < stop))
    return Block(part.indptr, part.indices - np.uint32(start), part.data, part.beside)


def parts_for(size: float) -> int:
    """Return how many parts this many bytes must be cut into, for each to fit in the room for a table."""
    return max(math.ceil(size / table_room(current_runtime().executor.worker_memory())), 1)


def stripes_of(costs: Array, parts: int) -> list[range]:
    cuts = even_cuts(costs + 1, parts) if parts > 1 else (0, len(costs))
    return list(itertools.starmap(range, itertools.pairwise(cuts)))
