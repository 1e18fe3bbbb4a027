"""How a row's factors follow from its entries. A rule is data, so a saved model can fold new rows in."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.lanes import width_of
from sparsemc.kernels.panels import aligned_zeros, realigned
from sparsemc.kernels.ridge import solve_rows
from sparsemc.linalg.block_products import block_times
from sparsemc.linalg.orthogonal import mean_direction
from sparsemc.matrix.block import Block


def pattern_features(directions: Array, degrees: Array, usual_log_degree: float) -> Array:
    """Return what a prior mean is regressed on: where a row or column sits in the pattern, its degree, and 1."""
    return np.column_stack([directions, np.log1p(degrees) - usual_log_degree, np.ones(len(degrees))]).astype(
        np.float32
    )


def strengths(block: Block, transform: str) -> Block:
    """Return how strongly each count speaks: all alike for "binary", or else its "log" or the count itself."""
    if transform == "binary":
        return block.with_data(np.ones(len(block.data), np.float32))
    counts = np.clip(block.data, 0, 1e12)
    return block.with_data((np.log2(1 + counts) if transform == "log" else counts).astype(np.float32))


@dataclass(frozen=True)
class LinearRule:
    """u = Σ (y − shift − a)·vector / (base + Σ mass), over the row's columns.

    The row's bias a is Σ (y − shift)/(degree + shrinkage), and follows u. Without `shift` there is none.
    """

    vectors: Array
    mass: Array
    base: float
    shift: Array | None = None
    shrinkage: float = 0.0

    column_fields = ("vectors", "mass", "shift")

    def factors(self, block: Block) -> Array:
        values, bias = block.data.astype(np.float64), np.empty((block.rows, 0))
        if self.shift is not None:
            values -= self.shift[block.indices]
            bias = (block.row_sums(values) / (block.degrees + self.shrinkage))[:, None]
            values -= block.per_entry(bias[:, 0])
        mass = self.base + block.row_sums(self.mass[block.indices])
        return np.hstack(
            [block_times(block, self.vectors, values) / np.where(mass > 0, mass, np.inf)[:, None], bias]
        )


@dataclass(frozen=True)
class Prior:
    """A row's prior mean is its pattern features times `coefficients`.

    A degree counts as `least_degree` at least: the regression knows nothing of lower ones.
    """

    col_vectors: Array
    usual_log_degree: float
    coefficients: Array
    least_degree: int = 0

    column_fields = ("col_vectors",)

    def features(self, block: Block) -> Array:
        degrees = np.maximum(block.degrees, self.least_degree)
        return pattern_features(mean_direction(block, self.col_vectors), degrees, self.usual_log_degree)


@dataclass(frozen=True)
class Weighing:
    """Entries weigh alike, or by column. With `confidence` α, an entry y is instead a 1 of
    weight 1 + α·y among zeros of weight 1, and its weight here is the excess.
    """

    col_weights: Array | None = None
    confidence: float | None = None

    column_fields = ("col_weights",)

    def weights(self, block: Block) -> Array | None:
        if self.confidence is not None:
            return np.asarray(np.float32(self.confidence) * block.data)
        if self.col_weights is not None:
            return np.asarray(self.col_weights.take(block.indices))
        return None


@dataclass(frozen=True)
class RidgeRule:
    """A row's ridge regression on the columns' vectors: see `kernels/ridge.py`. Fitting uses it too.

    FactorLayout are the factors and, if `biased`, the row's bias and then a 1 for the column's.
    """

    rank: int
    biased: bool
    columns: Array
    terms: Array
    weighing: Weighing
    posterior_variance: Array | None = None
    noise: float = 0.0
    prior: Prior | None = None

    column_fields = ("columns", "posterior_variance")

    def blank_rows(self, rows: int) -> Array:
        left = aligned_zeros(
            (rows, self.columns.shape[1] * (1 + (self.posterior_variance is not None))), np.float32
        )
        left[:, self.rank + 1 : self.rank + 1 + self.biased] = 1
        return left

    def improve(
        self, block: Block, left: Array, features: Array | None, steps: int, sums: Array | None = None
    ) -> tuple[float, float]:
        data, weights = block.data, self.weighing.weights(block)
        if weights is not None:
            data = data * weights if self.weighing.confidence is None else weights + (data > 0)
        prior = features @ self.prior.coefficients if self.prior and features is not None else None
        columns = realigned(self.columns), realigned(self.posterior_variance), realigned(self.terms)
        pattern = width_of(self.columns), block.indptr, block.indices
        return solve_rows(*pattern, data, weights, *columns, prior, self.noise, steps, left, sums)

    def solve(self, block: Block) -> Array:
        left, features = self.blank_rows(block.rows), self.prior.features(block) if self.prior else None
        # Restarts, because float32 loses conjugacy.
        for _ in range(4):
            self.improve(block, left, features, self.columns.shape[1])
        return left


def value_lanes(left: Array, count: int) -> Array:
    return left[:, :count]


def variance_lanes(left: Array, rank: int) -> Array:
    """Return the row side of the variance: the variances of the factors and bias, and the factors' squares."""
    means, variances = np.hsplit(left, 2)
    return np.hstack([variances[:, : rank + 1], means[:, :rank] ** 2])
