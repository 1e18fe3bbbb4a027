"""The parameters of the paper's max-norm theorems, each between certified bounds."""

import math

import numpy as np

from sparsemc.linalg.dual_norm import bracket
from sparsemc.linalg.low_rank import LowRank
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.matrix import Matrix
from sparsemc.pattern.weights import Weights, distance_from
from sparsemc.summaries import Summary

_TOL = 5e-3


def max_norm_bounds(data: Matrix, weights: Weights, alpha: float, noise: float, seed: int) -> Summary:
    """`alpha` bounds ‖M‖max. Rows and columns without entries are left out."""
    pattern, (has_row, has_col) = data.view.pattern(), (degrees > 0 for degrees in data.degrees)
    rows, cols = weights.rows * has_row, weights.cols * has_col
    minus_ones = LowRank(pattern.by_row(-1.0 * has_row[:, None]), 1.0 * has_col[:, None])
    debiased = Operator(pattern).rescaled(1 / np.where(has_row, rows, 1), 1 / np.where(has_col, cols, 1))
    tilde = bracket(Operator(debiased.sparse, minus_ones), _TOL, seed)
    distance = bracket(Operator(pattern, LowRank(pattern.by_row(-rows[:, None]), cols[:, None])), _TOL, seed)
    root, weighted_alpha = math.sqrt(has_row.sum() * has_col.sum()), float(alpha * rows.max() * cols.max())
    from_noise = 10 * noise * math.sqrt((has_row.sum() + has_col.sum()) * data.entries)
    spectral = distance_from(Weights(rows, cols), data, seed)
    return Summary(
        lambda_tilde=Summary(lower=tilde[0], upper=tilde[1]),
        lambda_max=Summary(lower=distance[0] / root, upper=distance[1] / root),
        bound_2_3=7.2 * tilde[1] * weighted_alpha**2 + from_noise * weighted_alpha,
        bound_2_4=7.2 * alpha**2 * spectral * root + from_noise * alpha,
        bound_2_4_tightened=7.2 * alpha**2 * min(distance[1], spectral * root) + from_noise * alpha,
        max_norm_assumes=Summary(alpha=alpha, weighted_alpha=weighted_alpha, noise=noise),
    )
