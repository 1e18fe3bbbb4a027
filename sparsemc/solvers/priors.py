"""Learned priors: a factor's mean is a regression on the sampling pattern, and what is left is its variance."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.linalg.lanczos import Lanczos
from sparsemc.linalg.operator import Operator
from sparsemc.linalg.orthogonal import unit_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import NewRowState, RowState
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
    cols: Array
    new_row: Array
    new_col: Array
    row_rule: Prior
    grams: tuple[Array, Array]


def _weighted(features: Array, degrees: Array) -> Array:
    return np.asarray(features * (degrees / (degrees + _TELLING_DEGREE)).astype(np.float32)[:, None])


@per_matrix
def features(data: Matrix) -> Features:
    pattern, _ = _scaled_pattern(data)
    svd = Lanczos(pattern, min(_DIRECTIONS, *data.shape), 1e-2).sketch(_STEPS)
    kept = svd.s > 1e-3 * svd.s[0]
    return _features(data, svd.v[:, kept], svd.s[kept])


def refreshed_features(data: Matrix, earlier: Prior) -> Features:
    """Move the directions by one step of subspace iteration, so that earlier coefficients still suit them."""
    pattern, col_scale = _scaled_pattern(data)
    old = np.linalg.qr(earlier.col_vectors / col_scale[:, None])
    v, triangle = np.linalg.qr(pattern.gram(old.Q * np.copysign(1, np.diag(old.R)), np.float32))
    squares = np.diag(triangle)
    return _features(data, v * np.copysign(1, squares), np.sqrt(np.abs(squares).clip(1e-6)))


def _scaled_pattern(data: Matrix) -> tuple[Operator, Array]:
    row_scale, col_scale = (1 / np.sqrt(degrees + _SMOOTHING) for degrees in data.degrees)
    return Operator(data.view.pattern().rescaled(row_scale=row_scale, col_scale=col_scale)), col_scale


def _features(data: Matrix, v: Array, s: Array) -> Features:
    usual = [float(np.log1p(degrees).mean()) for degrees in data.degrees]
    vectors = v / s / np.sqrt(data.degrees[1] + _SMOOTHING)[:, None]
    least = [int(degrees[degrees > 0].min()) for degrees in data.degrees]
    rule = Prior(vectors.astype(np.float32), usual[0], np.empty((0, 0)), least[0])
    rows = NewRowState(data.view.bounds, (len(s) + 2,), np.float32)
    row_gram, new_row = added(run_pass(_describe_rows, data.view.without_values(), rule, rows))
    degrees = data.degrees[1]
    cols = pattern_features(unit_rows(v) * (degrees > 0)[:, None], np.maximum(degrees, least[1]), usual[1])
    new_col = _thin_gram(cols, degrees)
    grams = row_gram, feature_gram(cols, degrees)
    return Features(rows.state, cols, new_row / new_row[-1, -1], new_col / new_col[-1, -1], rule, grams)


def _describe_rows(block: Block, rule: Prior, out: Array) -> Array:
    out[:] = rule.features(block)
    return np.stack([feature_gram(out, block.degrees), _thin_gram(out, block.degrees)])


def _thin_gram(own_features: Array, degrees: Array) -> Array:
    return np.asarray(
        (own_features.T * ((degrees > 0) / degrees.clip(1.0, _TELLING_DEGREE) ** 2)) @ own_features
    )


def newcomer(second_moments: Array, coefficients: Array, variance: Array) -> tuple[Array, Array]:
    """Return the mean and the variance of each lane, for a row or column whose features are unknown too."""
    mean = second_moments[-1] @ coefficients
    explained = np.sum(coefficients * (second_moments @ coefficients), axis=0) - mean**2
    return mean, variance + np.maximum(explained, 0)


def feature_gram(own_features: Array, degrees: Array) -> Array:
    return np.asarray(_weighted(own_features, degrees).T @ own_features, np.float64)


def moments(means: Array, variances: Array, degrees: Array, own_features: Array) -> Array:
    """Return the weighted products of the features with the means, and last the weighted second moments."""
    weighted = _weighted(own_features, degrees)
    return np.vstack([weighted.T @ means, weighted[:, -1] @ (means * means + variances)])


def learn_prior(found: Array, gram: Array) -> tuple[Array, Array]:
    """Return the regression's coefficients, and each lane's variance about it."""
    cross, squares = found[:-1], found[-1]
    coefficients = np.linalg.solve(gram + np.eye(len(gram)), cross)
    left_over = squares - np.sum(coefficients * (2 * cross - gram @ coefficients), axis=0)
    # The difference is of float32 sums.
    variance = np.maximum(np.maximum(left_over, 1e-6 * squares) / gram[-1, -1], SMALLEST_VARIANCE)
    return np.where(np.abs(coefficients) > 1e-15, coefficients, 0).astype(np.float32), variance
