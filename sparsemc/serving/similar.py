"""The columns most like a column."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.linalg.low_rank import inner
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.passes import combined, run_pass
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.batches import in_batches, lines_at_once
from sparsemc.serving.filters import Allowed, offered_columns
from sparsemc.serving.kept import per_model
from sparsemc.serving.list_tables import Lists, list_format
from sparsemc.serving.listing import Filter
from sparsemc.serving.recommending import Wanted, block_lists
from sparsemc.serving.scorer import Columns, Rows
from sparsemc.serving.sides import Sides
from sparsemc.serving.top_k import laid_out

SIMILAR_COLUMNS = ("to", "rank", "col", "score")
# A column with one or two entries lies close to many others by chance. Features are taken to be worth this many.
_DOUBT, _WORTH_OF_FEATURES = 2, 2


def similar_columns(model: FittedModel, to: Any, asked: Filter) -> Iterator[pa.Table]:
    """Without `to`, yield those of every column that the model knows."""
    if to is None:
        positions = np.flatnonzero(model.known_cols)
        ids = model.col_ids.take(positions)
    else:
        ids = as_id_array(to, "Column ids")
        positions = positions_in_any_spelling(ids, model.col_ids.positions)
        if len(unknown := np.flatnonzero((positions < 0) | ~model.known_cols[positions])):
            raise InputError(f"The model has no entries in the column {ids[unknown[0]].as_py()!r}.")
    sides, wanted, shown = _sides(model), Wanted.of(model, asked), list_format(model, asked.show, (-1, 1))
    for part in in_batches(len(ids), wanted.top, lines_at_once(model, shown.line_bytes)):
        lists = Lists.joined(*sides.on_rows(block_lists, positions[part], wanted, None))
        yield shown.table("to", ids[part], lists).drop_columns("basis")


def all_with_progress(model: FittedModel, asked: Filter) -> Iterator[pa.Table]:
    lines, expected = 0, np.count_nonzero(model.known_cols) * asked.top
    with stage("Finding similar columns") as update:
        for table in similar_columns(model, None, asked):
            yield table
            lines += len(table)
            update(lines / expected, "")


def nearest_with_entries(model: FittedModel, positions: Array) -> Array:
    wanted = Wanted(1, Allowed(model.col_degrees > 0))
    return Lists.joined(*_sides(model).on_rows(block_lists, positions, wanted, None)).cols[:, 0]


def has_likeness(model: FittedModel) -> bool:
    return _telling_factors(model).shape[1] > 0


def _telling_factors(model: FittedModel) -> ColumnState:
    sides = [one.values.right.first(one.personal_width) for one in (model.ranking, model.estimate) if one]
    return next((side for side in sides if side.shape[1]), sides[-1])


@per_model
def _sides(model: FittedModel) -> Sides:
    if not has_likeness(model):
        raise InputError("The model has rank 0: its data showed no structure, so no column is like another.")
    factors = _telling_factors(model)
    directions = factors.viewed(_directions, factors.shape[1], max(run_pass(_largest, factors)) or 1)
    if (blend := (model.ranking or model.estimate).blend) and model.carried_cols is not None:
        directions = _with_carried(directions, blend.vectors, model.carried_cols)
    evidence = np.where(model.col_degrees > 0, model.col_degrees, _WORTH_OF_FEATURES)
    trust = np.sqrt(np.append(evidence / (evidence + _DOUBT), 0)).astype(directions.dtype)
    index = laid_out(directions.scaled(trust), np.zeros(len(directions)), offered_columns(model))
    itself = RowState.from_array(np.arange(len(directions)), directions.bounds)
    return Sides(combined(_as_rows, directions, itself), combined(Columns, index, index), directions.bounds)


def _with_carried(directions: ColumnState, vectors: ColumnState, is_carried: Array) -> ColumnState:
    """A carried column's factors are made for the rows' alone. Its vector is like the others', and maps to theirs."""
    marks = np.append(is_carried, False)
    units = (
        vectors.resized(len(marks)).first(directions.shape[1]).viewed(_directions, directions.shape[1], 1.0)
    )
    teaching = units.scaled(~marks)
    mapping = np.linalg.lstsq(inner(teaching, units), inner(teaching, directions))[0]
    return directions.viewed(_mapped_where, len(mapping), units, mapping, ColumnState.of(marks))


def _mapped_where(directions: Array, units: Array, mapping: Array, marks: Array) -> Array:
    return np.where(marks[:, None], unit_rows(units @ mapping), directions)


def _as_rows(directions: Array, itself: Array) -> Rows:
    return Rows(np.ones(len(itself), bool), Block.empty(len(itself)), directions, own_columns=itself)


def _largest(factors: Array) -> float:
    return float(np.abs(factors).max())


def _directions(factors: Array, largest: float) -> Array:
    return unit_rows(factors / largest)
