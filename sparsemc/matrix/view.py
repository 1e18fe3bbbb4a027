"""Views: stored blocks, seen through filters on their entries and maps on their values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsemc.arrays import Array
from sparsemc.execution.cache import LOCAL_CACHE, Cache, Lease
from sparsemc.kernels.entries import add_squares, rescale
from sparsemc.matrix.block import Block, StoredBlock
from sparsemc.matrix.passes import Blockwise, Held, Piece, combined, run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.matrix.state import RowState

# A row costs a kernel about as much as this many entries.
_ROW_COST = 4


@dataclass(frozen=True)
class _Derived:
    recipe: Piece
    family: str
    index: int
    same_pattern: Piece | None

    def load(self, cache: Cache, evict: bool = True) -> Block:
        # What it is made from is kept only in spare room.
        block: Block = cache.fetch(
            self.family, self.index, lambda: self.recipe.load(cache, False), evict=evict
        )
        return block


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
        return piece.load_pattern(cache) if isinstance(piece, StoredBlock) else piece.load(cache, evict)


class View(Blockwise):
    """A sparse matrix as a pass sees it. Block k holds rows `bounds[k]` to `bounds[k + 1]`.

    `stored_entries` counts each block's entries before any filter.
    """

    def __init__(
        self, pieces: Sequence[Piece], bounds: Array, cols: int, stored_entries: Array, owners: object
    ) -> None:
        super().__init__(pieces, owners, stored_entries + _ROW_COST * np.diff(bounds))
        self.bounds, self.stored_entries = bounds, stored_entries
        self.shape = (int(bounds[-1]), cols)

    def blocks(self) -> Iterator[tuple[int, Block]]:
        """Yield each block with its first row, in this process."""
        return (
            (int(start), piece.load(LOCAL_CACHE))
            for start, piece in zip(self.bounds, self.pieces, strict=False)
        )

    def of_blocks(self, blocks: list[int]) -> "View":
        """Return the matrix of these blocks' rows alone."""
        bounds = np.cumsum([0, *np.diff(self.bounds)[blocks]])
        return View(self.only(blocks).pieces, bounds, self.shape[1], self.stored_entries[blocks], self)

    def extended(self, bounds: Array) -> "View":
        """Return this view with empty rows in the further blocks of `bounds`."""
        empty = [Held(Block.empty(rows)) for rows in np.diff(bounds[len(self.pieces) :])]
        return View(
            [*self.pieces, *empty], bounds, self.shape[1], np.pad(self.stored_entries, (0, len(empty))), self
        )

    def emptied(self) -> "View":
        """Return a view of the same shape and blocks, without entries."""
        return View([], self.bounds[:1], self.shape[1], self.stored_entries[:0], None).extended(self.bounds)

    def column_squares(self) -> Array:
        """Return the sum of each column's squared values."""
        squares = Total(self.shape[1])
        run_pass(_add_squares, self, squares)
        return squares.value

    def by_row(self, array: Array) -> RowState:
        return RowState.from_array(array, self.bounds)

    def derive(self, change: Callable[..., Block], *arguments: Any, filters: bool = False) -> "View":
        """Return the view whose blocks are `change(block, *arguments)`, with arguments as in a pass.

        It must keep the entries as they are, unless it `filters`.
        """
        recipes, lease = combined(change, self, *arguments), Lease()
        pieces = [
            _Derived(recipe, lease.family, k, None if filters else self.pieces[k])
            for k, recipe in enumerate(recipes.pieces)
        ]
        return View(pieces, self.bounds, self.shape[1], self.stored_entries, (recipes, lease))

    def pattern(self) -> "View":
        """Return 1_Ω."""
        return self.without_values().derive(_ones)

    def without_values(self) -> "View":
        """Return the view for a pass that looks at `indptr` and `indices` alone."""
        return View(
            [_Pattern(piece) for piece in self.pieces], self.bounds, self.shape[1], self.stored_entries, self
        )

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


def _add_squares(block: Block, squares: Array) -> None:
    add_squares(block.indices, block.data, squares)


def _ones(block: Block) -> Block:
    return block.with_data(np.ones(len(block.indices), np.float32))


def _rescaled(block: Block, rows: Array, cols: Array, dtype: DTypeLike) -> Block:
    data = np.empty(len(block.data), dtype)
    rescale(*block.csr, rows, cols, data)
    return block.with_data(data)
