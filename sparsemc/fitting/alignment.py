"""Rotating a model's factors to lie close to an earlier model's. No prediction changes."""

import dataclasses

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.state import RowState
from sparsemc.model.estimate import Estimate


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
