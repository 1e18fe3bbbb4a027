"""Directions and orthonormal bases, on the column side and on the row side."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.block_products import block_times
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import each, run_pass
from sparsemc.matrix.state import NewRowState, RowState


def orthonormal_complement(basis: Array, block: Array, random: np.random.Generator) -> Array:
    """Return orthonormal columns that span `block`, which has had `basis` projected out of it once.

    Directions that it lacks are filled in at random, until there is no more room.
    """
    length, room, precision = len(basis), len(basis) - basis.shape[1], np.finfo(basis.dtype)
    if room < block.shape[1]:
        block = random.standard_normal((length, room), basis.dtype)
    if not block.shape[1]:
        return block
    block = block / max(np.abs(block).max(), precision.tiny)
    squares, directions = np.linalg.eigh(block.T @ block)
    # The Gram matrix is quicker than Householder's QR, but loses directions below √eps of the largest.
    well_conditioned = squares[0] > 100 * precision.eps * squares[-1]
    block = block @ (directions / np.sqrt(squares)) if well_conditioned else np.linalg.qr(block)[0]
    while True:
        block -= basis @ (basis.T @ block)
        squares, directions = np.linalg.eigh(block.T @ block)
        lost = squares < 1e-4
        block = block @ (directions / np.sqrt(np.where(lost, 1, squares)))
        if squares[0] > 0.5:
            return np.asarray(block)
        block[:, lost] = random.standard_normal((length, lost.sum())) / np.sqrt(room)


def tall_svd(tall: RowState) -> tuple[RowState, Array, Array]:
    """Return U, s and V, by a QR of each block and then an SVD of their triangles."""
    triangles = run_pass(_triangle, tall)
    inner, s, vt = np.linalg.svd(np.concatenate(triangles), full_matrices=False)
    parts = np.split(inner, np.cumsum([len(triangle) for triangle in triangles])[:-1])
    u = NewRowState(tall.bounds, s.shape, tall.dtype)
    run_pass(_rotate, tall, each(parts), u)
    return u.state, s, vt.T


def _triangle(block: Array) -> Array:
    return np.asarray(np.linalg.qr(block.astype(np.float64), mode="r"))


def _rotate(block: Array, part: Array, u: Array) -> None:
    u[:] = np.linalg.qr(block.astype(np.float64))[0] @ part


def unit_rows(dense: Array) -> Array:
    return np.asarray(dense / np.maximum(np.linalg.norm(dense, axis=1, keepdims=True), 1e-30))


def mean_direction(block: Block, col_vectors: Array) -> Array:
    """Return the direction of the sum of each row's columns' vectors."""
    return unit_rows(block_times(block, col_vectors, np.ones(len(block.indices), np.float32)))
