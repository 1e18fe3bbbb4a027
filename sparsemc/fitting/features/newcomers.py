"""Carrying the ids that have features and no entries: their factors are regressed from those of the others."""

import dataclasses

import numpy as np
import pyarrow as pa

from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.fitting.features import new_ranks, new_values
from sparsemc.fitting.features.design import Design
from sparsemc.fitting.features.side import Side
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.model.estimate import Estimate
from sparsemc.model.fitted import FittedModel
from sparsemc.model.reshaping import with_further_ids


def with_newcomers(model: FittedModel, adds_ids: bool = True) -> FittedModel:
    """With `adds_ids`, those that only the features have are added to the model's."""
    if not (model.row_features or model.col_features):
        return model
    sides = (model.row_features, model.row_ids), (model.col_features, model.col_ids)
    model = with_further_ids(model, *(_further(table if adds_ids else None, ids) for table, ids in sides))
    with stage("Learning from features"), serial_blas():
        if model.col_features:
            like = ColumnState.blank(model.shape[1] + 1, 0)
            cols = Side(Design.of(model.col_features, model.col_ids, like), np.append(model.col_degrees, 0))
            model = _with_columns(model, cols) if cols.is_new.any() else model
        if model.row_features:
            like_rows = RowState.zeros(model.seen.bounds, 0)
            rows = Side(
                Design.of(model.row_features, model.row_ids, like_rows), np.asarray(model.row_degrees)
            )
            model = _with_rows(model, rows) if rows.is_new.any() else model
    return model


def _further(table: FeatureTable | None, known: Ids) -> pa.Array:
    return table.ids.text.filter(known.positions(table.ids.text) < 0) if table else known.text[:0]


def _with_columns(model: FittedModel, side: Side[ColumnState]) -> FittedModel:
    def carried(estimate: Estimate) -> Estimate:
        if estimate.ranks:
            return new_ranks.with_new_columns(estimate, side, model)
        return new_values.with_new_columns(estimate, side, model.seen)

    ranking = model.ranking and carried(model.ranking)
    both = dataclasses.replace(model, estimate=carried(model.estimate), ranking=ranking)
    return new_ranks.with_borrowed_links(dataclasses.replace(both, carried_cols=side.is_new[:-1]))


def _with_rows(model: FittedModel, side: Side[RowState]) -> FittedModel:
    def carried(estimate: Estimate) -> Estimate:
        left = estimate.values.left
        telling = new_ranks.row_coefficients(estimate, model) if estimate.ranks else left
        values = dataclasses.replace(estimate.values, left=side.filled(left, side.predicted(telling)))
        return dataclasses.replace(estimate, values=values)

    ranking, marks = model.ranking and carried(model.ranking), model.seen.by_row(side.is_new)
    return dataclasses.replace(model, estimate=carried(model.estimate), ranking=ranking, carried_rows=marks)
