"""A drifting model as of its latest time, which is what its lists and its export go by."""

import dataclasses

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.view import View
from sparsemc.model.drift import Drift, residuals_of
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Cells, Factored, FactoredBlock
from sparsemc.model.value_map import ValueMap


def with_drift(estimate: Estimate, drift: Drift, history: View) -> Estimate:
    folding, slots = estimate.folding, np.arange(len(drift.lines))
    assert folding.scaling is not None
    static = estimate.values.by_block(history.bounds)
    blank = RowState.zeros(history.bounds, 1, np.float64)
    of_rows = blank.mapped(
        _latest_biases, 1, history, static, drift, folding.value_map, folding.scaling.table
    )
    offset = drift.trend.at(np.array(drift.now)) + drift.gains[-1] * drift.of_columns(slots, drift.now)
    latest = Factored(of_rows, ColumnState.of(np.ones((len(slots), 1))), offset, offset)
    return dataclasses.replace(estimate, drift=drift, latest=latest)


def _latest_biases(
    _blank: Array,
    history: Block,
    static: FactoredBlock,
    drift: Drift,
    value_map: ValueMap | None,
    caps: Array,
) -> Array:
    cells = Cells(
        np.arange(history.rows), np.arange(history.rows + 1), np.full(history.rows, len(drift.lines) - 1)
    )
    terms, _ = drift.terms(residuals_of(history, cells, static, drift.trend, value_map, caps), cells)
    return np.asarray(terms[:, :-1] @ drift.gains[:-1, None])
