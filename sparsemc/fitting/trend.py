"""How much of each column's popularity is recent."""

import math

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.matrix.times import sampled_times, without_stray_times

_SMOOTHING = 5
_RECENT_SHARE = 0.05


def half_lives(data: Matrix) -> list[float]:
    """Return half-lives to try, in seconds: from the whole span of the times down to a 2,000th of it."""
    times = sampled_times(data)
    span = float(np.ptp(np.quantile(times, [0.01, 0.99]))) if len(times) else 0
    return [span / 2**k for k in range(12)] if span else []


def trend(data: Matrix, half_life: float) -> Array:
    """Return a factor for each column slot: its decayed count over (its count + 5), against all columns' own."""
    if half_life == math.inf or not (data.timed and len(times := sampled_times(data))):
        return np.ones(data.shape[1] + 1)
    decayed = Total(data.shape[1])
    # Not the very latest time, which a few early reports may have.
    now = float(np.quantile(times, 0.999))
    run_pass(_add_decayed, without_stray_times(data.timed, data), now, half_life, decayed)
    return np.append(decayed.value / (data.degrees[1] + _SMOOTHING) * data.entries / decayed.value.sum(), 0)


def _add_decayed(block: Block, now: float, half_life: float, decayed: Array) -> None:
    # An entry of unknown time counts as old. The floor keeps old columns in order.
    halvings = np.nan_to_num((now - block.times) / half_life, nan=20).clip(0, 20)
    decayed += np.bincount(block.indices, np.exp2(-halvings), len(decayed))


def recent_degrees(data: Matrix) -> Array | None:
    """Count each column's entries among the latest twentieth: the baseline to beat where tastes move."""
    if not (data.timed and half_lives(data)):
        return None
    counts = Total(data.shape[1], dtype=np.int64)
    since = float(np.quantile(sampled_times(data), 1 - _RECENT_SHARE))
    run_pass(_add_recent, without_stray_times(data.timed, data), since, counts)
    return counts.value


def _add_recent(block: Block, since: float, counts: Array) -> None:
    counts += np.bincount(block.indices[block.times >= since], minlength=len(counts))
