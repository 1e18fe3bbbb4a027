"""Where alternating solvers begin, at a rough projection or an earlier estimate, and lining their end up with that."""

import dataclasses

import numpy as np

from sparsemc.arrays import Array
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


def aligned(estimate: Estimate, earlier: Estimate, col_degrees: Array) -> Estimate:
    """Solve Procrustes' problem on the columns. `col_degrees` are the earlier model's, and weigh them."""
    rank, values, shared = estimate.rank, estimate.values, min(estimate.rank, earlier.rank)
    if not shared:
        return estimate
    overlap, weights = np.zeros((rank, rank)), np.log1p(col_degrees)[:, None]
    overlap[:, :shared] = values.right[:-1, :rank].T @ (weights * earlier.values.right[:-1, :shared])
    u, _, vt = np.linalg.svd(overlap)
    rotation = np.eye(values.right.shape[1])
    rotation[:rank, :rank] = u @ vt
    left = values.left.mapped(np.matmul, len(rotation), rotation)
    values = dataclasses.replace(
        values, left=left, right=(values.right @ rotation).astype(values.right.dtype)
    )
    return dataclasses.replace(
        estimate, values=values, folding=dataclasses.replace(estimate.folding, rotation=rotation)
    )


def unrotated_rows(estimate: Estimate) -> RowState:
    """Return the rows' factors as the estimate's own rule gave them."""
    left, rotation = estimate.values.left, estimate.folding.rotation
    return left if rotation is None else left.mapped(np.matmul, len(rotation), rotation.T)
