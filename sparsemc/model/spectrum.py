"""The singular values of a model's low-rank part, and its coherence."""

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.figures import Figures
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import RowState
from sparsemc.model.estimate import Estimate

# A dimension with less than this share of the largest singular value is not counted in the rank.
_NEGLIGIBLE = 0.01


def principal_turns(left: RowState, right: Array) -> tuple[Array, Array, Array]:
    """Return P, s and Q such that left·P and right·Q are the singular vectors of left·rightᵀ, for s above zero."""
    rank = right.shape[1]
    roots = []
    for gram in (added(run_pass(_gram, left, rank)), _gram(right, rank)):
        squares, directions = np.linalg.eigh(gram)
        roots.append(directions * np.sqrt(np.maximum(squares, 0)))
    u, s, vt = np.linalg.svd(roots[0].T @ roots[1])
    kept = s > 1e-7 * s.max(initial=0)
    return roots[1] @ vt[kept].T / s[kept], s[kept], roots[0] @ u[:, kept] / s[kept]


def spectrum(estimate: Estimate) -> Figures:
    """μ is the largest squared row norm of U, or of V, times that side's length over the rank. It is at least 1."""
    left, right = estimate.values.left, estimate.values.right[:-1, : estimate.rank]
    row_turn, s, col_turn = principal_turns(left, right)
    rank, coherence = int(np.count_nonzero(s >= _NEGLIGIBLE * s.max(initial=0))), None
    if rank:
        rows = len(left) * max(run_pass(_longest, left, row_turn[:, :rank]))
        coherence = max(rows, len(right) * _longest(right, col_turn[:, :rank])) / rank
    return Figures(singular_values=s.tolist(), effective_rank=rank, coherence=coherence)


def _gram(factors: Array, rank: int) -> Array:
    wide = factors[:, :rank].astype(np.float64)
    return np.asarray(wide.T @ wide)


def _longest(factors: Array, turn: Array) -> float:
    return float(np.sum((factors[:, : len(turn)] @ turn) ** 2, axis=1).max())
