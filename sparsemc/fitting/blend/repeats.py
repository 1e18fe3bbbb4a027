"""The term for columns that a row has taken before: from its own counts and their ages, and how often others return."""

from collections.abc import Sequence

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.trend import decayed_degrees
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.view import View
from sparsemc.model.blend import Repeats, occasions

# A column's rate is smoothed by this many rows at the mean rate.
_SMOOTHING = 8
_MOST_FASHION = 4


def repeat_rates(history: View, liked: Matrix, half_lives: Sequence[float]) -> Array:
    again, degrees = column_sums(history.derive(_taken_again).uncached()), liked.degrees[1]
    rates = (again + _SMOOTHING * again.sum() / degrees.sum()) / (degrees + _SMOOTHING)
    recent = decayed_degrees(liked, half_lives[0]) if half_lives else degrees
    fashion = recent * (degrees.sum() / recent.sum()) / (degrees + _SMOOTHING)
    return np.column_stack([rates, np.sqrt(fashion.clip(0, _MOST_FASHION))]).astype(np.float32)


def _taken_again(block: Block) -> Block:
    return Block(block.indptr, block.indices, (occasions(block) > 1).astype(np.float32))


def likeliest_again(history: Block, repeats: Repeats, most: int) -> Block:
    """Return up to `most` of each row's liked entries, by the sum of their features."""
    is_kept, is_long = history.data > 0, history.degrees > most
    long = history.take(np.flatnonzero(is_long))
    is_kept[history.per_entry(is_long)] &= long.places(-repeats.features(long).sum(axis=1)) < most
    return history.where(is_kept)
