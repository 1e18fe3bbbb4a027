"""Top-k lists from a model, for one request or for all its rows."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.pieces import Held
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.batches import in_batches, lines_at_once
from sparsemc.serving.filters import Allowed, allowed_columns, offered_columns
from sparsemc.serving.kept import answered, per_model
from sparsemc.serving.list_tables import FEATURES, ListFormat, Lists, list_format
from sparsemc.serving.listing import Filter, Listing, Offer
from sparsemc.serving.predicting import row_positions
from sparsemc.serving.reasons import reasons
from sparsemc.serving.scorer import Columns, Rows, Scorer
from sparsemc.serving.sides import Sides, ordering, sides_of
from sparsemc.serving.visitors import VISITOR, given_columns, rows_after


@dataclass(frozen=True)
class Wanted:
    """A listing, as a visit needs it."""

    top: int
    allowed: Allowed
    offer: Offer = "unseen"
    reasons: int = 0

    @staticmethod
    def of(model: FittedModel, asked: Filter) -> "Wanted":
        allowed = allowed_columns(model, asked.allow, asked.deny, asked.where, asked.max_per)
        top = max(min(asked.top, len(offered_columns(model))), 1)
        return (
            Wanted(top, allowed, asked.offer, asked.explain)
            if isinstance(asked, Listing)
            else Wanted(top, allowed)
        )

    def lists(self, rows: Rows, columns: Columns) -> Lists:
        scorer = Scorer(rows, columns, self.offer, self.allowed)
        scores, cols = scorer.lists_of(rows, self.top)
        bases = rows.is_known.astype(np.int8)
        if rows.is_carried is not None:
            bases[rows.is_known & rows.is_carried] = FEATURES
        return Lists(scores, cols, bases, reasons(scorer, cols, self.reasons) if self.reasons else None)


@dataclass(frozen=True)
class Prepared:
    """All that a listing needs of a model, whatever the rows."""

    sides: Sides
    wanted: Wanted
    shown: ListFormat

    @staticmethod
    def of(model: FittedModel, listing: Listing) -> "Prepared":
        if listing.allow is None and listing.deny is None:
            return _prepared(model, listing)
        plain = _prepared(model, dataclasses.replace(listing, allow=None, deny=None))
        return dataclasses.replace(plain, wanted=Wanted.of(model, listing))

    def batches(self, model: FittedModel, rows: int) -> Iterable[slice]:
        if rows == 1:
            return [slice(0, 1)]
        lines = lines_at_once(model, self.shown.line_bytes)
        return in_batches(rows, self.wanted.top * (1 + self.wanted.reasons), lines)


@per_model
def _prepared(model: FittedModel, listing: Listing) -> Prepared:
    estimate = ordering(model, listing.by)
    limits = None if estimate.ranks else estimate.limits
    # Clipping each column to its own range could put a list out of order.
    shared = tuple(limits[0]) if limits is not None and np.all(limits == limits[0]) else None
    shown = dataclasses.replace(
        list_format(model, listing.show, shared), value_map=estimate.folding.value_map
    )
    return Prepared(sides_of(model, listing.by), Wanted.of(model, listing), shown)


def recommendations(model: FittedModel, rows: Any, listing: Listing, given: Any = None) -> Iterator[pa.Table]:
    """By default the rows are all, or else a visitor if columns are `given`. Those are the rows' latest entries."""
    prepared = Prepared.of(model, listing)
    sides, wanted = prepared.sides, prepared.wanted
    latest = None if given is None else given_columns(model, given)
    ids = (
        as_id_array(rows, "Row ids")
        if rows is not None
        else model.row_ids.to_arrow()
        if given is None
        else VISITOR
    )
    if ids.null_count:
        raise InputError("An id to recommend for is missing (None or NaN).")
    for part in prepared.batches(model, len(ids)):
        asked = ids if len(ids) == 1 else ids[part]
        positions = np.arange(part.start, part.stop) if rows is None else row_positions(model, asked)
        # An id may be a column, and yet no row.
        own = model.col_ids.positions(asked) if model.excludes_self and ids is not VISITOR else None
        if latest is None:
            lists = Lists.joined(*sides.on_rows(block_lists, positions, wanted, own))
        else:
            after = rows_after(model, listing.by, None if rows is None else positions, latest, own)
            lists = answered(wanted.lists, (Held(after), sides.columns.pieces[0]))
        yield prepared.shown.table("row", asked, lists)


def block_lists(
    block: Rows, columns: Columns, positions: Array, numbers: Array, wanted: Wanted, own_columns: Array | None
) -> Lists:
    rows = block.take(positions)
    return wanted.lists(
        rows if own_columns is None else dataclasses.replace(rows, own_columns=own_columns[numbers]), columns
    )
