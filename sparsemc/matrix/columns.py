"""The column side of a view: its stripes of rows, each transposed once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.cache import Cache
from sparsemc.execution.memory import table_room
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import share_out
from sparsemc.kernels.entries import add_squares
from sparsemc.kernels.graph import count_occurrences
from sparsemc.kernels.transposing import add_by_position, deal_entries, place_entries
from sparsemc.matrix.block import Block, SpilledBlock
from sparsemc.matrix.passes import ROW_COST, Blockwise, Shared, each, in_runs, run_pass
from sparsemc.matrix.pieces import Held, Home, Later, Loader, Piece, new_home, room_for
from sparsemc.matrix.state import ColumnState, NewState, slice_bounds, slice_length
from sparsemc.matrix.tiles import Tiles, by_stripe, parts_for, stripes_of
from sparsemc.matrix.view import View

# What an entry takes while its stripe is transposed.
TRANSPOSING_BYTES = 12
# A short stripe's table stays in the CPU's cache, but each stripe adds to all the columns' sums.
# That pays if a column has this many entries in each, and if there would be enough of them to matter.
_ENTRIES_PER_COLUMN, _FEWEST_ROWS, _FEWEST_SHORT_STRIPES = 128, 1 << 15, 4
# A column is light with fewer entries than this in a stripe. There must be room to join this many of the largest slice.
_LIGHT, _JOINS_AT_ONCE = 64, 4


def along_columns(view: View, row_bytes: int) -> Tiles:
    """Return the tiles of the transpose, for a table with so many bytes a row. They are kept for the next pass."""
    if (kept := _kept(view, row_bytes)) is not None:
        return kept
    origin = view.origin
    if origin and origin.on_columns:
        tiles: Tiles = origin.on_columns(along_columns(origin.view, row_bytes))
    elif not view.has_values:
        return _pattern_along_columns(view, row_bytes)
    else:
        tiles = _transposed(view, row_bytes)
    current_runtime().kept_for(view)[along_columns, True] = row_bytes, tiles
    return tiles


def _pattern_along_columns(view: View, row_bytes: int) -> Tiles:
    """Any view with the same entries may have a copy. If none has, the first of them keeps one without values."""
    first = view
    while first.origin:
        first = first.origin.view
        if (kept := _kept(first, row_bytes)) is not None:
            return kept.without_values()
    if (kept := _kept(first, row_bytes, has_values=False)) is None:
        kept = _transposed(view, row_bytes)
        current_runtime().kept_for(first)[along_columns, False] = row_bytes, kept
    return kept


def _kept(view: View, row_bytes: int, has_values: bool = True) -> Tiles | None:
    """A copy that was made for narrower tables may have stripes that are too tall."""
    kept, key = current_runtime().kept_for(view), (along_columns, has_values)
    if key not in kept:
        return None
    made_for, tiles = kept[key]
    if row_bytes <= made_for or len(tiles.stripes) >= min(
        parts_for(row_bytes * view.shape[0]), len(view.pieces)
    ):
        return tiles  # type: ignore[no-any-return]
    del kept[key]
    return None


def _stripes(view: View, row_bytes: int) -> list[range]:
    rows, cols = view.shape
    if len(view.pieces) == 1:
        return [range(1)]
    sizes = np.maximum(TRANSPOSING_BYTES * view.stored_entries, row_bytes * np.diff(view.bounds))
    short = min(int(view.stored_entries.sum()) // (_ENTRIES_PER_COLUMN * cols), rows // _FEWEST_ROWS)
    return stripes_of(sizes, max(parts_for(sizes.sum()), short if short >= _FEWEST_SHORT_STRIPES else 1))


def _transposed(view: View, row_bytes: int) -> Tiles:
    stripes, lengths = _stripes(view, row_bytes), np.diff(slice_bounds(view.shape[1]))
    tiles = _built(view, stripes, _tile, *_dealing(view, stripes, with_rows=True), each(lengths.tolist()))
    # Light columns would spend longer on their sums than on their entries. If only the room to transpose
    # has cut them up, they are joined again.
    is_light = tiles.total_cost < _LIGHT * len(stripes) * view.shape[1]
    largest = TRANSPOSING_BYTES * tiles.costs.reshape(len(stripes), -1).sum(axis=0).max()
    room = table_room(current_runtime().executor.worker_memory())
    if len(stripes) == 1 or not is_light or max(row_bytes * view.shape[0], _JOINS_AT_ONCE * largest) > room:
        return tiles
    slices = Blockwise([Later(tiles.pieces[k :: len(lengths)]) for k in range(len(lengths))], tiles)
    first_rows = view.bounds[[stripe.start for stripe in stripes]].tolist()
    return _built(view, [range(len(view.pieces))], _joined, slices, first_rows)


def _built(view: View, stripes: list[range], build: Callable[..., Block], *arguments: Any) -> Tiles:
    """Return the tiles that `build(*arguments)` gives in a pass. They stay in memory if there is room."""
    runtime, slices = current_runtime(), slice_bounds(view.shape[1])
    lengths = np.tile(np.diff(slices), len(stripes))
    size = 8 * int(lengths.sum()) + (8 if view.has_values else 4) * int(view.stored_entries.sum())
    # State must have room too, and entries never pass through a cluster's client.
    spills = 2 * size > runtime.executor.state_limit() or runtime.executor.is_remote
    home, owners = new_home() if spills else room_for(size)
    pieces, entries = zip(*run_pass(_keep, home, each(range(len(lengths))), build, *arguments), strict=True)
    return Tiles(pieces, np.array(entries) + ROW_COST * lengths, ColumnState, slices, stripes, owners)


def _keep(home: Home | None, number: int, build: Callable[..., Block], *arguments: Any) -> tuple[Piece, int]:
    tile = build(*arguments)
    return Held(tile) if home is None else SpilledBlock.write(home, str(number), tile), len(tile.indices)


def column_squares(view: View) -> Array:
    """Return the sum of each column's squared values, from the copy that products will need anyway."""
    tiles = along_columns(view, 0)
    squares = tiles.new(dtype=np.float64)
    run_pass(_add_squares, tiles, squares)
    return np.asarray(squares.state)


def _add_squares(tile: Block, squares: Array) -> None:
    in_runs(add_squares, tile.indptr, tile.data, squares)


def column_sums(view: View) -> Array:
    """Return the sum of each column's values, or of a view without values, its count of entries. No copy is kept."""
    sums = NewState(ColumnState, slice_bounds(view.shape[1]), (), np.float64 if view.has_values else np.int64)
    run_pass(_add_up, *_dealing(view, _stripes(view, 0), with_rows=False), sums)
    return np.asarray(sums.state)


@dataclass(frozen=True)
class _Dealt:
    """A block's entries, slice by slice. `values` has the data, under the name "", and what is beside them."""

    starts: list[int]
    rows: Array
    cols: Array
    values: dict[str, Array]

    def part(self, number: int) -> slice:
        return slice(*self.starts[number : number + 2])


@dataclass(frozen=True)
class _Stripe:
    """A piece that loads as its blocks, dealt."""

    blocks: Sequence[Piece]
    first_rows: list[int]
    cols: int
    slice_length: int
    has_values: bool
    with_rows: bool

    def load(self, cache: Cache, evict: bool = True) -> list[_Dealt]:
        return share_out(functools.partial(self._deal, cache), range(len(self.blocks)))

    def _deal(self, cache: Cache, k: int) -> _Dealt:
        block: Block = self.blocks[k].load(cache)
        block, entries = block if self.has_values else block.without_values(), len(block.indices)
        rows, cols = np.empty(entries * self.with_rows, np.uint32), np.empty(entries, np.uint16)
        shift, values = self.slice_length.bit_length() - 1, {}
        for name, array in {"": block.data, **block.beside}.items():
            starts, values[name] = (
                np.zeros(-(-self.cols // self.slice_length) + 1, np.int64),
                np.empty_like(array),
            )
            pattern = block.indptr, block.indices
            deal_entries(*pattern, array, self.first_rows[k], shift, starts, rows, cols, values[name])
        return _Dealt(starts.tolist(), rows, cols, values)


def _dealing(view: View, stripes: Sequence[range], with_rows: bool) -> tuple[Shared, Blockwise]:
    """Return the arguments that give each visit a stripe, dealt, and the number of a slice."""
    cols, dealt = view.shape[1], []
    for stripe in stripes:
        own = slice(stripe.start, stripe.stop)
        first_rows = (view.bounds[own] - view.bounds[stripe.start]).tolist()
        dealt.append(
            _Stripe(view.pieces[own], first_rows, cols, slice_length(cols), view.has_values, with_rows)
        )
    slices = len(slice_bounds(cols)) - 1
    costs = np.repeat(np.add.reduceat(view.costs, [stripe.start for stripe in stripes]) / slices, slices)
    return by_stripe(dealt, slices, view, costs), each(range(slices))


def _tile(stripe: list[_Dealt], number: int, length: int) -> Block:
    indptr = np.zeros(length + 1, np.int64)
    for dealt in stripe:
        count_occurrences(dealt.cols[dealt.part(number)], indptr[1:])
    np.cumsum(indptr, out=indptr)
    indices = np.empty(indptr[-1], np.uint32)
    values: dict[str, Any] = {}
    for name in set.intersection(*(set(dealt.values) for dealt in stripe)):
        arrays = [dealt.values[name] for dealt in stripe]
        values[name] = np.empty(len(indices) * any(map(len, arrays)), np.result_type(*arrays))
        cursors = indptr.copy()
        for dealt, array in zip(stripe, arrays, strict=True):
            part = dealt.part(number)
            place_entries(dealt.rows[part], dealt.cols[part], array[part], cursors, indices, values[name])
    return Block(indptr, indices, values.pop(""), values)


def _joined(tiles: Loader, first_rows: list[int]) -> Block:
    parts = []
    for number, first_row in enumerate(first_rows):
        tile: Block = tiles[number]
        rows, cols = (
            tile.indices + np.uint32(first_row),
            tile.per_entry(np.arange(tile.rows, dtype=np.uint16)),
        )
        parts.append(_Dealt([0, len(rows)], rows, cols, {"": tile.data, **tile.beside}))
    return _tile(parts, 0, tile.rows)


def _add_up(stripe: list[_Dealt], number: int, sums: Array) -> None:
    for dealt in stripe:
        part = dealt.part(number)
        if sums.dtype == np.int64:
            count_occurrences(dealt.cols[part], sums)
        else:
            add_by_position(dealt.cols[part], dealt.values[""][part], sums)
