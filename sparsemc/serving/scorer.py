"""The lists of one block of rows."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.build.history import seen_entries
from sparsemc.ingestion.build.lines import is_among
from sparsemc.kernels.capping import extend_within_caps
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.kernels.selection import Rules
from sparsemc.matrix.block import Block
from sparsemc.matrix.pieces import Loader
from sparsemc.matrix.state import Slices
from sparsemc.model.blend import Embedder, Spreader
from sparsemc.serving.filters import EVERYTHING, Allowed, Caps
from sparsemc.serving.listing import Offer
from sparsemc.serving.top_k import Query, best_of

# Rows are scored in runs of about this many entries, for what is worked out of each.
_RUN_ENTRIES = 1 << 17
_NO_GROUPS = Block.empty(0)


@dataclass(frozen=True)
class Rows:
    """The rows' side of the scores.

    Attributes:
        logit_left: With it, a score is multiplied by the chance that the column is liked.
        own_columns: The column that each row is, and so is not offered, or −1.
        is_carried: Whether a row is known by its features alone.
    """

    is_known: Array
    history: Block
    left: Array
    logit_left: Array | None = None
    own_columns: Array | None = None
    is_carried: Array | None = None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values() if part is not None)

    def take(self, rows: Array) -> "Rows":
        parts = (
            part.take(rows) if isinstance(part, Block) else None if part is None else part[rows]
            for part in vars(self).values()
        )
        return Rows(*parts)  # type: ignore[arg-type]

    @staticmethod
    def stacked(blocks: "list[Rows]") -> "Rows":
        parts = (
            Block.stacked(own)
            if isinstance(own[0], Block)
            else None
            if own[0] is None
            else np.concatenate(own)
            for own in zip(*(vars(block).values() for block in blocks), strict=True)
        )
        return Rows(*parts)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Columns:
    """The columns' side. A row that is not known gets its list from `popular`. The last three are for reasons."""

    index: Loader
    popular: Loader
    spreader: Spreader | None = None
    embedder: Embedder | None = None
    right: Slices | None = None
    personal_width: int = 0

    @property
    def nbytes(self) -> int:
        return self.spreader.nbytes if self.spreader else 0


@dataclass(frozen=True)
class Scorer:
    rows: Rows
    columns: Columns
    offer: Offer = "unseen"
    allowed: Allowed = EVERYTHING

    def lists(self, positions: Array, top: int) -> tuple[Array, Array]:
        """Return scores and columns, best first. Unused places have NO_COLUMN."""
        return self.lists_of(self.rows.take(positions), top)

    def lists_of(self, rows: Rows, top: int) -> tuple[Array, Array]:
        known = np.count_nonzero(rows.is_known)
        if known in (0, len(rows.left)) and (
            len(rows.history.indices) <= _RUN_ENTRIES or len(rows.left) == 1
        ):
            return self._capped(rows, top, self.allowed.caps) if self.allowed.caps else self._best(rows, top)
        scores, cols = np.empty((len(rows.left), top)), np.empty((len(rows.left), top), np.int32)
        is_first = rows.is_known if 0 < known < len(cols) else np.arange(len(cols)) < len(cols) // 2
        for part in (np.flatnonzero(is_first), np.flatnonzero(~is_first)):
            scores[part], cols[part] = self.lists_of(rows.take(part), top)
        return scores, cols

    def findable(self, held: Block, positions: Array) -> Block:
        """Return these rows' held-out entries that are of the kind on offer."""
        held = held.take(positions)
        if self.offer == "all":
            return held
        seen = seen_entries(self.rows.history.take(positions))
        return held.where(is_among(held, seen) == (self.offer == "seen"))

    def offers_repeats(self, history: Block) -> bool:
        return self.offer != "unseen" or "is_seen" in history.beside

    def _best(self, rows: Rows, top: int, also_barred: Array | None = None) -> tuple[Array, Array]:
        """The rows are all known, or none is. `also_barred` are cell keys."""
        history, spreader = rows.history, self.columns.spreader
        rules, closed = self._rules(rows, also_barred), self._candidates(history)
        if not rows.is_known[:1].any():
            return best_of(self.columns.popular, Query(rows.left, rules, None, None, closed), top)
        sparse = spreader.sparse(history, self.offers_repeats(history)) if spreader else None
        logits = None
        if rows.logit_left is not None:
            logits = np.ones((history.rows, rows.logit_left.shape[1] + 1), np.float32)
            logits[:, :-1] = rows.logit_left
        return best_of(self.columns.index, Query(rows.left, rules, sparse, logits, closed), top)

    def _rules(self, rows: Rows, also_barred: Array | None) -> Rules:
        barred = seen_entries(rows.history) if self.offer == "unseen" else Block.empty(rows.history.rows)
        if rows.own_columns is not None:
            having = np.flatnonzero(rows.own_columns >= 0)
            barred = barred.with_cells(having << 32 | rows.own_columns[having])
        if also_barred is not None:
            barred = barred.with_cells(also_barred)
        groups = self.allowed.caps.groups if self.allowed.caps else _NO_GROUPS
        return Rules(barred.indptr, barred.indices, self.allowed.marks, groups.indptr, groups.indices)

    def _candidates(self, history: Block) -> tuple[Array, Array] | None:
        if self.offer == "seen":
            again = seen_entries(history)
            again = again.where(again.data > 0)
            return np.column_stack([again.indptr[:-1], again.indptr[1:]]), again.indices
        if (few := self.allowed.few) is not None:
            return np.full((history.rows, 2), (0, len(few))), few
        return None

    def _capped(self, rows: Rows, top: int, caps: Caps) -> tuple[Array, Array]:
        """Go down each row's columns, and pass over those of a group that is full. A round adds one at least."""
        scores, cols = (
            np.full((len(rows.left), top), -np.inf),
            np.full((len(rows.left), top), NO_COLUMN, np.int32),
        )
        short, barred = np.arange(len(cols)), None
        while len(short):
            found = self._best(rows.take(short), 2 * top, barred)
            barred, goes_on = extend_within_caps(short, *found, *caps.groups.csr[:2], caps.most, scores, cols)
            barred = (np.cumsum(goes_on) - 1)[barred >> 32] << 32 | barred & 0xFFFFFFFF
            short = short[goes_on]
        return scores, cols
