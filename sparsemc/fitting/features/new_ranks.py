"""The scores, for lists, of ids that have features and no entries.

A blend's own factors leave to its links whatever those do better, and a new column has no links. So each column's
pattern is regressed on the rows' factors, and it is those coefficients that the features predict. New rows
are treated likewise.
"""

import dataclasses
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import on_rows, spread_rows
from sparsemc.fitting.features.side import Side
from sparsemc.linalg.low_rank import inner
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.model.blend import Links
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.folding import liked_entries
from sparsemc.serving.listing import USUAL_TOP
from sparsemc.serving.predicting import predict_positions
from sparsemc.serving.scorer import Scorer
from sparsemc.serving.sides import scorers
from sparsemc.serving.similar import nearest_with_entries

# Targets are divided by their degrees to this power, so that a few very popular columns do not decide all.
_TEMPERING, _RIDGE, _SAMPLED_ROWS = 0.25, 1e-3, 300
# New columns cannot be told from those that nobody wants. Together they are worth at most this share of the others.
_MOST_NEW = 0.5
# Of the scores in the usual lists. A score of 0 or less would leave new columns in no order.
_LEAST_SHARE = 0.05


def with_new_columns(estimate: Estimate, side: Side[ColumnState], model: FittedModel) -> Estimate:
    old, degrees = estimate.values, np.maximum(side.degrees, 1)
    tempered = _coefficients(estimate, model).resized(len(degrees)).scaled(degrees**-_TEMPERING)
    predicted = side.predicted(tempered, is_shrunken=False).copied()
    worth = min(_MOST_NEW * np.count_nonzero(side.degrees) / np.count_nonzero(side.is_new), 1)
    scale = worth * _in_own_units(estimate, predicted, model)
    right = side.filled(old.right, predicted.viewed(np.multiply, predicted.shape[1], scale))
    popularity = side.predicted(ColumnState.of(old.cold_start[:, None]), is_shrunken=False).column(0)
    cold_start = np.where(side.is_new, worth * popularity.clip(0), old.cold_start)
    blend = estimate.blend
    if blend:
        vectors = side.filled(blend.vectors.resized(len(degrees))).resized(len(blend.vectors))
        blend = dataclasses.replace(blend, vectors=vectors)
    return dataclasses.replace(
        estimate, values=Factored(old.left, right, old.offset, cold_start), blend=blend
    )


def _coefficients(estimate: Estimate, model: FittedModel) -> ColumnState:
    """A row weighs the inverse of its length."""
    left = estimate.values.left.astype(np.float32)
    weighed = left.scaled(1 / np.maximum(np.asarray(model.row_degrees), 1).astype(np.float32))
    inverse = _inverse(inner(weighed, left))
    sums = Operator(liked_entries(model.seen).without_values()).transposed_times(weighed)
    return sums.mapped(np.matmul, len(inverse), inverse)


def _inverse(gram: Array) -> Array:
    return np.linalg.inv(gram + np.diag(_RIDGE * np.diag(gram) + 1e-30))


def row_coefficients(estimate: Estimate, model: FittedModel) -> RowState:
    """Regress each row's pattern on the columns' factors, for one entry. A new column's pattern is its scores."""
    left, right = estimate.values.left.astype(np.float32), estimate.values.right.resized(model.shape[1])
    sums = Operator(liked_entries(model.seen).without_values()).times(right, np.float32)
    new = right.scaled(model.known_cols & (model.col_degrees == 0))
    of_new = np.zeros((right.shape[1],) * 2)
    if (total := summed(np.sum, left, 0) @ summed(np.sum, new, 0)) > 0:
        usual_degree = model.col_degrees.sum() / model.known_cols.sum()
        of_new = (
            inner(new, new)
            * usual_degree
            * np.count_nonzero(model.known_cols & (model.col_degrees == 0))
            / total
        )
    inverse = _inverse(inner(right.scaled(model.known_cols), right))
    found = sums.mapped(_row_coefficients, len(inverse), left, of_new, inverse)
    return found.scaled(1 / np.maximum(np.asarray(model.row_degrees), 1))


def _row_coefficients(sums: Array, left: Array, of_new: Array, inverse: Array) -> Array:
    return np.asarray((sums + left @ of_new) @ inverse)


def _in_own_units(estimate: Estimate, predicted: ColumnState, model: FittedModel) -> float:
    """Return the factor by which the old columns that features alone would list get their true scores, on average."""
    alone, zeros = dataclasses.replace(model, estimate=estimate, ranking=None), np.zeros(len(predicted))
    by_features = Estimate(
        predicted.shape[1], Factored(estimate.values.left, predicted, zeros, zeros), Folding(), True
    )
    rows = spread_rows(np.asarray(model.row_degrees) > 0, _SAMPLED_ROWS)
    (scores, cols), (best, _) = (
        _lists(dataclasses.replace(alone, estimate=one), rows) for one in (by_features, estimate)
    )
    is_listed = np.isfinite(scores)
    if not is_listed.any() or not (usual := scores[is_listed].mean()) > 0:
        return 0.0
    own = predict_positions(alone, rows[np.nonzero(is_listed)[0]], cols[is_listed])["value"].mean()
    return float(max(own, _LEAST_SHARE * np.abs(best[np.isfinite(best)]).mean()) / usual)


def _lists(model: FittedModel, rows: Array) -> tuple[Array, Array]:
    bounds = model.seen.bounds
    found = on_rows(_block_lists, rows, bounds, scorers(model, bounds, np.flatnonzero(model.col_degrees)))
    scores, cols = zip(*found, strict=True)
    return np.concatenate(scores), np.concatenate(cols)


def _block_lists(rows: Array, scorer: Scorer) -> tuple[Array, Array]:
    return scorer.lists(rows, USUAL_TOP)


def with_borrowed_links(model: FittedModel) -> FittedModel:
    """A visitor may have looked at a new column. It has the links of the old one that is most like it."""
    name = "ranking" if model.ranking else "estimate"
    estimate: Estimate = getattr(model, name)
    if not (estimate.blend and estimate.blend.link_gains.any() and estimate.personal_width):
        return model
    assert model.carried_cols is not None
    sources, links = np.arange(model.shape[1]), estimate.blend.links
    sources[model.carried_cols] = nearest_with_entries(model, np.flatnonzero(model.carried_cols))
    borrowed = Links(links.cols.taken(sources).copied(), links.weights.taken(sources).copied(), links.starts)
    changes: dict[str, Any] = {
        name: dataclasses.replace(estimate, blend=dataclasses.replace(estimate.blend, links=borrowed))
    }
    return dataclasses.replace(model, **changes)
