"""How much of each column's popularity is recent."""

import math

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.splits import sampled_times
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total

_SMOOTHING = 5


def half_lives(data: Matrix) -> list[float]:
    """Return half-lives to try, in seconds: from the whole span of the times down to a 2,000th of it."""
    times = sampled_times(data)
    span = float(np.ptp(np.quantile(times, [0.01, 0.99]))) if len(times) else 0
    return [span / 2**k for k in range(12)] if span else []


def trend(data: Matrix, half_life: float) -> Array:
    """Return a factor for each column slot: its decayed count over (its count + 5), against all columns' own."""
    if half_life == math.inf or not len(times := sampled_times(data)):
        return np.ones(data.shape[1] + 1)
    decayed = Total(data.shape[1])
    # Not the very latest time, which may be a typo.
    run_pass(_add_decayed, data.timed, float(np.quantile(times, 0.999)), half_life, decayed)
    return np.append(decayed.value / (data.degrees[1] + _SMOOTHING) * data.entries / decayed.value.sum(), 0)


def _add_decayed(block: Block, now: float, half_life: float, decayed: Array) -> None:
    # An entry of unknown time counts as old. The floor keeps old columns in order.
    halvings = np.nan_to_num((now - block.times) / half_life, nan=20).clip(0, 20)
    decayed += np.bincount(block.indices, np.exp2(-halvings), len(decayed))
