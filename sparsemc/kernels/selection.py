"""Each row's best columns, exactly, without a matrix of scores.

Columns come in panels of `LANES`, transposed and sorted by how high they could score. Six rows are scored
against a panel in registers, and a row drops out once no remaining column could enter its list.
"""

from typing import NamedTuple

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined, subroutine
from sparsemc.kernels.heaps import NO_COLUMN, is_worse, replace_worst
from sparsemc.kernels.lanes import LANES, load, reaches, splat, store, total
from sparsemc.kernels.spreading import Sparse, Tally, spread
from sparsemc.kernels.words import prefetch

_GROUP = 6
# A batch of rows shares each tile of panels while it is in cache.
_BATCH, _TILE = 240, 16
# Candidates are sifted this many at a time.
_RUN = 64


class Rules(NamedTuple):
    """What each row may be offered.

    Attributes:
        indptr, barred: In CSR, the columns that a row skips, and any groups that it does. They ascend.
        is_allowed: By column, or empty if all are.
        group_indptr, groups: In CSR, each column's groups, which are numbered after the columns. Or empty.
    """

    indptr: Array
    barred: Array
    is_allowed: Array
    group_indptr: Array
    groups: Array


@subroutine
def _holds(ascending: Array, low: int, stop: int, wanted: int) -> bool:
    high = stop
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < wanted else (low, middle)
    return bool(low < stop and ascending[low] == wanted)


@subroutine
def _is_barred(rules: Rules, k: int, col: int) -> bool:
    indptr, barred, is_allowed, group_indptr, groups = rules
    if len(is_allowed) and not is_allowed[col]:
        return True
    found = _holds(barred, indptr[k], indptr[k + 1], col)
    if len(groups):
        for at in range(group_indptr[col], group_indptr[col + 1]):
            found |= _holds(barred, indptr[k], indptr[k + 1], groups[at])
    return found


@subroutine
def _chance(left: Array, k: int, right: Array, col: int) -> float:
    logit = np.float32(0)
    for d in range(left.shape[1]):
        logit += left[k, d] * right[col, d]
    return np.float32(1) / (np.float32(1) + np.exp(-logit))  # type: ignore[no-any-return]


@compiled
def select_top(
    left: Array,
    rules: Rules,
    settled: Array,
    panels: Array,
    offsets: Array,
    positions: Array,
    bounds: Array,
    logit_left: Array,
    logit_right: Array,
    scores: Array,
    cols: Array,
) -> None:
    """Put each row's best columns into its heap.

    It skips the cells that `select_linked` has `settled`. `bounds[p]` is the largest norm and offset from panel p on.
    If there are logit factors, a positive score is multiplied by the probability that they give. The columns'
    are in the order of the panels.
    """
    rows, rank, top = len(left), panels.shape[1] // LANES, scores.shape[1]
    active, norms = np.empty(_BATCH + _GROUP, np.uintp), np.empty(rows)
    found = np.empty((_GROUP, LANES), np.float32)
    for k in range(rows):
        squares = 0.0
        for d in range(rank):
            squares += np.float64(left[k, d]) * left[k, d]
        norms[k] = np.sqrt(squares) * (1 + 1e-4)
    for first in range(0, rows, _BATCH):
        for tile in range(0, len(offsets), _TILE):
            count = 0
            for k in range(first, min(first + _BATCH, rows)):
                if norms[k] * bounds[tile, 0] + bounds[tile, 1] >= scores[k, 0]:
                    active[count] = k
                    count += 1
            if not count:
                break
            for spare in range(count, count + _GROUP):  # quicker to compile than a slice
                active[spare] = active[count - 1]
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
                            score, col = found[place, lane], int(np.intp(positions[panel * LANES + lane]))
                            if (
                                score < scores[k, 0]
                                or col == NO_COLUMN
                                or _is_barred(rules, k, col)
                                or _holds(settled, 0, len(settled), k << 32 | col)
                            ):
                                continue
                            if len(logit_right) and score > 0:
                                score *= _chance(logit_left, k, logit_right, panel * LANES + lane)
                            if is_worse(scores[k, 0], cols[k, 0], score, col):
                                replace_worst(scores, cols, k, top, score, col)


@compiled
def select_linked(
    left: Array,
    rules: Rules,
    sparse: Sparse,
    tally: Tally,
    unit: float,
    spans: Array,
    candidates: Array,
    first: int,
    reach: Array,
    places: Array,
    vectors: Array,
    logit_left: Array,
    logit_right: Array,
    scores: Array,
    cols: Array,
) -> Array:
    """Begin each row's heap with the columns that have a sparse score too, which counts in this `unit`.

    Return row << 32 | column for those that `select_top` must then skip, as their factors alone might get them in.
    With `spans`, row k is instead offered `candidates[spans[k, 0]:spans[k, 1]]`, and no others.
    The stripe's columns are numbered from `first`. `reach` has each one's norm and offset, and `places` its row of
    `vectors` and of the logits.
    """
    sums, met = tally
    settled, count = np.empty(64, np.int64), 0
    hopeful, ceilings = np.empty(_RUN, np.uint32), np.empty(_RUN, np.float32)
    for k in range(len(left)):
        squares = np.float32(0)
        for d in range(left.shape[1]):
            squares += left[k, d] * left[k, d]
        norm, scale = np.sqrt(squares) * np.float32(1 + 1e-4), np.float32(1 / unit)
        reached = spread(sparse, k, tally) if len(sparse.indices) else 0
        _put_strongest_first(met, reached, sums)
        offered, start, stop = met, 0, reached
        if len(spans):
            offered, start, stop = candidates, spans[k, 0], spans[k, 1]
        if count + stop - start > len(settled):
            settled = _lengthened(settled, 2 * count + stop - start)
        # Most cannot get in. They are sifted out without a branch, so that reads from memory overlap.
        for run in range(start, stop, len(hopeful)):
            kept, bar = 0, scores[k, 0]
            for at in range(run, min(run + len(hopeful), stop)):
                col = offered[at]
                j = min(np.uintp(np.intp(col) - first), np.uintp(len(places)))
                hopeful[kept] = col
                ceilings[kept] = norm * reach[j, 0] + reach[j, 1] + max(scale * sums[col], np.float32(0))
                kept += (ceilings[kept] >= bar) & (ceilings[kept] > -np.inf)
            for at in range(kept):
                for d in range(0, vectors.shape[1], LANES):
                    prefetch(vectors, places[np.intp(hopeful[at]) - first] * vectors.shape[1] + d)
            for at in range(kept):
                if ceilings[at] < scores[k, 0]:
                    continue
                col = int(np.intp(hopeful[at]))
                j = np.uintp(col - first)
                terms = splat(0, left)
                for panel in range(left.shape[1] // LANES):
                    terms = terms + load(left, k, panel) * load(vectors, places[j], panel)
                dense = total(terms) + reach[j, 1]
                # The margin covers the other order in which `select_top` adds up.
                if dense + 1e-4 * (norm * reach[j, 0] + abs(reach[j, 1])) >= scores[k, 0]:
                    settled[count] = k << 32 | col
                    count += 1
                score = dense + scale * sums[col]
                if score < scores[k, 0] or _is_barred(rules, k, col):
                    continue
                if len(logit_right) and score > 0:
                    score *= _chance(logit_left, k, logit_right, int(np.intp(places[j])))
                if is_worse(scores[k, 0], cols[k, 0], score, col):
                    replace_worst(scores, cols, k, scores.shape[1], score, col)
        for at in range(reached):
            sums[met[at]] = 0
        count = 0 if len(spans) else count
    return settled[:count]


@subroutine
def _put_strongest_first(met: Array, count: int, sums: Array) -> None:
    """They raise the bar for the rest."""
    largest, front = np.float32(0), 0
    for at in range(count):
        if sums[met[at]] > np.float32(0.4) * largest:
            largest = max(largest, sums[met[at]])
            met[front], met[at] = met[at], met[front]
            front += 1


@inlined
def _lengthened(array: Array, length: int) -> Array:
    longer = np.empty(length, array.dtype)
    for at in range(len(array)):
        longer[at] = array[at]
    return longer
