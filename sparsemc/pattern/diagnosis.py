"""What the sampling pattern says about how well the matrix can be recovered."""

import math

import numpy as np

from sparsemc.advice import worded
from sparsemc.arrays import Array
from sparsemc.execution.progress import stage
from sparsemc.linalg.dual_norm import bracket
from sparsemc.linalg.lanczos import Lanczos
from sparsemc.linalg.low_rank import LowRank
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.matrix import Matrix
from sparsemc.pattern.components import components
from sparsemc.pattern.weights import Weights, distance_from
from sparsemc.summaries import Summary, figures_text

# A uniformly random pattern has λ′ between 1 and √2.
_EVEN_LAMBDA = 1.6
_TOL = 5e-3


class Diagnosis(Summary):
    """The figures of `diagnose`. `weights` is the W that they are for."""

    weights: Weights

    def __repr__(self) -> str:
        return figures_text(self)


def diagnosis(
    matrix: Matrix,
    seed: int,
    weights: Weights | None = None,
    rank: int = 1,
    noise: float = 0.0,
    largest: float | None = None,
) -> Diagnosis:
    with stage("Measuring the pattern"):
        found = _measure(matrix, weights, seed)
    found.update(_bound(found, rank, noise, matrix.largest if largest is None else largest))
    found["meaning"] = _meaning(found)
    return found


def _measure(matrix: Matrix, weights: Weights | None, seed: int) -> Diagnosis:
    (rows, cols), entries, parts = matrix.shape, matrix.entries, components(matrix)
    top = Lanczos(Operator(matrix.view.without_values()), min(2, rows, cols), 1e-4, seed).solve()
    # By Eckart and Young, the best rank-1 W leaves the second singular value.
    distance = distance_from(weights, matrix, seed) if weights else float(top.s[1:].sum())
    nu = math.sqrt(max(degrees.max() for degrees in matrix.degrees))
    normaliser = math.sqrt(rows * cols / (entries * (rows + cols)))
    found = Diagnosis(
        rows=rows,
        cols=cols,
        entries=entries,
        density=entries / (rows * cols),
        row_degrees=_spread(matrix.degrees[0]),
        col_degrees=_spread(matrix.degrees[1]),
        components=len(parts),
        largest_component=float(parts.entries[0] / entries),
        nu=nu,
        sigma1=float(top.s[0]),
    )
    found |= {
        "lambda": distance,
        "nu_normalised": normaliser * nu,
        "lambda_normalised": normaliser * distance,
    }
    found.weights = weights or Weights(top.s[0] * np.abs(top.u[:, 0]), np.abs(top.v[:, 0]))
    return found


def _spread(degrees: Array) -> Summary:
    return Summary(
        min=int(degrees.min()),
        median=float(np.median(degrees)),
        mean=float(degrees.mean()),
        max=int(degrees.max()),
        empty=int(np.count_nonzero(degrees == 0)),
    )


def _bound(found: Diagnosis, rank: int, noise: float, largest: float) -> Summary:
    """Bound ‖W∘(M̂ − M)‖_F. Guessing zero errs by at most γ‖W‖_F, so only a bound below that informs."""
    from_pattern = 2 * math.sqrt(2) * rank * found["lambda"] * largest
    bound = from_pattern + 4 * math.sqrt(2 * rank * math.log(found.rows + found.cols)) * found.nu * noise
    trivial = largest * found.weights.norm
    return Summary(
        bound=bound,
        bound_relative=bound / trivial if trivial else None,
        bound_informative=bool(
            bound < trivial and (found.components == 1 or found.weights.cols.min() > 1e-6)
        ),
        bound_assumes=Summary(rank=rank, noise=noise, largest=largest),
    )


def _meaning(found: Diagnosis) -> str:
    skew = max(side.max / max(side.median, 1) for side in (found.row_degrees, found.col_degrees))
    if found.lambda_normalised > _EVEN_LAMBDA:
        verdict = "is far from any rank-1 pattern, so de-biasing removes only part of a projection's bias"
    elif skew > 3:
        verdict = "is uneven but close to rank 1, so a plain projection is biased and de-biasing mends that"
    else:
        verdict = "is about as even as a random one, so projection has little bias to remove"
    sentences = [
        f"The sampling {verdict} (λ′ = {found.lambda_normalised:.3g}, where uniform sampling gives 1 to 1.4; the "
        f"fullest row or column has {skew:,.1f} times the median's entries)."
    ]
    if found.components > 1:
        sentences.append(
            f"It falls into {found.components:,} separate parts, the largest with {found.largest_component:.1%} of "
            "the entries, and no method can relate one part to another."
        )
    rank = found.bound_assumes.rank
    if found.bound_informative:
        noise, percent = found.bound_assumes.noise, max(math.ceil(100 * found.bound_relative), 1)
        sentences.append(
            f"At rank {rank} and {f'with noise {noise:g}' if noise else 'without noise'}, Theorem 2.1 keeps the "
            f"literal estimate's weighted RMS error under {percent}% of the largest entry."
        )
        if not noise:
            sentences.append("Noise adds to that: give its standard deviation with --noise.")
    else:
        sentences.append(f"At rank {rank}, Theorem 2.1 promises nothing here.")
    return worded(" ".join(sentences))


def max_norm_bounds(data: Matrix, weights: Weights, alpha: float, noise: float, seed: int) -> Summary:
    """`alpha` bounds ‖M‖max. Rows and columns without entries are left out."""
    pattern, (has_row, has_col) = data.view.without_values(), (degrees > 0 for degrees in data.degrees)
    rows, cols = weights.rows * has_row, weights.cols * has_col
    minus_ones = LowRank(pattern.by_row(-1.0 * has_row[:, None]), 1.0 * has_col[:, None])
    scales = 1 / np.where(has_row, rows, 1), 1 / np.where(has_col, cols, 1)
    tilde = bracket(Operator(pattern, minus_ones, scales), _TOL, seed)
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
