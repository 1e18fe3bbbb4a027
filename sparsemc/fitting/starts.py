"""Where alternating solvers begin, at a rough projection or an earlier estimate, and lining their end up with that."""

import dataclasses

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.biases import biases
from sparsemc.fitting.preprocessing import Preprocessed
from sparsemc.fitting.spectral import Projector, Shrinkage
from sparsemc.linalg.low_rank import inner
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.model.estimate import Estimate
from sparsemc.solvers.alternating import FactorLayout
from sparsemc.solvers.row_rules import RidgeRule

_START_STEPS = 5


def projected_start(prepared: Preprocessed, lanes: FactorLayout, seed: int) -> tuple[RowState, ColumnState]:
    """Return the lanes of a rough de-biased projection, shrunken where there are few entries."""
    data, projector = prepared.data, Projector.whitened(prepared, lanes.biased)
    svd = projector.lanczos(max(lanes.rank, 1), 1e-2, seed).sketch(_START_STEPS)
    found = projector.estimate(svd, Shrinkage(lanes.rank)).values
    row_trust, col_trust = (degrees / (degrees + 1) for degrees in data.degrees)
    left = found.left.mapped(_row_lanes, lanes.width, lanes, data.view.by_row(row_trust), dtype=np.float32)
    col_bias = ColumnState.of(biases(data).offset[:-1]) if lanes.biased else None
    right = found.right.resized(data.shape[1]).scaled(col_trust)
    return left, right.mapped(lanes.filled, lanes.width, 1, col_bias, dtype=np.float32)


def earlier_start(earlier: Estimate, rule: RidgeRule, lanes: FactorLayout) -> tuple[RowState, ColumnState]:
    """Return the lanes of an earlier estimate, which `rule` is from. A new row or column starts at zero."""
    rows = unrotated_rows(earlier).mapped(_row_lanes, lanes.width, lanes, np.ones(1), dtype=np.float32)
    return rows, rule.columns.mapped(_column_lanes, lanes.width, lanes)


def _row_lanes(left: Array, lanes: FactorLayout, trust: Array) -> Array:
    return lanes.filled(left * trust[:, None], 0, left[:, -1] if lanes.biased else None)


def _column_lanes(columns: Array, lanes: FactorLayout) -> Array:
    return lanes.filled(columns, 1, columns[:, lanes.rank + 1] if lanes.biased else None)


def aligned(estimate: Estimate, earlier: Estimate, col_degrees: Array) -> Estimate:
    """Solve Procrustes' problem on the columns. `col_degrees` are the earlier model's, and weigh them."""
    rank, values, shared = estimate.rank, estimate.values, min(estimate.rank, earlier.rank)
    if not shared:
        return estimate
    overlap, weights = np.zeros((rank, rank)), np.append(np.log1p(col_degrees), 0)
    overlap[:, :shared] = inner(values.right.first(rank), earlier.values.right.first(shared).scaled(weights))
    u, _, vt = np.linalg.svd(overlap)
    rotation = np.eye(values.right.shape[1])
    rotation[:rank, :rank] = u @ vt
    left = values.left.mapped(np.matmul, len(rotation), rotation)
    values = dataclasses.replace(
        values, left=left, right=values.right.viewed(np.matmul, len(rotation), rotation)
    )
    return dataclasses.replace(
        estimate, values=values, folding=dataclasses.replace(estimate.folding, rotation=rotation)
    )


def unrotated_rows(estimate: Estimate) -> RowState:
    """Return the rows' factors as the estimate's own rule gave them."""
    left, rotation = estimate.values.left, estimate.folding.rotation
    return left if rotation is None else left.mapped(np.matmul, len(rotation), rotation.T)
