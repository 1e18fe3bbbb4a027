"""Predictions from a model: for pairs of ids, or for every cell that it has not seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.matrix.block import Block
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.passes import each, run_pass
from sparsemc.model.factored import Cells
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.batches import by_block, in_batches, lines_at_once
from sparsemc.serving.predictor import BASES, Predictor, kept_predictors, predictors_of

MOST_DENSE_CELLS = 100_000_000


def paired_ids(rows: Any, cols: Any) -> tuple[pa.Array, pa.Array]:
    row, col = (as_id_array(ids, name) for ids, name in ((rows, "Row ids"), (cols, "Column ids")))
    if row.null_count or col.null_count:
        raise InputError("An id to predict for is missing (None or NaN).")
    if len(row) != len(col) and 1 not in (len(row), len(col)):
        raise InputError(f"There are {len(row):,} row ids but {len(col):,} column ids. They must pair up.")
    length = len(col) if len(row) == 1 else len(row)
    row, col = (ids if len(ids) == length else pa.repeat(ids[0], length) for ids in (row, col))
    return row, col


def row_positions(model: FittedModel, ids: pa.Array) -> Array:
    """An unknown row gets the place after the last."""
    return positions_in_any_spelling(ids, model.row_ids.positions).astype(np.int64) % (model.shape[0] + 1)


def predict_pairs(
    model: FittedModel, row_ids: pa.Array, col_ids: pa.Array, times: Array | None = None
) -> dict[str, Array]:
    cols = positions_in_any_spelling(col_ids, model.col_ids.positions)
    return predict_positions(model, row_positions(model, row_ids), cols, times)


def predict_positions(
    model: FittedModel,
    rows: Array,
    cols: Array,
    times: Array | None = None,
    *,
    of_baseline: bool = False,
    with_interval: bool = True,
) -> dict[str, Array]:
    """A position outside the model's is an unknown id."""
    rows, cols = (
        np.where((at < 0) | (at > length), length, at).astype(np.int64)
        for at, length in zip((rows, cols), model.shape, strict=True)
    )
    bounds = model.bounds_with_unknown
    blocks, local_rows, requests, place = by_block(rows, bounds)
    queries = [
        _cells(own, cols[numbers], None if times is None else times[numbers])
        for own, numbers in zip(local_rows, requests, strict=True)
    ]
    predictors = kept_predictors(model, of_baseline)
    answers = run_pass(Predictor.predict, predictors.only(blocks), each(queries), with_interval)
    return {name: np.concatenate([answer[name] for answer in answers])[place] for name in answers[0]}


def _cells(sorted_rows: Array, cols: Array, times: Array | None) -> Cells:
    starts = np.flatnonzero(np.diff(sorted_rows, prepend=-1))
    return Cells(sorted_rows[starts], np.append(starts, len(cols)), cols, times)


def as_table(row: pa.Array, col: pa.Array, found: dict[str, Array]) -> pa.Table:
    return pa.table({"row": row, "col": col, **found, "basis": pa.array(BASES).take(found["basis"])})


def all_cells(model: FittedModel) -> Array:
    rows, cols = model.shape
    if rows * cols > MOST_DENSE_CELLS:
        raise InputError(
            f"{rows:,} × {cols:,} is more than {MOST_DENSE_CELLS:,} cells, which is the limit. Use `factors`, or "
            "`predict_missing`, which gives a part at a time."
        )
    dense = np.empty(model.shape)
    for part, values in dense_parts(model):
        dense[part] = values
    return dense


def dense_parts(model: FittedModel) -> Iterator[tuple[slice, Array]]:
    """Yield runs of rows, with the values of all their cells."""
    (rows, cols), predictors = model.shape, kept_predictors(model, False)
    for part in in_batches(rows, cols, lines_at_once(model)):
        blocks, local_rows, _, _ = by_block(np.arange(part.start, part.stop), model.seen.bounds, spread=True)
        yield part, np.concatenate(run_pass(_whole_rows, predictors.only(blocks), each(local_rows), cols))


def _whole_rows(predictor: Predictor, rows: Array, cols: int) -> Array:
    cells = Cells(rows, np.arange(len(rows) + 1) * cols, np.tile(np.arange(cols), len(rows)))
    return predictor.predict(cells, with_interval=False)["value"].reshape(len(rows), cols)


def missing_cells(model: FittedModel) -> Iterator[pa.Table]:
    (rows, cols), bounds = model.shape, model.seen.bounds
    predictors = predictors_of(model, bounds)
    for part in in_batches(rows, cols, lines_at_once(model)):
        blocks, local_rows, _, _ = by_block(np.arange(part.start, part.stop), bounds, spread=True)
        answers = run_pass(
            _predict_unseen, predictors.only(blocks), model.seen.only(blocks), each(local_rows), cols
        )
        found = {name: np.concatenate([answer[name] for _, answer in answers]) for name in answers[0][1]}
        counts = np.concatenate([np.diff(cells.indptr) for cells, _ in answers])
        row = model.row_ids.take(np.repeat(np.arange(part.start, part.stop), counts))
        yield as_table(row, model.col_ids.take(np.concatenate([cells.cols for cells, _ in answers])), found)


def _predict_unseen(
    predictor: Predictor, seen: Block, rows: Array, cols: int
) -> tuple[Cells, dict[str, Array]]:
    """`rows` are consecutive."""
    degrees, unseen = seen.degrees[rows], np.ones((len(rows), cols), bool)
    unseen[
        np.repeat(np.arange(len(rows)), degrees),
        seen.indices[seen.indptr[rows[0]] : seen.indptr[rows[-1] + 1]],
    ] = False
    cells = Cells(rows, np.append(0, np.cumsum(cols - degrees)), np.nonzero(unseen)[1])
    return cells, predictor.predict(cells)
