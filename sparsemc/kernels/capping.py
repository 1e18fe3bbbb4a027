"""Lists in which no group of columns has more than its cap."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled
from sparsemc.kernels.heaps import NO_COLUMN


@compiled
def extend_within_caps(
    rows: Array,
    found_scores: Array,
    found_cols: Array,
    indptr: Array,
    groups: Array,
    most: Array,
    scores: Array,
    cols: Array,
) -> tuple[Array, Array]:
    """Add the k-th found columns to the list of `rows[k]`, best first, where all their groups have room.

    Groups are in CSR by column, and are numbered after the columns. Return k << 32 | what must be barred in the next
    round, which is the listed columns and the full groups, and whether each list goes on to one.
    """
    first, counts = len(indptr) - 1, np.zeros(len(most), np.int32)
    barred, goes_on = [np.int64(0)][:0], np.zeros(len(rows), np.bool_)
    for k in range(len(rows)):
        row, length = rows[k], 0
        while cols[row, length] != NO_COLUMN:
            for group in groups[indptr[cols[row, length]] : indptr[cols[row, length] + 1]]:
                counts[group - first] += 1
            length += 1
        for at in range(found_cols.shape[1]):
            col = found_cols[k, at]
            if col == NO_COLUMN or length == cols.shape[1]:
                break
            has_room = True
            for group in groups[indptr[col] : indptr[col + 1]]:
                has_room &= counts[group - first] < most[group - first]
            if has_room:
                scores[row, length], cols[row, length] = found_scores[k, at], col
                length += 1
                for group in groups[indptr[col] : indptr[col + 1]]:
                    counts[group - first] += 1
        goes_on[k] = length < cols.shape[1] and found_cols[k, -1] != NO_COLUMN
        for col in cols[row, :length]:
            if goes_on[k]:
                barred.append(k << 32 | col)
            for group in groups[indptr[col] : indptr[col + 1]]:
                if goes_on[k] and counts[group - first] == most[group - first]:
                    barred.append(k << 32 | group)
                counts[group - first] = 0
    return np.array(barred), goes_on
