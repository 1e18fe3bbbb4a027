"""Columns laid out for top-k selection, and the lists of one block of rows."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.lanes import LANES
from sparsemc.kernels.panels import padded
from sparsemc.kernels.selection import NO_COLUMN, select_top
from sparsemc.matrix.block import Block

_NO_LOGITS = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class TopKIndex:
    """A score is shift + unit × (what the kernel finds), so that float32 can hold any scale."""

    panels: Array
    offsets: Array
    positions: Array
    bounds: Array
    rank: int
    unit: float
    shift: float

    @staticmethod
    def of(right: Array, offset: Array, offered: Array, *, keep_zero: bool = False) -> "TopKIndex":
        """Lay out the columns numbered in `offered`. With `keep_zero`, scores are not shifted."""
        right, offset, count = right[offered], offset[offered], len(offered)
        shift = 0.0 if keep_zero or not count else float(np.median(offset))
        unit = float(max(np.abs(right).max(initial=0), np.abs(offset - shift).max(initial=0))) or 1.0
        right, offset = (right / unit).astype(np.float32), ((offset - shift) / unit).astype(np.float32)
        norms = np.linalg.norm(right, axis=1)
        order, spare = np.argsort(-(norms + offset), kind="stable"), (0, padded(count) - count)
        panels = np.pad(right[order], (spare, (0, 0))).reshape(padded(count) // LANES, LANES, right.shape[1])
        offsets = np.pad(offset[order], spare, constant_values=-np.inf).reshape(-1, LANES)
        # The margin covers the rounding of a score.
        highest = np.column_stack([norms[order], offset[order] + 1e-5 * np.abs(offset[order])])
        return TopKIndex(
            np.ascontiguousarray(panels.transpose(0, 2, 1)).reshape(len(offsets), LANES * right.shape[1]),
            offsets,
            np.pad(offered[order].astype(np.int32), spare, constant_values=NO_COLUMN),
            np.maximum.accumulate(highest[::-1])[::-1][::LANES].astype(np.float64),
            right.shape[1],
            unit,
            shift,
        )

    def best(
        self,
        left: Array,
        skip: Block | None,
        rows: Array,
        top: int,
        logits: tuple[Array, Array] | None = None,
    ) -> tuple[Array, Array]:
        """Return scores and columns for each row of `left`, skipping the entries of `rows` of a block."""
        scores, cols = np.empty((len(rows), top), np.float32), np.empty((len(rows), top), np.int32)
        spans = (
            np.column_stack([skip.indptr[rows], skip.indptr[rows + 1]])
            if skip
            else np.zeros((len(rows), 2), int)
        )
        layout = self.panels, self.offsets, self.positions, self.bounds
        logit_left, logit_right = logits or (_NO_LOGITS, _NO_LOGITS)
        left = np.ascontiguousarray(left[:, : self.rank], np.float32)
        indices = (skip or Block.empty(0)).indices
        select_top(left, spans, indices, *layout, logit_left, logit_right, scores, cols)
        return self.shift + self.unit * scores.astype(np.float64), cols


@dataclass(frozen=True)
class Scorer:
    """Makes the lists of one block's rows. A row without entries gets them from `popular`.

    With `logit_left` and `logit_right`, a score is multiplied by the chance that the column is liked.
    """

    row_degrees: Array
    seen: Block | None
    left: Array
    index: TopKIndex
    popular: TopKIndex
    logit_left: Array | None = None
    logit_right: Array | None = None

    def lists(self, rows: Array, top: int) -> tuple[Array, Array]:
        known, logits = rows[self.row_degrees[rows] > 0], None
        if self.logit_left is not None and self.logit_right is not None:
            logits = (
                np.column_stack([self.logit_left[known], np.ones(len(known))]).astype(np.float32),
                self.logit_right,
            )
        lists = self.index.best(self.left[known], self.seen, known, top, logits)
        if len(known) == len(rows):
            return lists
        scores, cols = (
            np.repeat(part, len(rows), axis=0)
            for part in self.popular.best(np.zeros((1, 0)), None, rows[:1], top)
        )
        scores[self.row_degrees[rows] > 0], cols[self.row_degrees[rows] > 0] = lists
        return scores, cols
