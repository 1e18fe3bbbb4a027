"""A model's singular values and coherence, and the entries that the usual rules ask for, under uniform sampling."""

import math

import numpy as np

from sparsemc.arrays import Array
from sparsemc.linalg.low_rank import principal_rotations, tall_gram
from sparsemc.matrix.passes import run_pass
from sparsemc.model.estimate import Estimate
from sparsemc.summaries import Summary

# A dimension with less than this share of the largest singular value is not counted in the rank.
_NEGLIGIBLE = 0.01


def spectrum(estimate: Estimate) -> Summary:
    """μ is the largest squared row norm of U, or of V, times that side's length over the rank. It is at least 1."""
    left = estimate.values.left.first(estimate.rank)
    right = estimate.values.right.first(estimate.rank).resized(len(estimate.values.right) - 1)
    row_rotation, s, col_rotation = principal_rotations(tall_gram(left), tall_gram(right))
    rank, coherence = int(np.count_nonzero(s >= _NEGLIGIBLE * s.max(initial=0))), None
    if rank:
        rows = len(left) * max(run_pass(_longest, left, row_rotation[:, :rank]))
        coherence = max(rows, len(right) * max(run_pass(_longest, right, col_rotation[:, :rank]))) / rank
    return Summary(singular_values=s.tolist(), effective_rank=rank, coherence=coherence)


def _longest(factors: Array, rotation: Array) -> float:
    rotated = factors[:, : len(rotation)] @ rotation
    return float(np.einsum("ij,ij->i", rotated, rotated).max())


def sample_sizes(shape: tuple[int, int], rank: int, coherence: float | None) -> Summary:
    """An unknown coherence is taken at its best, which is 1."""
    sides = sum(shape)
    freedom = rank * (sides - rank)
    return Summary(
        rank=rank,
        degrees_of_freedom=freedom,
        gaussian=3 * freedom + 1,
        cover=math.ceil(sides * math.log(sides)),
        exact_completion=math.ceil((coherence or 1) * rank * sides * math.log(sides) ** 2),
    )
