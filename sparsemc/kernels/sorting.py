"""Kernels that turn a log into CSR blocks.

A record is a row of int64: row << 32 | column, the bits of the value, and perhaps those of the time.
"""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled

LAST, SUM, MEAN, ALL, LATEST = range(5)
_DAY = 86400
_COLUMN = 0xFFFFFFFF


@compiled
def deal_records(
    row: Array, col: Array, value: Array, time: Array, block_of_row: Array, cursor: Array, records: Array
) -> None:
    """Write each entry at its block's cursor, keeping their order."""
    numbers = records.view(np.float64)
    for e in range(len(row)):
        block = block_of_row[row[e]]
        at = cursor[block]
        cursor[block] = at + 1
        records[at, 0] = np.int64(row[e]) << 32 | np.int64(col[e])
        numbers[at, 1] = value[e] if len(value) else 1.0
        if records.shape[1] > 2:
            numbers[at, 2] = time[e] if len(time) else np.nan


@compiled
def order_by_cell(records: Array, first_row: int, rows: int, cols: int) -> Array:
    """Return the stable order by row and column, from two counting sorts."""
    row_cursor, col_cursor = np.zeros(rows + 1, np.int64), np.zeros(cols + 1, np.int64)
    for e in range(len(records)):
        row_cursor[(records[e, 0] >> 32) - first_row + 1] += 1
        col_cursor[(records[e, 0] & _COLUMN) + 1] += 1
    for i in range(rows):
        row_cursor[i + 1] += row_cursor[i]
    for j in range(cols):
        col_cursor[j + 1] += col_cursor[j]
    by_column = np.empty(len(records), np.int64)
    for e in range(len(records)):
        j = records[e, 0] & _COLUMN
        by_column[col_cursor[j]] = ((records[e, 0] >> 32) - first_row) << 32 | e
        col_cursor[j] += 1
    order = np.empty(len(records), np.uint32)
    for tagged in by_column:
        order[row_cursor[tagged >> 32]] = tagged & _COLUMN
        row_cursor[tagged >> 32] += 1
    return order


@compiled
def merged_order(records: Array, in_order: int, order_of_rest: Array) -> Array:
    """Return the stable order of records whose first `in_order` are sorted already."""
    order, early = np.empty(len(records), np.uint32), 0
    for k, late in enumerate(order_of_rest):
        while early < in_order and records[early, 0] <= records[in_order + late, 0]:
            order[early + k] = early
            early += 1
        order[early + k] = in_order + late
    for e in range(early, in_order):
        order[e + len(order_of_rest)] = e
    return order


@compiled
def resolve_repeats(
    records: Array,
    counts: Array,
    first_row: int,
    rule: int,
    indptr: Array,
    indices: Array,
    data: Array,
    time: Array,
) -> int:
    """Write one entry for each cell of sorted records. Return the first record that repeats one, or -1.

    For a mean, `counts` says how many lines each record stands for, and is rewritten for the entries.
    `LATEST` is `LAST` for records in no order. Of two at one moment it takes the larger value, and it returns the
    first record whose cell has two values that only their order could decide between.
    """
    numbers = records.view(np.float64)
    timed = records.shape[1] > 2
    at = first_repeat = tied_after = -1
    for e in range(len(records)):
        value, when = numbers[e, 1], numbers[e, 2] if timed else np.nan
        if e == 0 or rule == ALL or records[e, 0] != records[e - 1, 0]:
            # A later day settles a tie only in its own cell.
            at, tied_after = at + 1, e
            indptr[(records[e, 0] >> 32) - first_row + 1] += 1
            indices[at], data[at] = records[e, 0] & _COLUMN, value
            if timed:
                time[at] = when
            if rule == MEAN:
                counts[at] = counts[e]
            continue
        if rule == LATEST:
            if timed and when > time[at]:
                time[at], data[at] = when, value
                first_repeat = -1 if first_repeat > tied_after else first_repeat
            elif value != data[at] and not (timed and when < time[at]):
                is_unknown = not timed or np.isnan(when + time[at])
                if first_repeat < 0 and (is_unknown or when % _DAY == 0):
                    first_repeat, tied_after = e, e if is_unknown else tied_after
                data[at] = max(value, data[at])
            continue
        if first_repeat < 0:
            first_repeat = e
        # False where either time is unknown, which leaves it to the order of the log.
        earlier = timed and when < time[at]
        if timed and not earlier:
            time[at] = when
        if rule == SUM:
            data[at] += value
        elif rule == MEAN:
            counts[at] += counts[e]
            data[at] += (value - data[at]) * counts[e] / counts[at]
        elif not earlier:
            data[at] = value
    for i in range(len(indptr) - 1):
        indptr[i + 1] += indptr[i]
    return first_repeat
