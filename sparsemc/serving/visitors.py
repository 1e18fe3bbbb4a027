"""Lists for a visitor, or for known rows, from the ids of the columns that they have just taken."""

import dataclasses
import logging
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.matrix.block import Block
from sparsemc.matrix.ids import Ids, as_id_array
from sparsemc.matrix.passes import each, run_pass
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model.fitted import FittedModel
from sparsemc.model.reshaping import AnyModel
from sparsemc.serving.appending import after_known
from sparsemc.serving.batches import by_block
from sparsemc.serving.folding import folded_estimate, with_rows
from sparsemc.serving.predicting import row_positions

log = logging.getLogger(__name__)

VISITOR = "visitor"


def with_given(model: AnyModel, rows: Any, given: Any) -> tuple[AnyModel, pa.Array]:
    """Return a model to make lists with, and its rows to ask for. The columns `given` are their latest entries."""
    if not (model.ranking or model.estimate).ranks:
        raise InputError(f"This {model.method} model needs values, and --given has only ids. Use --history.")
    asked = as_id_array([VISITOR] if rows is None else rows, "Row ids")
    ids, cols = asked.unique(), _given_columns(model, given)
    if asked.null_count:
        raise InputError("An id to recommend for is missing (None or NaN).")
    # A visitor is no row of the model, whatever their ids are.
    known_as = ids if rows is not None else pa.array([""])
    distinct, from_end, counts = np.unique(cols[::-1], return_index=True, return_counts=True)
    counts = np.ones_like(counts) if model.kind == "values" else counts
    one = Block(np.array([0, len(distinct)]), distinct.astype(np.uint32), counts.astype(np.float32))
    new = View.of([one.take(np.zeros(len(ids), int))], model.shape[1])
    seen = after_known(model, known_as, new, np.tile(len(cols) - from_end, len(ids)))
    seen = View.of(run_pass(_itself, seen), model.shape[1])
    if model.ranking:
        # The ids come without values, so what the model expects of a row's values stays.
        left = _rows_of(model, model.estimate.values.left, row_positions(model, known_as))
        estimate = dataclasses.replace(model.estimate, values=with_rows(model.estimate.values, left))
    else:
        estimate = folded_estimate(model.estimate, seen)
    visitors = dataclasses.replace(
        model,
        row_ids=Ids(ids.cast(pa.large_string()), "string"),
        seen=seen,
        row_degrees=seen.by_row(seen.row_degrees()),
        estimate=estimate,
        ranking=model.ranking and folded_estimate(model.ranking, seen),
    )
    return visitors, asked


def _given_columns(model: FittedModel, given: Any) -> Array:
    ids = as_id_array(given, "The ids given").drop_null()
    cols = positions_in_any_spelling(ids, model.col_ids.positions)
    is_known = (cols >= 0) & (model.col_degrees[cols] > 0)
    if not is_known.all():
        log.warning(
            "%d of the %d ids given, such as %r, are not columns of the model, and are ignored.",
            np.count_nonzero(~is_known),
            len(ids),
            ids[int(np.argmin(is_known))].as_py(),
        )
    return np.asarray(cols[is_known])


def _itself(block: Block) -> Block:
    return block


def _rows_of(model: FittedModel, state: RowState, rows: Array) -> RowState:
    blocks, local_rows, _, place = by_block(rows, model.bounds_with_unknown)
    parts = run_pass(np.take, state.extended(model.bounds_with_unknown).only(blocks), each(local_rows), 0)
    return RowState.from_array(np.concatenate(parts)[place], np.array([0, len(rows)]))
