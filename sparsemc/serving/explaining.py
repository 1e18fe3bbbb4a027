"""One cell's score, as parts that add up to it."""

from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.pieces import Held
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.kept import answered
from sparsemc.serving.listing import Order
from sparsemc.serving.predicting import row_positions
from sparsemc.serving.reasons import entry_amounts
from sparsemc.serving.scorer import Columns, Rows, Scorer
from sparsemc.serving.sides import logits_of_liking, ordering, sides_of
from sparsemc.serving.visitors import given_columns, rows_after, rows_at


def score_parts(model: FittedModel, row: Any, col: Any, given: Any, by: Order | None) -> pa.Table:
    cols = positions_in_any_spelling(as_id_array(col, "Column ids"), model.col_ids.positions)
    positions = None if row is None else row_positions(model, as_id_array(row, "Row ids"))
    if len(cols) != 1 or (given is None if positions is None else len(positions) != 1):
        raise InputError("Give one row, or the columns `given`, and one column to explain.")
    if cols[0] < 0 or not model.known_cols[cols[0]]:
        raise InputError(f"The model has no entries in the column {col!r}.")
    if given is not None:
        rows = rows_after(model, by, positions, given_columns(model, given), None)
    else:
        assert positions is not None
        rows = rows_at(model, by, positions)
    if not rows.is_known[0]:
        raise InputError("The model knows nothing of that row, so its list is of the popular columns.")
    estimate, columns = ordering(model, by), sides_of(model, by).columns.pieces[0]
    entries, amounts, lanes = answered(_taken_apart, (Held(rows), columns), cols)
    width, offset = estimate.personal_width, estimate.current.offset[cols[0]]
    others = {"popularity" if estimate.ranks else "biases": lanes[width:].sum() + offset}
    if not estimate.blend or estimate.blend.prior_gains is not None or rows.history.indptr[1] == 0:
        others["prior"] = lanes[:width].sum() - amounts[0].sum()
    found = np.append(amounts.sum(axis=0), list(others.values()))
    if rows.logit_left is not None and found.sum() > 0:
        logit = np.append(rows.logit_left[0], 1) @ np.asarray(logits_of_liking(model).taken(cols))[0]
        found *= (1 + np.tanh(logit / 2)) / 2
    ids = model.col_ids.take(entries)
    parts = {
        "part": ["entry"] * len(ids) + list(others),
        "col": pa.concat_arrays([ids, pa.nulls(len(others), ids.type)]),
    }
    return pa.table(parts | {"amount": found}).take(np.argsort(-found, kind="stable"))


def _taken_apart(rows: Rows, columns: Columns, cols: Array) -> tuple[Array, Array, Array]:
    """Return the row's entries, what they add through factors and along links, and each factor's product."""
    assert columns.right is not None
    history, amounts = rows.history, np.zeros((2, len(rows.history.indices)))
    for run in entry_amounts(Scorer(rows, columns, "all"), cols[None]):
        amounts[:, np.searchsorted(history.indices, run.cols)] = run.by_factors[:, 0], run.by_links[:, 0]
    return history.indices, amounts, rows.left[0] * columns.right.at(cols)[0].astype(float)
