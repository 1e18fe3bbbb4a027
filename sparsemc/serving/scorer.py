"""The lists of one block of rows."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.build.history import seen_entries
from sparsemc.ingestion.build.lines import is_among
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.block import Block
from sparsemc.matrix.pieces import Loader
from sparsemc.model.blend import Spreader
from sparsemc.model.factored import Cells
from sparsemc.serving.top_k import Query, best_of

# Which of the columns a row is offered. Of those that it has seen, "seen" is the ones that it liked.
Offer: TypeAlias = Literal["unseen", "all", "seen"]


@dataclass(frozen=True)
class Scorer:
    """A row that the model knows nothing of gets its list from `popular`.

    Attributes:
        logit_left: With it, a score is multiplied by the chance that the column is liked.
        own_columns: The column that each row is, and so is not offered, or −1.
        needs_factors: A row whose factors are 0 has liked nothing, and all its scores would tie.
    """

    row_degrees: Array
    history: Block
    left: Array
    index: Loader
    popular: Loader
    offer: Offer = "unseen"
    spreader: Spreader | None = None
    logit_left: Array | None = None
    own_columns: Array | None = None
    needs_factors: bool = False

    def knows(self, rows: Array) -> Array:
        is_known = self.row_degrees[rows] > 0
        return np.asarray(is_known & self.left[rows].any(axis=1) if self.needs_factors else is_known)

    def lists(self, rows: Array, top: int, own_columns: Array | None = None) -> tuple[Array, Array]:
        """Return scores and columns, best first. Unused places have NO_COLUMN."""
        scores, cols = np.full((len(rows), top), -np.inf), np.full((len(rows), top), NO_COLUMN, np.int32)
        if own_columns is None:
            own_columns = np.full(len(rows), -1) if self.own_columns is None else self.own_columns[rows]
        is_known = self.knows(rows)
        known, unknown = np.flatnonzero(is_known), np.flatnonzero(~is_known)
        spreader = self.spreader
        if spreader and self.offer == "unseen" and "is_seen" not in self.history.beside:
            spreader = dataclasses.replace(spreader, repeats=None)
        spreader = None if spreader and spreader.adds_nothing else spreader
        for batch in spreader.batches(self.history.degrees[rows[known]]) if spreader else [slice(None)]:
            at = known[batch]
            scores[at], cols[at] = best_of(self.index, self._query(rows[at], own_columns[at], spreader), top)
        if len(unknown) and self.offer != "seen":
            skipped = self._skipped(self.history.take(rows[unknown]), own_columns[unknown])
            scores[unknown], cols[unknown] = best_of(
                self.popular, Query(np.zeros((len(unknown), 0)), skipped), top
            )
        return scores, cols

    def _query(self, rows: Array, own_columns: Array, spreader: Spreader | None) -> Query:
        history, logits = self.history.take(rows), None
        if self.logit_left is not None:
            logits = np.column_stack([self.logit_left[rows], np.ones(len(rows))]).astype(np.float32)
        skipped = self._skipped(history, own_columns)
        if self.offer != "seen":
            return Query(self.left[rows], skipped, spreader.reached(history) if spreader else None, logits)
        again = seen_entries(history)
        again = again.where(again.data > 0)
        sparse = (
            spreader.at(history, Cells.of(again)) if spreader else np.zeros(len(again.indices), np.float32)
        )
        return Query(self.left[rows], skipped, again.with_data(sparse), logits, is_closed=True)

    def _skipped(self, history: Block, own_columns: Array) -> Block:
        skipped = seen_entries(history) if self.offer == "unseen" else Block.empty(history.rows)
        rows = np.flatnonzero(own_columns >= 0)
        return skipped.with_cells(rows << 32 | own_columns[rows])

    def findable(self, held: Block, rows: Array) -> Block:
        """Return these rows' held-out entries that are of the kind on offer."""
        held = held.take(rows)
        if self.offer == "all":
            return held
        return held.where(is_among(held, seen_entries(self.history.take(rows))) == (self.offer == "seen"))
