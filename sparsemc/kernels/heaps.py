"""The best few of many scores. Row k of `scores` and `cols` is a heap, with its worst first."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, subroutine

NO_COLUMN = 2**31 - 1


@subroutine
def is_worse(score: float, col: int, other_score: float, other_col: int) -> bool:
    """A tie goes to the earlier column."""
    return score < other_score or (score == other_score and col > other_col)


@subroutine
def replace_worst(scores: Array, cols: Array, k: int, size: int, score: float, col: int) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and is_worse(
            scores[k, child + 1], cols[k, child + 1], scores[k, child], cols[k, child]
        ):
            child += 1
        if not is_worse(scores[k, child], cols[k, child], score, col):
            break
        scores[k, at], cols[k, at] = scores[k, child], cols[k, child]
        at = child
    scores[k, at], cols[k, at] = score, col


@compiled
def sort_heaps(scores: Array, cols: Array) -> None:
    """Put each row's best first."""
    for k in range(len(scores)):
        for size in range(scores.shape[1] - 1, 0, -1):
            score, col = scores[k, size], int(np.intp(cols[k, size]))
            scores[k, size], cols[k, size] = scores[k, 0], cols[k, 0]
            replace_worst(scores, cols, k, size, score, col)
