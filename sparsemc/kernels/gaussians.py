"""The blanks of each row of a table, given its other cells, under a mixture of Gaussians.

With P a component's precision and r a row's deviations from its mean, with zeros at the blanks m, the blanks have the
covariance P[m, m]⁻¹ and deviate by −P[m, m]⁻¹·(P·r)[m].
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined

_ONE = np.uintp(1)


@inlined
def _invert_root(precision: Array, blanks: Array, count: np.uintp, root: Array) -> float:
    """Leave the inverse of Cholesky's factor of P[m, m] in `root`, and return the log of that factor's determinant."""
    log_determinant, product = 0.0, 1.0
    for a in range(count):
        pivot = precision[blanks[a], blanks[a]]
        for b in range(a):
            left = precision[blanks[a], blanks[b]]
            for c in range(b):
                left -= root[a, c] * root[b, c]
            root[a, b] = left * root[b, b]  # the diagonal is inverted as it is found
            pivot -= root[a, b] * root[a, b]
        pivot = max(pivot, 1e-12)
        root[a, a], product = 1 / np.sqrt(pivot), product * pivot
        # A logarithm is slow, so one is taken of as many pivots as it can be.
        if not 1e-200 < product < 1e200:
            log_determinant, product = log_determinant + np.log(product), 1.0
    for a in range(count):
        for b in range(a):
            total = 0.0
            for c in range(np.uintp(b), np.uintp(a)):
                total += root[a, c] * root[c, b]
            root[a, b] = -total * root[a, a]
    return (log_determinant + np.log(product)) / 2  # type: ignore[no-any-return]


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
    With `row_weights`, the blanks' covariances are added to the lower triangles of `spreads`, by that share times the
    row's weight, and `variances` are left alone. With `normals`, the deviations are a draw and not a mean.
    """
    components, rows, cols = pulls.shape
    blanks, roots, halfway = np.empty(cols, np.uintp), np.empty((components, cols, cols)), np.empty(cols)
    for i in range(np.uintp(rows)):
        count = np.uintp(0)
        for j in range(np.uintp(cols)):
            blanks[count] = j
            count += np.uintp(is_blank[i, j])
        largest, total = -np.inf, 0.0
        for k in range(np.uintp(components)):
            root = roots[k]
            log_density = chances[k, i] - _invert_root(precisions[k], blanks, count, root)
            for a in range(count):
                pulled = 0.0
                for b in range(np.uintp(a) + _ONE):
                    pulled += root[a, b] * pulls[k, i, blanks[b]]
                log_density += pulled * pulled / 2
                halfway[a] = normals[i, blanks[a]] - pulled if len(normals) else -pulled
            for b in range(count):
                deviation = variance = 0.0
                for a in range(np.uintp(b), count):
                    deviation += root[a, b] * halfway[a]
                    variance += root[a, b] * root[a, b]
                deviations[k, i, blanks[b]] = deviation
                if not len(row_weights):
                    variances[k, i, blanks[b]] = variance
            chances[k, i], largest = log_density, max(largest, log_density)
        for k in range(np.uintp(components)):
            chances[k, i] = np.exp(chances[k, i] - largest)
            total += chances[k, i]
        for k in range(np.uintp(components)):
            chances[k, i] /= total
            weight = chances[k, i] * row_weights[i] if len(row_weights) else 0.0
            for a in range(count if weight > 1e-6 else np.uintp(0)):
                for b in range(np.uintp(a) + _ONE):
                    covariance = 0.0
                    for c in range(np.uintp(a), count):
                        covariance += roots[k, c, a] * roots[k, c, b]
                    spreads[k, blanks[a], blanks[b]] += weight * covariance
