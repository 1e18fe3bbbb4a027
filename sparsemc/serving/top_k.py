"""Columns laid out for top-k selection."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.heaps import NO_COLUMN, sort_heaps
from sparsemc.kernels.lanes import LANES
from sparsemc.kernels.panels import padded, zero_panels
from sparsemc.kernels.selection import Rules, select_linked, select_top
from sparsemc.kernels.spreading import Sparse, tally_for
from sparsemc.matrix.passes import Blockwise, Shared, each, run_pass
from sparsemc.matrix.pieces import Applied, Held, Home, Later, Loader, Piece, room_for
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.tiles import parts_for, stripes_of

_NO_LOGITS, _NO_SPANS = np.empty((0, 0), np.float32), np.empty((0, 2), np.int64)
_NO_COLUMNS, _NO_KEYS = np.empty(0, np.uint32), np.empty(0, np.int64)
_NO_SPARSE = Sparse(
    _NO_KEYS, _NO_COLUMNS, _NO_LOGITS, _NO_LOGITS.ravel(), _NO_KEYS, _NO_LOGITS.view(np.int32), _NO_LOGITS
)
# Laying columns out takes this many bytes for each of their numbers.
_LAYOUT_BYTES = 32


@dataclass(frozen=True)
class Query:
    """Some rows' factors, and the rules for what they may be offered.

    Attributes:
        sparse: Gives what is added to their scores.
        logits: The row side of the chance that a column is liked, by which a positive score is multiplied.
        closed: Spans and candidates. Row k is offered only `candidates[spans[k, 0]:spans[k, 1]]`.
    """

    left: Array
    rules: Rules
    sparse: Sparse | None = None
    logits: Array | None = None
    closed: tuple[Array, Array] | None = None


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
    ) -> "TopKIndex":
        """Lay out the columns that `offered` marks, which are numbered from `first`.

        Scores that `logits` will multiply are not shifted.
        """
        reach, places = (
            np.full((len(offered) + 1, 2), [0, -np.inf], np.float32),
            np.zeros(len(offered), np.int32),
        )
        offered = np.flatnonzero(offered)
        offset, count, rank = offset[offered], len(offered), right.shape[1]
        shift = (
            0.0 if logits is not None or not count else float(np.partition(offset, count // 2)[count // 2])
        )
        largest = max(right.max(initial=0), -right.min(initial=0), np.abs(offset - shift).max(initial=0))
        # A power of two rounds nothing, so ties stay ties.
        unit, scaled = 2.0 ** math.frexp(largest)[1], np.empty(right.shape, np.float32)
        np.divide(right, unit, out=scaled, dtype=np.float64)
        norms = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))[offered]
        offset = ((offset - shift) / unit).astype(np.float32)
        order, spare = np.argsort(-(norms + offset), kind="stable"), (0, padded(count) - count)
        vectors = zero_panels(padded(count), rank, np.float32)
        vectors[:count, :rank] = scaled.take(offered[order], axis=0)
        panels = vectors.reshape(padded(count) // LANES, LANES, padded(rank))[..., :rank]
        offsets = np.pad(offset[order], spare, constant_values=-np.inf).reshape(-1, LANES)
        # The margin covers the rounding of a score.
        highest = np.column_stack([norms[order], offset[order] + 1e-5 * np.abs(offset[order])])
        reach[offered], places[offered[order]] = np.column_stack([norms, offset]), np.arange(count)
        return TopKIndex(
            np.ascontiguousarray(panels.transpose(0, 2, 1)).reshape(len(offsets), LANES * rank),
            offsets,
            np.pad((first + offered[order]).astype(np.int32), spare, constant_values=NO_COLUMN),
            np.maximum.accumulate(highest[::-1])[::-1][::LANES].astype(np.float64),
            _NO_LOGITS if logits is None else logits.take(offered[order], axis=0),
            rank,
            unit,
            shift,
            first,
            reach,
            places,
            vectors,
        )

    def best(self, query: Query, top: int) -> tuple[Array, Array]:
        """Return each row's scores and columns, best first. Unused places get NO_COLUMN."""
        shape, settled = (len(query.left), top), _NO_KEYS
        heaps = np.full(shape, -np.inf, np.float32), np.full(shape, NO_COLUMN, np.int32)
        left = np.zeros((len(query.left), self.vectors.shape[1]), np.float32)
        left[:, : self.rank] = query.left[:, : self.rank]
        logits = _NO_LOGITS if query.logits is None else query.logits, self.logits
        if query.sparse or query.closed:
            sparse, (spans, candidates) = query.sparse or _NO_SPARSE, query.closed or (_NO_SPANS, _NO_COLUMNS)
            cols = max(len(sparse.cols), self.first + len(self.places), int(candidates.max(initial=0)))
            asked = left, query.rules, sparse, tally_for(cols), self.unit, spans, candidates
            settled = select_linked(
                *asked, self.first, self.reach, self.places, self.vectors, *logits, *heaps
            )
            settled.sort()
        if not query.closed:
            panels = self.panels, self.offsets, self.positions, self.bounds
            select_top(left, query.rules, settled, *panels, *logits, *heaps)
        sort_heaps(*heaps)
        return self.shift + self.unit * heaps[0].astype(np.float64), heaps[1]


def laid_out(
    right: ColumnState | None,
    offset: Array,
    offered: Array,
    logits: ColumnState | None = None,
) -> Blockwise:
    """Give every visit the `TopKIndex` of each stripe of the columns, to load in turn. They are spilled like state.

    `offered` are positions. Without `right`, a score is its offset.
    """
    right = ColumnState.blank(len(offset), 0) if right is None else right
    numbers = len(right) * (right.shape[1] + 2 + (0 if logits is None else logits.shape[1]))
    stripes = stripes_of(np.diff(right.bounds), parts_for(_LAYOUT_BYTES * numbers))
    bounds, marks = right.bounds[[0, *(stripe.stop for stripe in stripes)]], np.zeros(len(right), bool)
    marks[offered] = True
    home, owners = room_for(8 * numbers)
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


def best_of(indexes: Loader, query: Query, top: int) -> tuple[Array, Array]:
    """Return `TopKIndex.best` over all the stripes. A tie goes to the earlier column, as within one."""
    scores, cols = indexes[0].best(query, top)
    for k in range(1, len(indexes.pieces)):
        scores, cols = map(np.hstack, zip((scores, cols), indexes[k].best(query, top), strict=True))
        order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        scores, cols = np.take_along_axis(scores, order, 1), np.take_along_axis(cols, order, 1)
    return scores, cols
