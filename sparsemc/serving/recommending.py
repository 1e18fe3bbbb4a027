"""Top-k lists from a model: columns for rows, and columns like a column."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.passes import Blockwise, combined, each, run_pass
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.view import View
from sparsemc.model.fitted import FittedModel
from sparsemc.options import Options, option
from sparsemc.serving.batches import by_block, in_batches, lines_at_once
from sparsemc.serving.predicting import row_positions
from sparsemc.serving.scorer import Offer, Scorer
from sparsemc.serving.top_k import Query, best_of, laid_out

log = logging.getLogger(__name__)

Order: TypeAlias = Literal["rank", "value"]
# Φ(z) is within 0.01 of the logistic function of this times z.
_PROBIT = 1.702
USUAL_TOP = 10


@dataclass(frozen=True, kw_only=True)
class Filter(Options):
    top: int = option(USUAL_TOP, "The length of each list.", least=1)
    allow: Any = option(
        None, "A file of column ids, one a line, or in Python the ids. Only these are offered."
    )
    deny: Any = option(None, "Likewise, column ids that are never offered.")


@dataclass(frozen=True, kw_only=True)
class Listing(Filter):
    by: Order | None = option(None, "Order by predicted value, where the model would go by rank.")
    include_seen: bool = option(False, "Offer a row the columns that it has too.")
    only_seen: bool = option(False, "Offer a row only those: what it will take again.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.include_seen and self.only_seen:
            raise InputError("Give --include-seen or --only-seen, not both.")

    @property
    def offer(self) -> Offer:
        return "seen" if self.only_seen else "all" if self.include_seen else "unseen"


def offered_columns(model: FittedModel, allow: Any = None, deny: Any = None) -> Array:
    """Return the positions of the columns that have entries, and are allowed and not denied."""
    offered = model.col_degrees > 0
    if model.denied is not None and len(model.denied):
        offered &= ~np.isin(model.col_ids.keys, model.denied)
    for name, ids in (("allow", allow), ("deny", deny)):
        if ids is not None:
            positions = positions_in_any_spelling(
                as_id_array(ids, f"The ids to {name}"), model.col_ids.positions
            )
            listed = np.zeros(len(offered), bool)
            listed[positions[positions >= 0]] = True
            offered &= listed if name == "allow" else ~listed
            if unknown := np.count_nonzero(positions < 0):
                log.warning(
                    "%s of the %s ids to %s are not columns of the model.",
                    f"{unknown:,}",
                    f"{len(positions):,}",
                    name,
                )
    return np.flatnonzero(offered)


def scorers(
    model: FittedModel, bounds: Array, offered: Array, by: Order | None = None, offer: Offer = "unseen"
) -> Blockwise:
    """Return a `Scorer` for each block, in rows that may run past the model's own."""
    if by and (by == "rank") != model.estimate.ranks and not model.ranking:
        raise InputError(f"This {model.method} model cannot order columns `--by {by}`.")
    ranking = model.ranking or model.estimate
    scores = (model.estimate if by == "value" else ranking).values
    # A folded model has fewer rows than its columns' degrees count.
    rows = max(model.shape[0], model.col_degrees.max())
    popularity = ranking.values.cold_start if ranking.ranks else model.col_degrees / rows
    logit_left = logit_right = None
    if model.ranking and by != "value":
        logit_left, logit_right = model.estimate.values.left.extended(bounds), logits_of_liking(model)
    blend, own_columns = (None if by == "value" else ranking.blend), None
    if model.excludes_self:
        own_columns = RowState.from_array(
            np.pad(model.own_columns, (0, bounds[-1] - model.shape[0]), constant_values=-1), bounds
        )
    spreader = blend and blend.spreader()
    return combined(
        Scorer,
        model.row_degrees.extended(bounds),
        model.seen.extended(bounds),
        scores.left.extended(bounds),
        laid_out(
            scores.right, scores.offset, offered, logit_right, for_sparse=bool(blend) or offer == "seen"
        ),
        laid_out(None, popularity, offered),
        offer,
        spreader,
        logit_left,
        own_columns,
        by != "value" and ranking.ranks and bool(blend or ranking.rank),
    )


def popularities(degrees: Array, recent_degrees: Array | None) -> dict[str, Array]:
    """Return what each baseline orders the columns by."""
    if recent_degrees is None:
        return {"popularity": degrees}
    return {"popularity": degrees, "recent popularity": recent_degrees + degrees / (degrees.max() + 1)}


def popularity_scorers(history: View, counts: Array, offered: Array, offer: Offer = "unseen") -> Blockwise:
    """Return `Scorer`s that offer each row the columns with the highest counts."""
    popular, blank = laid_out(None, counts, offered), RowState.zeros(history.bounds, 1)
    return combined(
        Scorer, history.by_row(np.ones(history.shape[0], bool)), history, blank, popular, popular, offer
    )


def logits_of_liking(model: FittedModel) -> ColumnState:
    """Return the factors of the logit that a new value would be above the mean of all, or that a sign would be +1."""
    values, usual, link = model.estimate.values, model.baseline, model.estimate.link
    if link:
        bar, spread = 0.0, link.noise * (_PROBIT if link.name == "logit" else 1)
    else:
        bar, spread = (
            usual.values.cold_start[-1],
            np.sqrt(usual.variance.cold_start[-1]) if usual.variance else 1.0,
        )
    above = ColumnState.of(values.offset - bar)
    return values.right.viewed(
        _logits, values.right.shape[1] + 1, above, max(spread, 1e-150), dtype=np.float32
    )


def _logits(right: Array, above: Array, spread: float) -> Array:
    return np.asarray(np.column_stack([right, above]) * (_PROBIT / spread)).clip(-1e6, 1e6)


@dataclass(frozen=True)
class ListFormat:
    """How lists become a table. `limits` clips scores that are predicted values."""

    top: int
    col_ids: pa.Array
    limits: tuple[float, float] | None

    def table(self, rows: pa.Array, scores: Array, cols: Array, known: Array) -> pa.Table:
        if self.limits:
            scores[known] = np.clip(scores[known], *self.limits)
        owner, table = _listed(self.col_ids, "row", rows, scores, cols)
        return table.append_column(
            "basis", pa.array(["popularity", "model"]).take(known[owner].astype(np.int8))
        )


def list_maker(model: FittedModel, bounds: Array, listing: Listing) -> tuple[Blockwise, ListFormat]:
    offered, limits = offered_columns(model, listing.allow, listing.deny), model.estimate.limits
    by_value = listing.by == "value" or not (model.ranking or model.estimate.ranks)
    # Clipping each column to its own range could put a list out of order.
    shared = tuple(limits[0]) if by_value and limits is not None and np.all(limits == limits[0]) else None
    list_format = ListFormat(_usable_top(listing.top, offered), model.col_ids.to_arrow(), shared)
    return scorers(model, bounds, offered, listing.by, listing.offer), list_format


def recommendations(model: FittedModel, rows: Any, listing: Listing) -> Iterator[pa.Table]:
    bounds = model.bounds_with_unknown
    source, list_format = list_maker(model, bounds, listing)
    ids = model.row_ids.to_arrow() if rows is None else as_id_array(rows, "Row ids")
    if ids.null_count:
        raise InputError("An id to recommend for is missing (None or NaN).")
    for part in in_batches(len(ids), list_format.top, lines_at_once(model)):
        positions = np.arange(part.start, part.stop) if rows is None else row_positions(model, ids[part])
        blocks, local_rows, requests, place = by_block(positions, bounds, spread=True)
        # An id may be a column, and yet no row.
        own = (
            each([model.col_ids.positions(ids[part].take(at)) for at in requests])
            if model.excludes_self
            else None
        )
        answers = run_pass(block_lists, source.only(blocks), each(local_rows), list_format.top, own)
        yield list_format.table(
            ids[part], *(np.concatenate(parts)[place] for parts in zip(*answers, strict=True))
        )


def block_lists(
    scorer: Scorer, rows: Array, top: int, own_columns: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return scores, columns, and whether each row is known."""
    return *scorer.lists(rows, top, own_columns), scorer.knows(rows)


def similar_columns(model: FittedModel, to: Any, listing: Filter) -> pa.Table:
    ids = as_id_array(to, "Column ids")
    estimate = model.ranking if model.ranking and model.ranking.rank else model.estimate
    positions = positions_in_any_spelling(ids, model.col_ids.positions)
    if len(unknown := np.flatnonzero((positions < 0) | (model.col_degrees[positions] == 0))):
        raise InputError(f"The model has no entries in the column {ids[unknown[0]].as_py()!r}.")
    if not estimate.rank:
        raise InputError("The model has rank 0: its data showed no structure, so no column is like another.")
    factors = estimate.values.right.first(estimate.rank)
    directions = factors.viewed(_directions, estimate.rank, max(run_pass(_largest, factors)) or 1)
    offered = offered_columns(model, listing.allow, listing.deny)
    itself = Block(np.arange(len(ids) + 1), positions.view(np.uint32), positions)
    # A column with one or two entries lies close to many others by chance.
    trust = np.sqrt(np.append(model.col_degrees / (model.col_degrees + 2), 0)).astype(directions.dtype)
    index = laid_out(directions.scaled(trust), np.zeros(len(directions)), offered)
    query = Query(np.asarray(directions.taken(positions)), itself)
    ((scores, cols),) = run_pass(best_of, index, query, _usable_top(listing.top, offered))
    return _listed(model.col_ids.to_arrow(), "to", ids, scores.clip(-1, 1), cols)[1]


def _largest(factors: Array) -> float:
    return float(np.abs(factors).max())


def _directions(factors: Array, largest: float) -> Array:
    return unit_rows(factors / largest)


def _usable_top(top: int, offered: Array) -> int:
    return max(min(top, len(offered)), 1)


def _listed(
    col_ids: pa.Array, name: str, owners: pa.Array, scores: Array, cols: Array
) -> tuple[Array, pa.Table]:
    """Return the lists as a table, with the number of each line's list."""
    filled = cols != NO_COLUMN
    owner, place = np.nonzero(filled)
    ranks = (place + 1).astype(np.int32)
    return owner, pa.table(
        {
            name: owners.take(owner),
            "rank": ranks,
            "col": col_ids.take(cols[filled]),
            "score": scores[filled],
        }
    )
