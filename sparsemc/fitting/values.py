"""What the observed values are like: their scale, and where outliers begin."""

from collections import Counter

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass

_MOST_LEVELS = 101
_SAMPLE = 500_000
_FEWEST_TO_CAP = 30


def is_rating_scale(data: Matrix) -> bool:
    """Say whether there are at most 101 distinct values, most of them repeated."""
    levels = run_pass(_levels, data.view)
    counts = [1] if None in levels else sum(levels, Counter[float]()).values()
    return len(counts) <= _MOST_LEVELS and 2 * sum(count > 1 for count in counts) > len(counts)


def _levels(block: Block) -> Counter[float] | None:
    if len(np.unique(block.data[:2000])) > _MOST_LEVELS:
        return None
    distinct, counts = np.unique(block.data, return_counts=True)
    if len(distinct) > _MOST_LEVELS:
        return None
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def outlier_caps(data: Matrix) -> tuple[float, float]:
    """Return the 0.1% and 99.9% quantiles, widened by three times their gap.

    A heavy tail is not an error, so they widen again for as long as they take in values much further out.
    """
    sample = some_values(data)
    if len(sample) < _FEWEST_TO_CAP:
        return -np.inf, np.inf
    skip = -(-len(sample) // 1000)
    low, high = sample[skip], sample[-1 - skip]
    while high > low:
        caps = float(low - 3 * (high - low)), float(high + 3 * (high - low))
        lows, highs = zip(*run_pass(_extremes_within, data.view, *caps), strict=True)
        if max(highs) - min(lows) < 1.5 * (high - low):
            return caps
        low, high = min(lows), max(highs)
    return -np.inf, np.inf


@per_matrix
def some_values(data: Matrix) -> Array:
    """Return an even sample of them, in order."""
    return np.sort(np.concatenate(run_pass(_every, data.view, data.entries // _SAMPLE + 1), dtype=np.float64))


def _every(block: Block, stride: int) -> Array:
    return block.data[::stride].copy()


def _extremes_within(block: Block, low: float, high: float) -> tuple[float, float]:
    data = block.data
    if len(data) and (float(data.min()) < low or float(data.max()) > high):
        data = data[(data >= np.float64(low)) & (data <= np.float64(high))]
    return float(data.min(initial=np.inf)), float(data.max(initial=-np.inf))
