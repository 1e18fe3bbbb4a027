"""Each row's best columns, exactly, without a matrix of scores.

Columns come in panels of `LANES`, transposed and sorted by how high they could score. Six rows are scored
against a panel in registers, and a row drops out once no remaining column could enter its list.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.lanes import LANES, load, reaches, splat, store

NO_COLUMN = 2**31 - 1
_GROUP = 6
# A batch of rows shares each tile of panels while it is in cache.
_BATCH, _TILE = 240, 16


@inlined
def _is_worse(score: float, col: int, other_score: float, other_col: int) -> bool:
    return score < other_score or (score == other_score and col > other_col)


@compiled
def _replace_worst(scores: Array, cols: Array, k: int, size: int, score: float, col: int) -> None:
    """Row k is a heap with its worst first."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _is_worse(
            scores[k, child + 1], cols[k, child + 1], scores[k, child], cols[k, child]
        ):
            child += 1
        if not _is_worse(scores[k, child], cols[k, child], score, col):
            break
        scores[k, at], cols[k, at] = scores[k, child], cols[k, child]
        at = child
    scores[k, at], cols[k, at] = score, col


@inlined
def _holds(indices: Array, low: int, stop: int, col: int) -> bool:
    high = stop
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if indices[middle] < col else (low, middle)
    return bool(low < stop and indices[low] == col)


@inlined
def _chance(left: Array, k: int, right: Array, col: int) -> float:
    logit = np.float32(0)
    for d in range(left.shape[1]):
        logit += left[k, d] * right[col, d]
    return np.float32(1) / (np.float32(1) + np.exp(-logit))  # type: ignore[no-any-return]


@compiled
def select_top(
    left: Array,
    seen: Array,
    indices: Array,
    panels: Array,
    offsets: Array,
    positions: Array,
    bounds: Array,
    logit_left: Array,
    logit_right: Array,
    scores: Array,
    cols: Array,
) -> None:
    """Fill in each row's list, best first. A tie goes to the earlier column. Unused places get NO_COLUMN.

    Row k skips `indices[seen[k, 0]:seen[k, 1]]`. `bounds[p]` is the largest norm and offset from panel p on.
    If there are logit factors, a positive score is multiplied by the probability that they give. The columns'
    are in the order of the panels.
    """
    rows, rank, top = len(left), left.shape[1], scores.shape[1]
    scores[:], cols[:] = -np.inf, NO_COLUMN
    active, norms, found = (
        np.empty(_BATCH + _GROUP, np.uintp),
        np.zeros(rows),
        np.empty((_GROUP, LANES), np.float32),
    )
    for k in range(rows):
        for d in range(rank):
            norms[k] += np.float64(left[k, d]) ** 2
    norms = np.sqrt(norms) * (1 + 1e-4)
    for first in range(0, rows, _BATCH):
        for tile in range(0, len(offsets), _TILE):
            count = 0
            for k in range(first, min(first + _BATCH, rows)):
                if norms[k] * bounds[tile, 0] + bounds[tile, 1] >= scores[k, 0]:
                    active[count] = k
                    count += 1
            if not count:
                break
            active[count : count + _GROUP] = active[count - 1]
            for group in range(0, count, _GROUP):
                k0, k1, k2 = active[group], active[group + 1], active[group + 2]
                k3, k4, k5 = active[group + 3], active[group + 4], active[group + 5]
                for panel in range(tile, min(tile + _TILE, len(offsets))):
                    s0 = s1 = s2 = s3 = s4 = s5 = load(offsets, panel, 0)
                    for d in range(np.uintp(rank)):
                        z = load(panels, panel, d)
                        s0, s1 = s0 + splat(left[k0, d], z) * z, s1 + splat(left[k1, d], z) * z
                        s2, s3 = s2 + splat(left[k2, d], z) * z, s3 + splat(left[k3, d], z) * z
                        s4, s5 = s4 + splat(left[k4, d], z) * z, s5 + splat(left[k5, d], z) * z
                    entering = 0
                    for place, (k, panel_scores) in enumerate(
                        ((k0, s0), (k1, s1), (k2, s2), (k3, s3), (k4, s4), (k5, s5))
                    ):
                        if reaches(panel_scores, splat(scores[k, 0], panel_scores)):
                            store(found, place, 0, panel_scores)
                            entering |= 1 << place
                    for place in range(min(_GROUP, count - group) if entering else 0):
                        k = int(np.intp(active[group + place]))
                        for lane in range(LANES if entering >> place & 1 else 0):
                            score, col = found[place, lane], positions[panel * LANES + lane]
                            if (
                                score < scores[k, 0]
                                or col == NO_COLUMN
                                or _holds(indices, seen[k, 0], seen[k, 1], col)
                            ):
                                continue
                            if len(logit_right) and score > 0:
                                score *= _chance(logit_left, k, logit_right, panel * LANES + lane)
                            if _is_worse(scores[k, 0], cols[k, 0], score, col):
                                _replace_worst(scores, cols, k, top, score, col)
    for k in range(rows):
        for size in range(top - 1, 0, -1):
            score, col = scores[k, size], cols[k, size]
            scores[k, size], cols[k, size] = scores[k, 0], cols[k, 0]
            _replace_worst(scores, cols, k, size, score, col)
