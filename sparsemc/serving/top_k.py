"""Columns laid out for top-k selection, and the lists of one block of rows."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.lanes import LANES
from sparsemc.kernels.panels import padded
from sparsemc.kernels.selection import NO_COLUMN, select_top
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, Shared, each, run_pass
from sparsemc.matrix.pieces import Applied, Held, Home, Later, Loader, Piece, room_for
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.tiles import parts_for, stripes_of

_NO_LOGITS = np.empty((0, 0), np.float32)
# Laying columns out takes this many bytes for each of their numbers.
_LAYOUT_BYTES = 32


@dataclass(frozen=True)
class TopKIndex:
    """A stripe of the columns. A score is shift + unit × (what the kernel finds), so float32 can hold any scale."""

    panels: Array
    offsets: Array
    positions: Array
    bounds: Array
    logits: Array
    rank: int
    unit: float
    shift: float

    @staticmethod
    def of(
        right: Array, offset: Array, offered: Array, first: int = 0, logits: Array | None = None
    ) -> "TopKIndex":
        """Lay out the columns that `offered` marks, which are numbered from `first`.

        Scores that `logits` will multiply are not shifted.
        """
        offered = np.flatnonzero(offered)
        right, offset, count, rank = right[offered], offset[offered], len(offered), right.shape[1]
        shift = 0.0 if logits is not None or not count else float(np.median(offset))
        largest = right.max(initial=0), -right.min(initial=0), np.abs(offset - shift).max(initial=0)
        unit = float(max(largest)) or 1.0
        right, offset = (right / unit).astype(np.float32), ((offset - shift) / unit).astype(np.float32)
        norms = np.sqrt(np.einsum("ij,ij->i", right, right))
        order, spare = np.argsort(-(norms + offset), kind="stable"), (0, padded(count) - count)
        panels = np.pad(right[order], (spare, (0, 0))).reshape(padded(count) // LANES, LANES, rank)
        offsets = np.pad(offset[order], spare, constant_values=-np.inf).reshape(-1, LANES)
        # The margin covers the rounding of a score.
        highest = np.column_stack([norms[order], offset[order] + 1e-5 * np.abs(offset[order])])
        return TopKIndex(
            np.ascontiguousarray(panels.transpose(0, 2, 1)).reshape(len(offsets), LANES * rank),
            offsets,
            np.pad((first + offered[order]).astype(np.int32), spare, constant_values=NO_COLUMN),
            np.maximum.accumulate(highest[::-1])[::-1][::LANES].astype(np.float64),
            _NO_LOGITS if logits is None else logits[offered[order]],
            rank,
            unit,
            shift,
        )

    def best(
        self, left: Array, skip: Block | None, rows: Array, top: int, logits: Array = _NO_LOGITS
    ) -> tuple[Array, Array]:
        """Return scores and columns for each row of `left`, skipping the entries of `rows` of a block."""
        scores, cols = np.empty((len(rows), top), np.float32), np.empty((len(rows), top), np.int32)
        spans = (
            np.column_stack([skip.indptr[rows], skip.indptr[rows + 1]])
            if skip
            else np.zeros((len(rows), 2), int)
        )
        layout = self.panels, self.offsets, self.positions, self.bounds
        left = np.ascontiguousarray(left[:, : self.rank], np.float32)
        indices = (skip or Block.empty(0)).indices
        select_top(left, spans, indices, *layout, logits, self.logits, scores, cols)
        return self.shift + self.unit * scores.astype(np.float64), cols


def laid_out(
    right: ColumnState | None, offset: Array, offered: Array, logits: ColumnState | None = None
) -> Blockwise:
    """Give every visit the `TopKIndex` of each stripe of the columns, to load in turn. They are spilled like state.

    `offered` are positions. Without `right`, a score is its offset.
    """
    right = ColumnState.blank(len(offset), 0) if right is None else right
    numbers = len(right) * (right.shape[1] + 2 + (0 if logits is None else logits.shape[1]))
    stripes = stripes_of(np.diff(right.bounds), parts_for(_LAYOUT_BYTES * numbers))
    bounds, marks = right.bounds[[0, *(stripe.stop for stripe in stripes)]], np.zeros(len(right), bool)
    marks[offered] = True
    home, owners = room_for(4 * numbers)
    # Shared, so that one stripe at a time is in memory.
    factors = Shared(right.recut(bounds).pieces, right)
    vectors = (
        RowState.from_array(offset, bounds),
        RowState.from_array(marks, bounds),
        each(bounds[:-1].tolist()),
    )
    pieces = run_pass(_lay_out, factors, *vectors, None if logits is None else logits.recut(bounds), home)
    return Blockwise([Later(pieces)], owners)


def _lay_out(
    right: Array,
    offset: Array,
    offered: Array,
    first: int,
    logits: Array | None,
    home: Home | None,
) -> Piece:
    index = TopKIndex.of(right, offset, offered, first, logits)
    if home is None:
        return Held(index)
    parts = {f"{first}-{field.name}": getattr(index, field.name) for field in dataclasses.fields(index)}
    return Applied(
        TopKIndex,
        [
            home.write(name, part) if isinstance(part, np.ndarray) else Held(part)
            for name, part in parts.items()
        ],
    )


def best_of(
    indexes: Loader, left: Array, skip: Block | None, rows: Array, top: int, logits: Array = _NO_LOGITS
) -> tuple[Array, Array]:
    """Return `TopKIndex.best` over all the stripes. A tie goes to the earlier column, as within one."""
    scores, cols = indexes[0].best(left, skip, rows, top, logits)
    for k in range(1, len(indexes.pieces)):
        both = zip((scores, cols), indexes[k].best(left, skip, rows, top, logits), strict=True)
        scores, cols = map(np.hstack, both)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        scores, cols = np.take_along_axis(scores, order, 1), np.take_along_axis(cols, order, 1)
    return scores, cols


@dataclass(frozen=True)
class Scorer:
    """Makes the lists of one block's rows. A row without entries gets them from `popular`.

    With `logit_left`, a score is multiplied by the chance that the column is liked.
    """

    row_degrees: Array
    seen: Block | None
    left: Array
    index: Loader
    popular: Loader
    logit_left: Array | None = None

    def lists(self, rows: Array, top: int) -> tuple[Array, Array]:
        known, logits = rows[self.row_degrees[rows] > 0], _NO_LOGITS
        if self.logit_left is not None:
            logits = np.column_stack([self.logit_left[known], np.ones(len(known))]).astype(np.float32)
        lists = best_of(self.index, self.left[known], self.seen, known, top, logits)
        if len(known) == len(rows):
            return lists
        scores, cols = (
            np.repeat(part, len(rows), axis=0)
            for part in best_of(self.popular, np.zeros((1, 0)), None, rows[:1], top)
        )
        scores[self.row_degrees[rows] > 0], cols[self.row_degrees[rows] > 0] = lists
        return scores, cols
