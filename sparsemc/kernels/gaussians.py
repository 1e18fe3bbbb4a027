"""The blanks of each row of a table, given its other cells, under a mixture of Gaussians.

With P a component's precision and r a row's deviations from its mean, with zeros at the blanks m, the blanks have the
covariance P[m, m]⁻¹ and deviate by −P[m, m]⁻¹·(P·r)[m].
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined


@inlined
def _invert_root(precision: Array, blanks: Array, count: int, root: Array) -> float:
    """Leave the inverse of Cholesky's factor of P[m, m] in `root`, and return the log of that factor's determinant."""
    log_determinant = 0.0
    for a in range(count):
        for b in range(a + 1):
            left = precision[blanks[a], blanks[b]]
            for c in range(b):
                left -= root[a, c] * root[b, c]
            root[a, b] = left / root[b, b] if b < a else np.sqrt(max(left, 1e-12))
        log_determinant += np.log(root[a, a])
    for a in range(count):
        root[a, a] = 1 / root[a, a]
        for b in range(a):
            total = 0.0
            for c in range(b, a):
                total += root[a, c] * root[c, b]
            root[a, b] = -total * root[a, a]
    return log_determinant


@compiled
def condition(
    is_blank: Array,
    pulls: Array,
    precisions: Array,
    row_weights: Array,
    normals: Array,
    deviations: Array,
    variances: Array,
    chances: Array,
    spreads: Array,
) -> None:
    """Fill in the blanks' `deviations` and `variances`. Those and `pulls`, or P·r, are components × rows × columns.

    `chances` come as each component's log density with the blanks at its mean, and leave as its share of the row.
    The blanks' covariances are added to `spreads`, by that share times the row's weight. With `normals`, the
    deviations are a draw and not a mean.
    """
    components, rows, cols = pulls.shape
    blanks, roots, halfway = np.empty(cols, np.intp), np.empty((components, cols, cols)), np.empty(cols)
    for i in range(rows):
        count = 0
        for j in range(cols):
            blanks[count] = j
            count += is_blank[i, j]
        largest, total = -np.inf, 0.0
        for k in range(components):
            root = roots[k]
            chances[k, i] -= _invert_root(precisions[k], blanks, count, root)
            for a in range(count):
                pulled = 0.0
                for b in range(a + 1):
                    pulled += root[a, b] * pulls[k, i, blanks[b]]
                chances[k, i] += pulled * pulled / 2
                halfway[a] = normals[i, blanks[a]] - pulled if len(normals) else -pulled
            for a in range(count):
                for b in range(a + 1):
                    deviations[k, i, blanks[b]] += root[a, b] * halfway[a]
                    variances[k, i, blanks[b]] += root[a, b] * root[a, b]
            largest = max(largest, chances[k, i])
        for k in range(components):
            chances[k, i] = np.exp(chances[k, i] - largest)
            total += chances[k, i]
        for k in range(components):
            chances[k, i] /= total
            weight = chances[k, i] * row_weights[i]
            for a in range(count if weight > 1e-6 else 0):
                for b in range(a + 1):
                    covariance = 0.0
                    for c in range(a, count):
                        covariance += roots[k, c, a] * roots[k, c, b]
                    spreads[k, blanks[a], blanks[b]] += weight * covariance
                    spreads[k, blanks[b], blanks[a]] += weight * covariance * (b < a)
