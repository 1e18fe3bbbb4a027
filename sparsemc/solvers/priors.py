"""Learned priors: a factor's mean is a regression on the sampling pattern, and what is left is its variance."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.lanczos import Lanczos
from sparsemc.linalg.operator import Operator
from sparsemc.linalg.orthogonal import gram_schmidt
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.solvers.regressions import Solution
from sparsemc.solvers.row_rules import Prior, pattern_features

_DIRECTIONS = 30
_STEPS = 8
_SMOOTHING = 5.0
# Rows and columns with fewer entries than this say little about the prior.
_TELLING_DEGREE = 10
SMALLEST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Features:
    """Of each row and each column. `grams` are the sides' weighted Grams.

    `new_row` and `new_col` are the second moments of the features of one without entries, which is taken to be
    like the thin ones of its side, or like any if none is thin.
    """

    rows: RowState
    cols: ColumnState
    new_row: Array
    new_col: Array
    row_rule: Prior
    grams: tuple[Array, Array]


def _weighted(features: Array, degrees: Array) -> Array:
    return np.asarray(features * (degrees / (degrees + _TELLING_DEGREE)).astype(np.float32)[:, None])


@per_matrix
def features(data: Matrix) -> Features:
    svd = Lanczos(_scaled_pattern(data), min(_DIRECTIONS, *data.shape), 1e-2).sketch(_STEPS)
    kept = int(np.count_nonzero(svd.s > 1e-3 * svd.s[0]))
    return _features(data, svd.right.first(kept), svd.s[:kept])


def refreshed_features(data: Matrix, earlier: Prior) -> Features:
    """Move the directions by one step of subspace iteration, so that earlier coefficients still suit them."""
    old, _ = gram_schmidt(earlier.col_vectors.scaled(1 / _scales(data)[1]))
    v, squares = gram_schmidt(_scaled_pattern(data).gram(old, np.float32))
    return _features(data, v, np.sqrt(squares.clip(1e-6)))


def _scales(data: Matrix) -> tuple[Array, Array]:
    rows, cols = (1 / np.sqrt(degrees + _SMOOTHING) for degrees in data.degrees)
    return rows, cols


def _scaled_pattern(data: Matrix) -> Operator:
    return Operator(data.view.without_values(), scales=_scales(data))


def _features(data: Matrix, v: ColumnState, s: Array) -> Features:
    usual = [float(np.log1p(degrees).mean()) for degrees in data.degrees]
    least = [int(degrees[degrees > 0].min()) for degrees in data.degrees]
    vectors = v.scaled(_scales(data)[1]).mapped(np.divide, len(s), s, dtype=np.float32)
    rule = Prior(vectors, usual[0], np.empty((0, 0)), least[0])
    row_degrees, col_degrees = data.view.by_row(data.degrees[0]), ColumnState.of(data.degrees[1])
    rows = rule.features(data.view)
    cols = v.mapped(_col_features, len(s) + 2, col_degrees, least[1], usual[1], dtype=np.float32)
    (row_gram, new_row), (col_gram, new_col) = (
        summed(_grams, rows, row_degrees),
        summed(_grams, cols, col_degrees),
    )
    return Features(
        rows, cols, new_row / new_row[-1, -1], new_col / new_col[-1, -1], rule, (row_gram, col_gram)
    )


def _col_features(v: Array, degrees: Array, least_degree: int, usual_log_degree: float) -> Array:
    return pattern_features(v * (degrees > 0)[:, None], np.maximum(degrees, least_degree), usual_log_degree)


def _grams(own_features: Array, degrees: Array) -> Array:
    return np.stack([feature_gram(own_features, degrees), _thin_gram(own_features, degrees)])


def _thin_gram(own_features: Array, degrees: Array) -> Array:
    weights = (degrees > 0) / degrees.clip(1.0, _TELLING_DEGREE) ** 2
    return np.asarray((own_features * weights.astype(np.float32)[:, None]).T @ own_features)


def newcomer(second_moments: Array, coefficients: Array, variance: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of each lane, for a row or column whose features are unknown too."""
    mean = second_moments[-1] @ coefficients
    explained = np.sum(coefficients * (second_moments @ coefficients), axis=0) - mean**2
    return mean, variance + np.maximum(explained, 0)


def feature_gram(own_features: Array, degrees: Array) -> Array:
    return np.asarray(_weighted(own_features, degrees).T @ own_features, np.float64)


def moments(means: Array, variances: Array, degrees: Array, own_features: Array) -> Array:
    """Return the weighted products of the features with the means, and last the weighted second moments."""
    trust = (degrees / (degrees + _TELLING_DEGREE)).astype(np.float32)
    weighted = means * trust[:, None]
    second = np.einsum("ij,ij->j", weighted, means) + (trust @ variances)[: means.shape[1]]
    return np.vstack([own_features.T @ weighted, second])


def solution_moments(solution: Solution) -> Array:
    assert solution.variances is not None
    assert solution.features is not None
    means = solution.means if solution.offsets is None else solution.means - solution.offsets
    return moments(means, solution.variances, solution.degrees, solution.features)


def learn_prior(found: Array, gram: Array) -> tuple[Array, Array]:
    """Return the regression's coefficients, and each lane's variance about it."""
    cross, squares = found[:-1], found[-1]
    coefficients = np.linalg.solve(gram + np.eye(len(gram)), cross)
    left_over = squares - np.sum(coefficients * (2 * cross - gram @ coefficients), axis=0)
    # The difference is of float32 sums.
    variance = np.maximum(np.maximum(left_over, 1e-6 * squares) / gram[-1, -1], SMALLEST_VARIANCE)
    return np.where(np.abs(coefficients) > 1e-15, coefficients, 0).astype(np.float32), variance
