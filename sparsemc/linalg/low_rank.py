"""A matrix held as two factors."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.passes import each, run_pass, summed
from sparsemc.matrix.state import RowState


@dataclass(frozen=True)
class LowRank:
    """left @ right.T. `size` is about its norm, where that sets the rounding error of a sum that holds it."""

    left: RowState
    right: Array
    size: float = 0.0

    @staticmethod
    def zero(bounds: Array, cols: int, dtype: DTypeLike) -> "LowRank":
        return LowRank(RowState.zeros(bounds, 0, dtype), np.zeros((cols, 0)))

    @staticmethod
    def random(bounds: Array, cols: int, rank: int, length: float, seed: tuple[int, ...]) -> "LowRank":
        """Return factors whose rows all have this length."""
        seeds = each([(*seed, k + 1) for k in range(len(bounds) - 1)])
        left = RowState.zeros(bounds, rank, np.float64).mapped(_random_rows, rank, length, seeds)
        return LowRank(left, _random_rows(np.empty((cols, rank)), length, (*seed, 0)))

    @property
    def rank(self) -> int:
        return int(self.right.shape[1])

    def __mul__(self, factor: float) -> "LowRank":
        return LowRank(self.left, factor * self.right, abs(factor) * self.size)

    def __add__(self, other: "LowRank") -> "LowRank":
        left = self.left.viewed(side_by_side, self.rank + other.rank, other.left)
        return LowRank(left, np.hstack([self.right, other.right]), self.size + other.size)

    def __sub__(self, other: "LowRank") -> "LowRank":
        return self + other * -1

    def rescaled(self, rows: Array, cols: Array) -> "LowRank":
        return LowRank(self.left.scaled(rows), self.right * cols[:, None])

    def norm(self) -> float:
        """Return the Frobenius norm. A difference of near factors loses no more digits than its entries would."""
        # A Gram matrix is far quicker than QR, and the half of float64's digits that it keeps is all of float32's.
        is_single = self.left.dtype == np.float32
        root = _root(gram_of(self.right)) if is_single or not self.rank else np.linalg.qr(self.right).R.T
        return math.sqrt(sum(run_pass(_turned_squares, self.left, root.astype(self.left.dtype))))

    def principal_rotations(self) -> tuple[Array, Array, Array]:
        return principal_rotations(tall_gram(self.left), gram_of(self.right))

    def balanced(self, rank: int | None = None) -> tuple["LowRank", Array]:
        """Return U·√s and V·√s, and s. They are truncated or padded with zeros to any `rank`."""
        row_rotation, s, col_rotation = self.principal_rotations()
        rank = len(s) if rank is None else rank
        roots = np.sqrt(s)[:, None] * np.eye(len(s), rank)
        left = self.left.mapped(np.matmul, rank, row_rotation @ roots)
        return LowRank(left, self.right @ (col_rotation @ roots)), np.sum(roots**2, axis=0)


def principal_rotations(left_gram: Array, right_gram: Array) -> tuple[Array, Array, Array]:
    """Return P, s and Q such that left·P and right·Q are the singular vectors of left·rightᵀ, for each s above zero."""
    roots = _root(left_gram), _root(right_gram)
    u, s, vt = np.linalg.svd(roots[0].T @ roots[1])
    kept = s > 1e-7 * s.max(initial=0)
    return roots[1] @ vt[kept].T / s[kept], s[kept], roots[0] @ u[:, kept] / s[kept]


def side_by_side(*blocks: Array) -> Array:
    return np.hstack(blocks)


def gram_of(factors: Array) -> Array:
    wide = factors.astype(np.float64, copy=False)
    return np.asarray(wide.T @ wide)


def tall_gram(tall: RowState) -> Array:
    return summed(gram_of, tall)


def inner(first: RowState, second: RowState) -> Array:
    """Return firstᵀ·second."""
    return summed(_inner, first, second)


def _inner(first: Array, second: Array) -> Array:
    return np.asarray(first.T @ second)


def _root(gram: Array) -> Array:
    squares, directions = np.linalg.eigh(gram)
    return np.asarray(directions * np.sqrt(np.maximum(squares, 0)))


def _random_rows(like: Array, length: float, seed: tuple[int, ...]) -> Array:
    return length * unit_rows(np.random.default_rng(seed).standard_normal(like.shape))


def _turned_squares(left: Array, rotation: Array) -> float:
    return float(np.sum((left @ rotation) ** 2, dtype=np.float64))
