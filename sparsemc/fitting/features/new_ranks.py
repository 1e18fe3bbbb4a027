"""The scores, for lists, of columns that have features and no entries.

A blend's own factors leave to its links whatever those do better, and a new column has no links. So each column's
pattern is regressed on the rows' factors, and it is those coefficients that the features predict.
"""

import dataclasses

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import on_rows, spread_rows
from sparsemc.fitting.features.side import Side
from sparsemc.linalg.low_rank import inner
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.state import ColumnState
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.folding import liked_entries
from sparsemc.serving.listing import USUAL_TOP
from sparsemc.serving.scorer import Scorer
from sparsemc.serving.sides import scorers

# Targets are divided by their degrees to this power, so that a few very popular columns do not decide all.
_TEMPERING, _RIDGE, _SAMPLED_ROWS = 0.25, 1e-3, 300
# New columns cannot be told from those that nobody wants. Together they are worth at most this share of the others.
_MOST_NEW = 0.5


def with_new_columns(estimate: Estimate, side: Side[ColumnState], model: FittedModel) -> Estimate:
    old, degrees = estimate.values, np.maximum(side.degrees, 1)
    coefficients = _coefficients(estimate, model)
    worth = min(_MOST_NEW * np.count_nonzero(side.degrees) / np.count_nonzero(side.is_new), 1)
    by_pattern = Estimate(old.left.shape[1], Factored.product(old.left, coefficients), Folding(), ranks=True)
    own, plain = (_usual_best(one, model) for one in (estimate, by_pattern))
    scale = (
        worth
        * (own / plain if plain > 0 else 0)
        * side.degrees.sum()
        / np.sum(side.degrees / degrees**_TEMPERING)
    )
    tempered = coefficients.resized(len(degrees)).scaled(scale / degrees**_TEMPERING)
    right = side.filled(old.right, side.predicted(tempered, is_shrunken=False))
    popularity = side.predicted(ColumnState.of(old.cold_start[:, None]), is_shrunken=False).column(0)
    cold_start = np.where(side.is_new, worth * popularity.clip(0), old.cold_start)
    blend = estimate.blend
    if blend:
        # A visitor may have looked at a new column.
        vectors = side.filled(blend.vectors.resized(len(degrees))).resized(len(blend.vectors))
        blend = dataclasses.replace(blend, vectors=vectors)
    return dataclasses.replace(
        estimate, values=Factored(old.left, right, old.offset, cold_start), blend=blend
    )


def _coefficients(estimate: Estimate, model: FittedModel) -> ColumnState:
    """A row weighs the inverse of its length."""
    left = estimate.values.left.astype(np.float32)
    weighed = left.scaled(1 / np.maximum(np.asarray(model.row_degrees), 1).astype(np.float32))
    gram = inner(weighed, left)
    inverse = np.linalg.inv(gram + np.diag(_RIDGE * np.diag(gram) + 1e-30))
    sums = Operator(liked_entries(model.seen).without_values()).transposed_times(weighed)
    return sums.mapped(np.matmul, len(inverse), inverse)


def _usual_best(estimate: Estimate, model: FittedModel) -> float:
    """Return the mean score in some rows' lists."""
    alone, bounds = dataclasses.replace(model, estimate=estimate, ranking=None), model.seen.bounds
    rows = spread_rows(np.asarray(model.row_degrees) > 0, _SAMPLED_ROWS)
    scores = np.concatenate(
        on_rows(_best_scores, rows, bounds, scorers(alone, bounds, np.flatnonzero(model.col_degrees)))
    )
    return float(scores.mean()) if len(scores) else 0.0


def _best_scores(rows: Array, scorer: Scorer) -> Array:
    scores = scorer.lists(rows, USUAL_TOP)[0]
    return np.asarray(scores[np.isfinite(scores)])
