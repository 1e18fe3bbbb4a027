"""Where alternating solvers begin: at a rough projection, or at an earlier model."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.alignment import unrotated_rows
from sparsemc.fitting.biases import biases
from sparsemc.fitting.preprocessing import Preprocessed
from sparsemc.fitting.spectral import Projector, Shrinkage
from sparsemc.matrix.state import RowState
from sparsemc.model.estimate import Estimate
from sparsemc.solvers.alternating import FactorLayout
from sparsemc.solvers.row_rules import RidgeRule

_START_STEPS = 5


def projected_start(prepared: Preprocessed, lanes: FactorLayout, seed: int) -> tuple[RowState, Array]:
    """Return the lanes of a rough de-biased projection, shrunken where there are few entries."""
    data, projector = prepared.data, Projector.whitened(prepared, lanes.biased)
    svd = projector.lanczos(max(lanes.rank, 1), 1e-2, seed).sketch(_START_STEPS)
    found = projector.estimate(svd, Shrinkage(lanes.rank)).values
    row_trust, col_trust = (degrees / (degrees + 1) for degrees in data.degrees)
    left = found.left.mapped(_row_lanes, lanes.width, data.view.by_row(row_trust), lanes)
    col_bias = biases(data).offset[:-1] if lanes.biased else None
    return left, lanes.filled(1, found.right[:-1] * col_trust[:, None], col_bias)


def earlier_start(earlier: Estimate, rule: RidgeRule, lanes: FactorLayout) -> tuple[RowState, Array]:
    """Return the lanes of an earlier estimate, which `rule` is from. A new row or column starts at zero."""
    rows = unrotated_rows(earlier)
    ones = RowState.from_array(np.ones(len(rows), np.float32), rows.bounds)
    col_bias = rule.columns[:, lanes.rank + 1] if lanes.biased else None
    return rows.mapped(_row_lanes, lanes.width, ones, lanes), lanes.filled(1, rule.columns, col_bias)


def _row_lanes(left: Array, trust: Array, lanes: FactorLayout) -> Array:
    return lanes.filled(0, left * trust[:, None], left[:, -1] if lanes.biased else None)
