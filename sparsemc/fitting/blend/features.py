"""Which kinds of column go together in a row: a correspondence analysis of the pattern, in the columns' features.

It finds scores e = design × coefficients whose correlation λ between two entries of a row is greatest. An entry in
column i then raises the odds of column j by Σ λ·eᵢ·eⱼ, however few entries j has.
"""

from collections.abc import Sequence

import numpy as np

from sparsemc.arrays import Array, SparseRows
from sparsemc.fitting.blend.part import Factors, Term
from sparsemc.fitting.features.design import Design, col_design
from sparsemc.linalg.low_rank import inner
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState

FEATURES = "features"
_MOST_RANK, _SPARE, _STEPS = 32, 16, 4
# A correlation under this share of the largest is left out.
_WEAKEST = 0.03
# A term counts as if this many more entries had it, so that rare ones cannot lead.
_SMOOTHING = 30.0


def feature_parts(data: Matrix, weighings: Sequence[str]) -> list[Factors]:
    """Return the part, unless there are no features that differ between the columns."""
    design = col_design(data)
    if design is None or not len(design.groups):
        return []
    degrees, row_weights = data.degrees[1], 1 / np.maximum(data.degrees[0] - 1, 1)
    pattern = data.view.without_values()
    pairs = Operator(pattern, scales=(np.sqrt(row_weights), np.ones(len(degrees))))
    coefficients = _leading_coefficients(design, pairs, degrees)
    scores = design.times(coefficients).copied()
    # An entry is paired with itself too, which says nothing.
    with_itself = column_sums(pattern.of_row_weights(row_weights))
    together = inner(scores, pairs.gram(scores, np.float32)) - inner(scores, scores.scaled(with_itself))
    spread = inner(scores, scores.scaled(degrees))
    spread += (1e-4 * np.trace(spread) / len(spread) + 1e-9) * np.eye(len(spread))
    whitening = np.linalg.inv(np.linalg.cholesky(spread)).T
    correlations, rotation = np.linalg.eigh(whitening.T @ together @ whitening)
    rotation = whitening @ rotation
    best = np.argsort(-correlations)[:_MOST_RANK]
    best = best[correlations[best] > max(_WEAKEST * correlations.max(), 1e-6)]
    if not len(best):
        return []
    # Sizes like those of the projection's factors, for top-k to prune well.
    sizes = np.sqrt((degrees + degrees.mean()) * degrees.mean() * 2).astype(np.float32)
    into = scores.mapped(np.matmul, len(best), rotation[:, best] * np.sqrt(correlations[best]))
    terms = [Term(FEATURES, one, 0.3 * (one == "all"), np.ones(len(best)), one == "all") for one in weighings]
    return [Factors(into, into.scaled(sizes), terms)]


def _leading_coefficients(design: Design[ColumnState], pairs: Operator, degrees: Array) -> Array:
    """Iterate on a subspace. The last row is the intercept, which centres the scores."""
    sums, squares = summed(_term_moments, design.blocks, ColumnState.of(degrees))
    means = sums / degrees.sum()
    spreads = np.sqrt((squares - sums * means).clip(0) + _SMOOTHING)[:, None]
    basis = np.random.default_rng(0).standard_normal((len(sums), min(_MOST_RANK + _SPARE, len(sums))))
    for step in range(_STEPS + 1):
        coefficients = np.linalg.qr(basis)[0] / spreads
        coefficients = np.vstack([coefficients, -means @ coefficients])
        if step < _STEPS:
            images = summed(
                _transposed_product,
                design.blocks,
                pairs.gram(design.times(coefficients).copied(), np.float32),
            )
            basis = (images[:-1] - means[:, None] * images[-1]) / spreads
    return np.asarray(coefficients)


def _term_moments(block: SparseRows, degrees: Array) -> Array:
    return np.stack([block.T @ degrees, (block**2).T @ degrees])


def _transposed_product(block: SparseRows, lanes: Array) -> Array:
    return np.vstack([block.T @ lanes, lanes.sum(axis=0)])
