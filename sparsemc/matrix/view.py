"""Views: stored blocks, seen through filters on their entries and maps on their values."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsemc.arrays import Array
from sparsemc.execution.cache import LOCAL_CACHE, Cache, Lease
from sparsemc.kernels.entries import rescale
from sparsemc.matrix.block import Block, SpilledBlock, StoredBlock
from sparsemc.matrix.passes import ROW_COST, Blockwise, combined, run_pass
from sparsemc.matrix.pieces import Cached, Held, Piece
from sparsemc.matrix.state import RowState


@dataclass(frozen=True)
class _Derived(Cached):
    same_pattern: Piece | None


@dataclass(frozen=True)
class _Pattern:
    """A block whose values may be missing, which saves reading and mapping them."""

    piece: Piece

    def load(self, cache: Cache, evict: bool = True) -> Block:
        piece = self.piece
        while (
            isinstance(piece, _Derived) and piece.same_pattern and not cache.peek(piece.family, piece.index)
        ):
            piece = piece.same_pattern
        return (
            piece.load_pattern(cache)
            if isinstance(piece, StoredBlock | SpilledBlock)
            else piece.load(cache, evict)
        )


def derived_pieces(
    blocks: Blockwise, change: Callable[..., Block], arguments: Sequence[Any], filters: bool
) -> tuple[list[Piece], object]:
    """Return the pieces for `change(block, *arguments)`, and their owners."""
    recipes, lease = combined(change, blocks, *arguments), Lease()
    pieces: list[Piece] = [
        _Derived(recipe, lease.family, k, None if filters else blocks.pieces[k])
        for k, recipe in enumerate(recipes.pieces)
    ]
    return pieces, (recipes, lease)


def pattern_pieces(blocks: Blockwise) -> list[Piece]:
    return [_Pattern(piece) for piece in blocks.pieces]


@dataclass(frozen=True)
class Origin:
    """A view with the same entries. `on_columns`, if it is known, turns the tiles of its transpose into ours."""

    view: "View"
    on_columns: Callable[[Any], Any] | None = None


class View(Blockwise):
    """A sparse matrix as a pass sees it. Block k holds rows `bounds[k]` to `bounds[k + 1]`.

    Attributes:
        stored_entries: Each block's count, before any filter.
        has_values: If not, its blocks may lack `data`, and in a product its entries are ones.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        bounds: Array,
        cols: int,
        stored_entries: Array,
        owners: object,
        origin: Origin | None = None,
        has_values: bool = True,
    ) -> None:
        super().__init__(pieces, owners, stored_entries + ROW_COST * (bounds[1:] - bounds[:-1]))
        self.bounds, self.stored_entries = bounds, stored_entries
        self.shape = (int(bounds[-1]), cols)
        self.origin, self.has_values = origin, has_values

    @staticmethod
    def of(blocks: Sequence[Block], cols: int) -> "View":
        """Return the view of blocks that are in memory."""
        bounds, entries = (
            np.cumsum([0, *(b.rows for b in blocks)]),
            np.array([len(b.indices) for b in blocks]),
        )
        return View([Held(block) for block in blocks], bounds, cols, entries, None)

    def blocks(self) -> Iterator[tuple[int, Block]]:
        """Yield each block with its first row, in this process."""
        for start, piece in zip(self.bounds, self.pieces, strict=False):
            yield int(start), piece.load(LOCAL_CACHE)

    def of_blocks(self, blocks: list[int]) -> "View":
        """Return the matrix of these blocks' rows alone."""
        bounds = np.cumsum([0, *np.diff(self.bounds)[blocks]])
        return self._with(self.only(blocks).pieces, bounds, self.stored_entries[blocks], self)

    def extended(self, bounds: Array) -> "View":
        """Return this view with empty rows in the further blocks of `bounds`."""
        empty = [Held(Block.empty(rows)) for rows in np.diff(bounds[len(self.pieces) :])]
        return self._with([*self.pieces, *empty], bounds, np.pad(self.stored_entries, (0, len(empty))), self)

    def with_cols(self, cols: int) -> "View":
        """Return the view with another number of columns, which all its entries are in."""
        return View(self.pieces, self.bounds, cols, self.stored_entries, self)

    def emptied(self) -> "View":
        """Return a view of the same shape and blocks, without entries."""
        return View([], self.bounds[:1], self.shape[1], self.stored_entries[:0], None).extended(self.bounds)

    def detached(self) -> "View":
        """Return the same view, for what will outlive this one and should not keep its transposed copy alive."""
        return self._with(self.pieces, self.bounds, self.stored_entries, self.owners)

    def uncached(self) -> "View":
        """Return the view for a single pass, after which its blocks would only take up room."""
        pieces = [piece.recipe if isinstance(piece, _Derived) else piece for piece in self.pieces]
        return self._with(pieces, self.bounds, self.stored_entries, self)

    def _with(self, pieces: Sequence[Piece], bounds: Array, stored_entries: Array, owners: object) -> "View":
        return View(pieces, bounds, self.shape[1], stored_entries, owners, has_values=self.has_values)

    def row_degrees(self) -> Array:
        return np.concatenate(run_pass(_degrees, self.without_values()))

    def row_sums(self) -> Array:
        return np.concatenate(run_pass(_row_sums, self))

    def squared(self) -> "View":
        return self.mapped(_squared)

    def by_row(self, array: Array) -> RowState:
        return RowState.from_array(array, self.bounds)

    def of_row_weights(self, weights: Array) -> "View":
        """Return the pattern with each row's weight as the value of its entries."""
        return self.without_values().derive(_of_row_weights, self.by_row(weights))

    def derive(
        self,
        change: Callable[..., Block],
        *arguments: Any,
        filters: bool = False,
        on_columns: Callable[[Any], Any] | None = None,
    ) -> "View":
        """Return the view whose blocks are `change(block, *arguments)`, with arguments as in a pass.

        It must keep the entries as they are, unless it `filters`. `on_columns` spares it a transposed copy of its own.
        """
        pieces, owners = derived_pieces(self, change, arguments, filters)
        origin = None if filters else Origin(self, on_columns)
        return View(pieces, self.bounds, self.shape[1], self.stored_entries, owners, origin)

    def mapped(self, change: Callable[..., Block], *constants: Any) -> "View":
        """Like `derive`, for a change to each value that does not depend on where it is."""
        return self.derive(change, *constants, on_columns=functools.partial(_derive, change, constants))

    def without_values(self) -> "View":
        """Return the view for a pass that looks at `indptr` and `indices` alone."""
        shape = self.bounds, self.shape[1], self.stored_entries
        return View(pattern_pieces(self), *shape, self, Origin(self), has_values=False)

    def rescaled(
        self,
        *,
        row_shift: ArrayLike = 0.0,
        col_shift: ArrayLike = 0.0,
        row_scale: ArrayLike = 1.0,
        col_scale: ArrayLike = 1.0,
        dtype: DTypeLike = np.float32,
    ) -> "View":
        """Return (value − row shift − column shift) × row scale × column scale, rounded once to `dtype`."""
        rows, cols = np.empty((self.shape[0], 2)), np.empty((self.shape[1], 2))
        rows[:, 0], rows[:, 1], cols[:, 0], cols[:, 1] = row_shift, row_scale, col_shift, col_scale
        return self.derive(_rescaled, self.by_row(rows), cols, dtype)


def _derive(change: Callable[..., Block], constants: Sequence[Any], tiles: Any) -> Any:
    return tiles.derive(change, *constants)


def _degrees(block: Block) -> Array:
    return block.degrees


def _row_sums(block: Block) -> Array:
    return block.row_sums(block.data)


def _of_row_weights(block: Block, weights: Array) -> Block:
    return Block(block.indptr, block.indices, block.per_entry(weights.astype(np.float32)))


def _squared(block: Block) -> Block:
    return block.with_data(np.square(block.data, dtype=np.float64))


def _rescaled(block: Block, rows: Array, cols: Array, dtype: DTypeLike) -> Block:
    data = np.empty(len(block.data), dtype)
    rescale(*block.csr, rows, cols, data)
    return block.with_data(data)
