"""Weighing the entries of each row's history: see `model/histories.py`."""

from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined, subroutine

LENGTHS = (1.0, 4.0, 16.0, np.inf)
REMEMBERED, SHORT_ROW = 64, 256


@subroutine
def _note_time(latest: Array, time: float) -> None:
    """Keep the first `REMEMBERED` of `latest` descending."""
    at = REMEMBERED - 1
    if time > latest[at]:
        while at and time > latest[at - 1]:
            latest[at] = latest[at - 1]
            at -= 1
        latest[at] = time


@subroutine
def _times_that_count(data: Array, times: Array, start: int, stop: int, latest: Array) -> int:
    """Put a short row's times in `latest`, or a long row's latest ones, and return how many there are."""
    if stop - start <= len(latest):
        for e in range(start, stop):
            latest[e - start] = times[e] if data[e] > 0 else -np.inf
        return stop - start
    for at in range(REMEMBERED):
        latest[at] = -np.inf
    for e in range(stop - 1, start - 1, -1):
        if data[e] > 0:
            _note_time(latest, times[e])
    return REMEMBERED


@subroutine
def _later_than(latest: Array, count: int, time: float) -> int:
    """Comparing with all of them is quicker than sorting them, as that takes no branch."""
    later, bar = 0, time if time == time else -np.inf
    for at in range(np.uintp(count)):
        later += latest[at] > bar
    return later if later < REMEMBERED else REMEMBERED


@inlined
def _count(value: float, by_log: bool) -> Any:
    """Return how much an entry counts: 0 unless it is liked, and else 1 or log₂(1 + value), which at 1 is 1 too."""
    if by_log and value > 0 and value != 1:
        return np.float32(np.log2(1 + (value if value < 1e12 else 1e12)))
    return np.float32(value > 0)


@compiled
def count_later(indptr: Array, data: Array, times: Array, latest: Array, later: Array) -> None:
    """Write how many liked entries of its row came after each, up to `REMEMBERED`. An unknown time is the oldest.

    `latest` is room for `SHORT_ROW` times.
    """
    for row in range(len(indptr) - 1):
        known = _times_that_count(data, times, indptr[row], indptr[row + 1], latest)
        for e in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            later[e] = _later_than(latest, known, times[e]) if data[e] > 0 else 0


@compiled
def measure(indptr: Array, data: Array, by_log: bool, lengths: Array, length_shares: Array) -> None:
    """Write each row's length, and its shares in `LENGTHS`, which come as zeros."""
    for row in range(len(lengths)):
        length, knot = 0.0, 0
        for e in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            length += _count(data[e], by_log)
        lengths[row], length = length, length if length > 1 else 1.0
        while length >= LENGTHS[knot + 1]:
            knot += 1
        beyond = (1 / LENGTHS[knot] - 1 / length) / (1 / LENGTHS[knot] - 1 / LENGTHS[knot + 1])
        length_shares[row, knot], length_shares[row, knot + 1] = 1 - beyond, beyond


@compiled
def weigh(
    indptr: Array, data: Array, by_log: bool, later: Array, kept: Array, lengths: Array, weights: Array
) -> None:
    """Write each entry's count times `kept[later]`, scaled so that a row's add up to its length."""
    for row in range(len(lengths)):
        start, stop, total = np.uintp(indptr[row]), np.uintp(indptr[row + 1]), 1e-30
        for e in range(start, stop):
            weights[e] = _count(data[e], by_log) * kept[later[e]]
            total += weights[e]
        scale = lengths[row] / total
        for e in range(start, stop):
            weights[e] *= scale


@compiled
def add_gained(indptr: Array, weights: Array, gains: Array, out: Array) -> None:
    """Add each entry's weight times its row's `gains`. `out` starts at the first row's first entry."""
    for row in range(len(indptr) - 1):
        for e in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            at = np.uintp(np.intp(e) - indptr[0])
            for d in range(np.uintp(gains.shape[1])):
                out[at, d] += weights[e] * gains[row, d]
