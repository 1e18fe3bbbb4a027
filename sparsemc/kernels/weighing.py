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
_FADING = np.arange(_REMEMBERED + 1) / np.array([[np.inf], [np.inf], [_RECENT_MEMORY], [_LATEST_MEMORY]])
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


@subroutine
def _count(value: float, by_log: bool) -> float:
    if by_log and value > 0 and value != 1:
        return np.float32(np.log2(1 + min(value, 1e12)))  # type: ignore[return-value]
    return np.float32(value > 0)  # type: ignore[return-value]


@compiled
def weigh(
    indptr: Array, data: Array, times: Array, counts_by_log: bool, weighings: Array
) -> tuple[Array, Array, Array]:
    """Return each entry's weight in each of the `weighings`, and each row's length and its shares in `LENGTHS`.

    `times` may be empty. An unknown time is the oldest.
    """
    weights, lengths = np.empty((len(weighings), len(data)), np.float32), np.zeros(len(indptr) - 1)
    length_shares = np.zeros((len(lengths), len(LENGTHS)), np.float32)
    latest, later = np.empty(_SHORT_ROW), np.zeros(len(data), np.uint8)
    for row in range(len(lengths)):
        start, stop, length = np.uintp(indptr[row]), np.uintp(indptr[row + 1]), 0.0
        if len(times):
            known = _times_that_count(data, times, indptr[row], indptr[row + 1], latest)
            for e in range(start, stop):
                later[e] = _count_later(latest, known, times[e]) if data[e] > 0 else 0
        for e in range(start, stop):
            length += _count(data[e], counts_by_log)
        for k, weighing in enumerate(weighings):
            total, by_log = 0.0, counts_by_log or weighing == STRONG
            for e in range(start, stop):
                weights[k, e] = _count(data[e], by_log) * _KEPT[weighing, later[e]]
                total += weights[k, e]
            scale = length / max(total, 1e-30)
            for e in range(start, stop):
                weights[k, e] *= scale
        lengths[row] = length
        length, knot = max(length, 1.0), 0
        while length >= LENGTHS[knot + 1]:
            knot += 1
        beyond = (1 / LENGTHS[knot] - 1 / length) / (1 / LENGTHS[knot] - 1 / LENGTHS[knot + 1])
        length_shares[row, knot], length_shares[row, knot + 1] = 1 - beyond, beyond
    return weights, lengths, length_shares


@compiled
def apply_gains(indptr: Array, weighings: Array, weights: Array, length_shares: Array, gains: Array) -> Array:
    """Return Σ weight·length share·gains for each entry. `gains` are all weighings × lengths × any width."""
    out, of_row = (
        np.zeros((indptr[-1] - indptr[0], gains.shape[2]), np.float32),
        np.empty(gains.shape[2], np.float32),
    )
    for row in range(len(indptr) - 1):
        for k, weighing in enumerate(weighings if indptr[row + 1] > indptr[row] else weighings[:0]):
            of_row[:] = 0
            for knot in range(gains.shape[1]):
                for d in range(len(of_row)):
                    of_row[d] += length_shares[row, knot] * gains[weighing, knot, d]
            for e in range(indptr[row], indptr[row + 1]):
                for d in range(len(of_row)):
                    out[e - indptr[0], d] += weights[k, e] * of_row[d]
    return out
