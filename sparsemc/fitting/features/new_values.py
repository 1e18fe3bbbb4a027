"""The values of columns that have features and no entries.

Their factors and biases are regressed on the features. But a row's factors were fitted beside columns' true ones, of
which that gives only a part, and people choose what to rate. So each row also gets a correction: a regression, on the
features' principal components, of what is left when its own columns are treated as new.
"""

import dataclasses

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.features.regression import teachers
from sparsemc.fitting.features.side import Side, chosen
from sparsemc.linalg.low_rank import side_by_side
from sparsemc.matrix.block import Block
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Cells, Factored, FactoredBlock
from sparsemc.model.value_map import mapped
from sparsemc.solvers.regressions import Regressions

_FOLDS, _COMPONENTS, _STEPS = 3, 15, 8
# The components' variances add up to the first. A row's intercept has the second as its ridge, and the rest the third.
_VARIANCE, _INTERCEPT_RIDGE, _RIDGE = 4.0, 7.0, 60.0


def with_new_columns(estimate: Estimate, side: Side[ColumnState], seen: View) -> Estimate:
    old = estimate.values
    plain = ColumnState.of(np.column_stack([old.offset, old.cold_start]))
    lanes = old.right.viewed(side_by_side, old.right.shape[1] + 2, plain, dtype=np.float64)
    values, scaling = _factored(old, side.filled(lanes)), estimate.folding.scaling
    if scaling is None or estimate.link or np.ptp(scaling.scale):
        return dataclasses.replace(estimate, values=values)
    as_new, folds = lanes, np.arange(len(lanes)) % _FOLDS
    for fold in range(_FOLDS):
        as_new = chosen(folds == fold, side.predicted(lanes, folds != fold), as_new)
    predictions = _factored(old, as_new).by_block(seen.bounds)
    seen = seen.mapped(mapped, estimate.folding.value_map) if estimate.folding.value_map else seen
    seen = seen.derive(estimate.drift.trend.removed) if estimate.drift else seen
    misses = seen.derive(_misses, predictions, scaling.table)
    usual = misses.row_sums().sum() / side.degrees.sum()
    correction = _correction(misses.rescaled(col_shift=usual), side, float(scaling.scale[-1]))
    shift = usual * scaling.scale[-1] * side.is_new
    values = dataclasses.replace(values, offset=values.offset + shift, cold_start=values.cold_start + shift)
    return dataclasses.replace(estimate, values=values, correction=correction)


def _factored(old: Factored, lanes: ColumnState) -> Factored:
    width = old.right.shape[1]
    return Factored(
        old.left, lanes.first(width).astype(old.right.dtype), lanes.column(width), lanes.column(width + 1)
    )


def _misses(block: Block, predictions: FactoredBlock, table: Array) -> Block:
    low, high, _, scale = table[block.indices].T
    predicted = predictions.at(Cells.of(block), np.ones(len(block.indices), bool))
    return Block(
        block.indptr, block.indices, ((block.data.clip(low, high) - predicted) / scale).astype(np.float32)
    )


def _correction(misses: View, side: Side[ColumnState], unit: float) -> Factored:
    components, width = side.design.times(_principal_components(side)).copied(), _COMPONENTS + 1
    terms = np.array(
        [np.ones(width), [_RIDGE] * _COMPONENTS + [_INTERCEPT_RIDGE], np.zeros(width)], np.float32
    )
    regressions = Regressions(misses, components.resized(misses.shape[1]), terms)
    left = regressions.improve(RowState.zeros(misses.bounds, width), width).means
    zeros = np.zeros(len(components))
    return Factored(left, components.scaled(unit * side.is_new).copied(), zeros, zeros)


def _principal_components(side: Side[ColumnState]) -> Array:
    """Return coefficients for those among the entries, and last for a constant."""
    coefficients = np.zeros((len(side.design.groups) + 1, _COMPONENTS + 1))
    coefficients[-1, -1] = 1
    positions = teachers(side.design, side.degrees > 0, _COMPONENTS)
    terms, shares = (
        side.design.taken(positions),
        side.degrees[positions] / max(side.degrees[positions].sum(), 1),
    )
    means = terms.T @ shares
    basis = np.random.default_rng(0).standard_normal((len(means), min(_COMPONENTS, len(means))))
    for _ in range(_STEPS):
        basis = np.linalg.qr(terms.T @ (shares[:, None] * (terms @ basis - means @ basis)))[0]
    basis *= np.sqrt(_VARIANCE / max(np.sum(shares @ (terms @ basis - means @ basis) ** 2), 1.0))
    coefficients[:, : basis.shape[1]] = np.vstack([basis, -means @ basis])
    return coefficients
