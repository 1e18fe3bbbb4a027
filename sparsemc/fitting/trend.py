"""How much of each column's popularity is recent."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.times import sampled_times, without_stray_times

_RECENT_SHARE = 0.05


@per_matrix
def time_span(data: Matrix) -> float:
    """Return the seconds that nearly all the times lie within, or 0 if there are none."""
    times = sampled_times(data)
    return float(np.ptp(np.quantile(times, [0.01, 0.99]))) if len(times) else 0.0


@per_matrix
def now_in(data: Matrix) -> float:
    """Not the very latest time, which a few early reports may have."""
    times = sampled_times(data)
    return float(np.quantile(times, 0.999)) if len(times) else 0.0


def decayed_degrees(data: Matrix, half_life: float) -> Array:
    if not (data.timed and time_span(data)):
        return data.degrees[1]
    return column_sums(
        without_stray_times(data.timed, data).derive(_decayed, now_in(data), half_life).uncached()
    )


def _decayed(block: Block, now: float, half_life: float) -> Block:
    # An entry of unknown time counts as old. The floor keeps old columns in order.
    halvings = np.nan_to_num((now - block.times) / half_life, nan=20).clip(0, 20)
    return Block(block.indptr, block.indices, np.exp2(-halvings))


def recent_degrees(data: Matrix) -> Array | None:
    """Count each column's entries among the latest twentieth: the baseline to beat where tastes move."""
    if not (data.timed and time_span(data)):
        return None
    since = float(np.quantile(sampled_times(data), 1 - _RECENT_SHARE))
    recent = without_stray_times(data.timed, data).derive(_since, since, filters=True)
    return column_sums(recent.without_values())


def _since(block: Block, since: float) -> Block:
    return block.without_values().where(block.times >= since)
