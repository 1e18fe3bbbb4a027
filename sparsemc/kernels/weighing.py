"""Weighing the entries of each row's history: see `model/histories.py`."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, subroutine

ALL, STRONG, RECENT, LATEST = range(4)
LENGTHS = (1.0, 4.0, 16.0, np.inf)

# An entry's weight falls by e with this many later ones, and is 0 after eight times as many.
_RECENT_MEMORY, _LATEST_MEMORY = 8.0, 1.5
_REMEMBERED = int(8 * _RECENT_MEMORY)
_SHORT_ROW = 256
_FADING = np.arange(_REMEMBERED + 1) / np.array([[_RECENT_MEMORY], [_LATEST_MEMORY]])
_KEPT = np.where(_FADING < 8, np.exp(-_FADING), 0).astype(np.float32)


@subroutine
def _note_time(latest: Array, time: float) -> None:
    """Keep the first `_REMEMBERED` of `latest` descending."""
    at = _REMEMBERED - 1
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
    for at in range(_REMEMBERED):
        latest[at] = -np.inf
    for e in range(stop - 1, start - 1, -1):
        if data[e] > 0:
            _note_time(latest, times[e])
    return _REMEMBERED


@subroutine
def _count_later(latest: Array, count: int, time: float) -> int:
    """Comparing with all of them is quicker than sorting them, as that takes no branch."""
    later, bar = 0, time if time == time else -np.inf
    for at in range(np.uintp(count)):
        later += latest[at] > bar
    return later if later < _REMEMBERED else _REMEMBERED


@compiled
def weigh(indptr: Array, data: Array, times: Array, counts_by_log: bool) -> tuple[Array, Array, Array]:
    """Return each entry's four weights, and each row's length and its shares in `LENGTHS`.

    `times` may be empty. An unknown time is the oldest.
    """
    weights, lengths = np.zeros((len(data), 4), np.float32), np.zeros(len(indptr) - 1)
    length_shares = np.zeros((len(lengths), len(LENGTHS)), np.float32)
    latest, sums = np.empty(_SHORT_ROW), np.empty(4)
    for row in range(len(lengths)):
        sums[ALL] = sums[STRONG] = sums[RECENT] = sums[LATEST] = 0
        known = _times_that_count(data, times, indptr[row], indptr[row + 1], latest) if len(times) else 0
        for e in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            if data[e] > 0:
                strength = np.float32(1) if data[e] == 1 else np.float32(np.log2(1 + min(data[e], 1e12)))
                count = strength if counts_by_log else np.float32(1)
                later = _count_later(latest, known, times[e]) if known else 0
                weights[e, ALL], weights[e, STRONG] = count, strength
                weights[e, RECENT], weights[e, LATEST] = count * _KEPT[0, later], count * _KEPT[1, later]
                for weighing in range(4):
                    sums[weighing] += weights[e, weighing]
        lengths[row] = sums[ALL]
        for weighing in range(1, 4):
            scale = sums[ALL] / max(sums[weighing], 1e-30)
            for e in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
                weights[e, weighing] *= scale
        length, knot = max(lengths[row], 1.0), 0
        while length >= LENGTHS[knot + 1]:
            knot += 1
        beyond = (1 / LENGTHS[knot] - 1 / length) / (1 / LENGTHS[knot] - 1 / LENGTHS[knot + 1])
        length_shares[row, knot], length_shares[row, knot + 1] = 1 - beyond, beyond
    return weights, lengths, length_shares


@compiled
def apply_gains(indptr: Array, weights: Array, length_shares: Array, gains: Array) -> Array:
    """Return Σ weight·length share·gains for each entry. `gains` are weighings × lengths × any width."""
    out, of_row = np.zeros((len(weights), gains.shape[2]), np.float32), np.empty(gains.shape[2], np.float32)
    for row in range(len(indptr) - 1):
        for weighing in range(len(gains) if indptr[row + 1] > indptr[row] else 0):
            of_row[:] = 0
            for knot in range(gains.shape[1]):
                for d in range(len(of_row)):
                    of_row[d] += length_shares[row, knot] * gains[weighing, knot, d]
            for e in range(indptr[row], indptr[row + 1]):
                for d in range(len(of_row)):
                    out[e, d] += weights[e, weighing] * of_row[d]
    return out
