"""Columns laid out for top-k selection."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.heaps import NO_COLUMN, sort_heaps
from sparsemc.kernels.lanes import LANES
from sparsemc.kernels.panels import as_panels, padded
from sparsemc.kernels.selection import select_linked, select_top
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, Shared, each, run_pass
from sparsemc.matrix.pieces import Applied, Held, Home, Later, Loader, Piece, room_for
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.tiles import parts_for, stripes_of

_NO_LOGITS = np.empty((0, 0), np.float32)
# Laying columns out takes this many bytes for each of their numbers.
_LAYOUT_BYTES = 32


@dataclass(frozen=True)
class Query:
    """Some rows' factors, and the columns that each skips.

    Attributes:
        sparse: Is added to their scores. If the query `is_closed`, only these cells are offered.
        logits: The row side of the chance that a column is liked, by which a positive score is multiplied.
    """

    left: Array
    skipped: Block
    sparse: Block | None = None
    logits: Array | None = None
    is_closed: bool = False


@dataclass(frozen=True)
class TopKIndex:
    """A stripe of the columns, as `kernels/selection.py` needs it.

    A score is shift + unit × (what the kernels find), so float32 can hold any scale.
    """

    panels: Array
    offsets: Array
    positions: Array
    bounds: Array
    logits: Array
    rank: int
    unit: float
    shift: float
    first: int
    reach: Array
    places: Array
    vectors: Array

    @staticmethod
    def of(
        right: Array,
        offset: Array,
        offered: Array,
        first: int = 0,
        logits: Array | None = None,
        for_sparse: bool = False,
    ) -> "TopKIndex":
        """Lay out the columns that `offered` marks, which are numbered from `first`.

        Scores that `logits` will multiply are not shifted. A sparse part needs a second copy of the factors.
        """
        reach, places = np.full((len(offered), 2), [0, -np.inf], np.float32), np.zeros(len(offered), np.int32)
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
        reach[offered], places[offered[order]] = np.column_stack([norms, offset]), np.arange(count)
        return TopKIndex(
            np.ascontiguousarray(panels.transpose(0, 2, 1)).reshape(len(offsets), LANES * rank),
            offsets,
            np.pad((first + offered[order]).astype(np.int32), spare, constant_values=NO_COLUMN),
            np.maximum.accumulate(highest[::-1])[::-1][::LANES].astype(np.float64),
            _NO_LOGITS if logits is None else logits[offered[order]],
            rank,
            unit,
            shift,
            first,
            reach,
            places,
            as_panels(right[order if for_sparse else []], np.float32),
        )

    def best(self, query: Query, top: int) -> tuple[Array, Array]:
        """Return each row's scores and columns, best first. Unused places get NO_COLUMN."""
        shape, skipped = (len(query.left), top), query.skipped
        heaps = np.full(shape, -np.inf, np.float32), np.full(shape, NO_COLUMN, np.int32)
        left = np.ascontiguousarray(query.left[:, : self.rank], np.float32)
        logits = _NO_LOGITS if query.logits is None else query.logits, self.logits
        if (sparse := query.sparse) is not None:
            is_settled = np.zeros(len(sparse.indices), bool)
            select_linked(
                as_panels(left, np.float32),
                *(skipped.indptr, skipped.indices),
                *(sparse.indptr, sparse.indices, sparse.data / np.float32(self.unit)),
                self.first,
                *(self.reach, self.places, self.vectors),
                *logits,
                *heaps,
                is_settled,
            )
            settled = np.flatnonzero(is_settled)
            rows = np.searchsorted(sparse.indptr, settled, "right") - 1
            skipped = skipped.with_cells(rows << 32 | sparse.indices[settled])
        if not query.is_closed:
            layout = self.panels, self.offsets, self.positions, self.bounds
            select_top(left, skipped.indptr, skipped.indices, *layout, *logits, *heaps)
        sort_heaps(*heaps)
        return self.shift + self.unit * heaps[0].astype(np.float64), heaps[1]


def laid_out(
    right: ColumnState | None,
    offset: Array,
    offered: Array,
    logits: ColumnState | None = None,
    for_sparse: bool = False,
) -> Blockwise:
    """Give every visit the `TopKIndex` of each stripe of the columns, to load in turn. They are spilled like state.

    `offered` are positions. Without `right`, a score is its offset.
    """
    right = ColumnState.blank(len(offset), 0) if right is None else right
    numbers = len(right) * (right.shape[1] + 2 + (0 if logits is None else logits.shape[1]))
    stripes = stripes_of(np.diff(right.bounds), parts_for(_LAYOUT_BYTES * numbers))
    bounds, marks = right.bounds[[0, *(stripe.stop for stripe in stripes)]], np.zeros(len(right), bool)
    marks[offered] = True
    home, owners = room_for(4 * (1 + for_sparse) * numbers)
    # Shared, so that one stripe at a time is in memory.
    factors = Shared(right.recut(bounds).pieces, right)
    vectors = (
        RowState.from_array(offset, bounds),
        RowState.from_array(marks, bounds),
        each(bounds[:-1].tolist()),
    )
    pieces = run_pass(
        _lay_out, factors, *vectors, None if logits is None else logits.recut(bounds), for_sparse, home
    )
    return Blockwise([Later(pieces)], owners)


def _lay_out(
    right: Array,
    offset: Array,
    offered: Array,
    first: int,
    logits: Array | None,
    for_sparse: bool,
    home: Home | None,
) -> Piece:
    index = TopKIndex.of(right, offset, offered, first, logits, for_sparse)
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


def best_of(indexes: Loader, query: Query, top: int) -> tuple[Array, Array]:
    """Return `TopKIndex.best` over all the stripes. A tie goes to the earlier column, as within one."""
    scores, cols = indexes[0].best(query, top)
    for k in range(1, len(indexes.pieces)):
        scores, cols = map(np.hstack, zip((scores, cols), indexes[k].best(query, top), strict=True))
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        scores, cols = np.take_along_axis(scores, order, 1), np.take_along_axis(cols, order, 1)
    return scores, cols
