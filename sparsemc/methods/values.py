"""What the observed values are like."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import run_pass

_MOST_LEVELS = 101


@dataclass(frozen=True)
class ValueSummary:
    """`is_rating_scale`: there are at most 101 distinct values, and most of them are repeated."""

    mean: float
    low: float
    high: float
    is_rating_scale: bool

    def limits(self, cols: int) -> Array | None:
        """Return what to clip each column slot to."""
        return np.tile([self.low, self.high], (cols + 1, 1)) if self.is_rating_scale else None


def _summarise(block: Block) -> tuple[float, float, float, Counter[float] | None]:
    levels: Counter[float] | None = None
    if len(np.unique(block.data[:2000])) <= _MOST_LEVELS:
        distinct, counts = np.unique(block.data, return_counts=True)
        if len(distinct) <= _MOST_LEVELS:
            levels = Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
    data = block.data
    return (
        float(data.sum(dtype=np.float64)),
        float(data.min(initial=np.inf)),
        float(data.max(initial=-np.inf)),
        levels,
    )


@per_matrix
def value_summary(data: Matrix) -> ValueSummary:
    sums, lows, highs, levels = zip(*run_pass(_summarise, data.view), strict=True)
    counts = sum(levels, Counter[float]()).values() if None not in levels else [1]
    is_scale = len(counts) <= _MOST_LEVELS and 2 * sum(count > 1 for count in counts) > len(counts)
    low, high = min(lows), max(highs)
    return ValueSummary(float(np.clip(sum(sums) / data.entries, low, high)), low, high, is_scale)
