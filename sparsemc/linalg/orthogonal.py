"""Directions and orthonormal bases, on the column side and on the row side."""

from collections.abc import Sequence

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.passes import Blockwise, combined, each, run_pass, summed
from sparsemc.matrix.state import ColumnState, RowState, State

Seed = tuple[int, ...]

# Each round of `orthonormal_complement` enlarges a faint direction by up to 1/√(this × eps).
_SHIFT = 30
_ROUNDS_BEFORE_REPLACING = 2


def random_like(like: State, width: int, seed: Seed) -> State:
    """Return uniform numbers of mean 0 and variance 1, which are drawn each time that they are used."""
    blank = like.zeros(like.bounds, width, like.dtype)
    return blank.viewed(_uniform, width, each([(*seed, k) for k in range(len(like.pieces))]))


def _uniform(blank: Array, seed: Seed) -> Array:
    np.random.default_rng(seed).random(dtype=blank.dtype, out=blank)
    blank -= 0.5
    blank *= 12**0.5
    return blank


def combination(basis: Sequence[State], coefficients: Array) -> State:
    """Return the basis, which is blocks of vectors side by side, times the coefficients."""
    new = basis[0].new(coefficients.shape[1])
    run_pass(_combine, _listed(basis), coefficients.astype(basis[0].dtype), new)
    return new.state


def _listed(basis: Sequence[RowState]) -> Blockwise:
    blocks = combined(_arguments, *basis)
    return Blockwise(blocks.pieces, blocks, basis[0].costs * len(basis))


def _arguments(*blocks: Array) -> tuple[Array, ...]:
    return blocks


def _combine(blocks: Sequence[Array], coefficients: Array, out: Array) -> None:
    at = 0
    for block in blocks:
        out += block @ coefficients[at : at + block.shape[1]]
        at += block.shape[1]


def orthonormal_complement(basis: Sequence[State], block: State, seed: Seed) -> tuple[State, Array, Array]:
    """Return orthonormal vectors Q that span what `block` adds to an orthonormal basis, then basisᵀ·block and Qᵀ·block.

    Directions that it lacks are filled in at random, until there is no more room. A round is one pass. It takes the
    basis out, and normalises by the Gram matrix, which is shifted so that faint directions survive to the next round.
    """
    size, (length, width) = sum(part.shape[1] for part in basis), block.shape
    products = summed(_products, _listed([*basis, block]))
    given, rounds = block, 0
    overlap, precision = products[:size], np.finfo(block.dtype.name)
    if length - size < width:
        block = random_like(block, length - size, seed)
        products = summed(_products, _listed([*basis, block]))
    while width := block.shape[1]:
        within, gram = products[:size], products[size:]
        squares, directions = np.linalg.eigh(gram - within.T @ within)
        largest = max(squares[-1], np.diag(gram).max(), float(precision.tiny))
        is_last = squares[0] > largest / 4
        lengths = np.sqrt(
            squares if is_last else np.maximum(squares, 0) + _SHIFT * float(precision.eps) * largest
        )
        rotation = directions / lengths
        parts, coefficients = [*basis, block], np.vstack([-within @ rotation, rotation])
        rounds += 1
        if rounds > _ROUNDS_BEFORE_REPLACING and (lost := squares < 1e-4 * largest).any():
            parts.append(random_like(block, width, (*seed, rounds)))
            coefficients = np.vstack([coefficients * ~lost, np.diag(lost / np.sqrt(length - size))])
        new = block.new(width)
        if is_last:
            coupling = summed(_last_round, _listed(parts), coefficients.astype(block.dtype), given, new)
            return new.state, overlap, coupling
        products = summed(_next_round, _listed(parts), len(basis), coefficients.astype(block.dtype), new)
        block = new.state
    return block, overlap, np.empty((0, given.shape[1]))


def _products(blocks: Sequence[Array]) -> Array:
    """Return the products of all the blocks with the last. Its own is in float64, where its squares have room."""
    *basis, block = blocks
    wide = block.astype(np.float64, copy=False)
    return np.vstack([*(part.T @ block for part in basis), wide.T @ wide])


def _next_round(blocks: Sequence[Array], in_basis: int, coefficients: Array, out: Array) -> Array:
    _combine(blocks, coefficients, out)
    return _products([*blocks[:in_basis], out])


def _last_round(blocks: Sequence[Array], coefficients: Array, given: Array, out: Array) -> Array:
    _combine(blocks, coefficients, out)
    return np.asarray(out.T @ given)


def gram_schmidt(vectors: State) -> tuple[State, Array]:
    """Return orthonormal vectors, each from those up to its own, and their lengths before that last step.

    It goes by Cholesky's factor of the Gram matrix, so they must be far from dependent.
    """
    gram = summed(_products, _listed([vectors]))
    triangle = np.linalg.cholesky(gram + np.diag(1e-14 * np.diag(gram) + 1e-60)).T
    return combination([vectors], np.linalg.inv(triangle)), np.diag(triangle)


def extended_basis(basis: Array, block: Array, seed: Seed) -> Array:
    """Return an orthonormal basis, in one array, with what `block` adds to it."""
    more, _, _ = orthonormal_complement(
        [ColumnState.of(basis)], ColumnState.of(block.astype(basis.dtype)), seed
    )
    return np.hstack([basis, np.asarray(more)])


def tall_svd(tall: State) -> tuple[State, Array, Array]:
    """Return U, s and V, by a QR of each block and then an SVD of their triangles."""
    triangles = run_pass(_triangle, tall)
    inner, s, vt = np.linalg.svd(np.concatenate(triangles), full_matrices=False)
    parts = np.split(inner, np.cumsum([len(triangle) for triangle in triangles])[:-1])
    return tall.mapped(_rotated, len(s), each(parts)), s, vt.T


def _triangle(block: Array) -> Array:
    return np.asarray(np.linalg.qr(block.astype(np.float64), mode="r"))


def _rotated(block: Array, part: Array) -> Array:
    return np.asarray(np.linalg.qr(block.astype(np.float64))[0] @ part)


def unit_rows(dense: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", dense, dense))
    return np.asarray(dense / np.maximum(lengths, 1e-30)[:, None])
