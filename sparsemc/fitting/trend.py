"""How much of each column's popularity is recent."""

import math

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix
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
    # Not the very latest time, which a few early reports may have.
    now = float(np.quantile(times, 0.999))
    decayed = column_sums(without_stray_times(data.timed, data).derive(_decayed, now, half_life))
    return np.append(decayed / (data.degrees[1] + _SMOOTHING) * data.entries / decayed.sum(), 0)


def _decayed(block: Block, now: float, half_life: float) -> Block:
    # An entry of unknown time counts as old. The floor keeps old columns in order.
    halvings = np.nan_to_num((now - block.times) / half_life, nan=20).clip(0, 20)
    return Block(block.indptr, block.indices, np.exp2(-halvings))


def recent_degrees(data: Matrix) -> Array | None:
    """Count each column's entries among the latest twentieth: the baseline to beat where tastes move."""
    if not (data.timed and half_lives(data)):
        return None
    since = float(np.quantile(sampled_times(data), 1 - _RECENT_SHARE))
    return column_sums(
        without_stray_times(data.timed, data).derive(_since, since, filters=True).without_values()
    )


def _since(block: Block, since: float) -> Block:
    return block.without_values().where(block.times >= since)
