"""Links from a column to those that rows take soon after it."""

import numpy as np

from sparsemc.fitting.blend.part import Linked, Term
from sparsemc.fitting.blend.together import Window, together
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.times import without_stray_times
from sparsemc.model.histories import oldest_first

FOLLOWERS = "followers"
WIDTH = 64
# A follower counts less by e for each so many entries between.
_MEMORY = 6
# Counts are divided by the leader's own plus the first of these, and by the follower's to the power of the second.
_SMOOTHING, _FOLLOWER_POWER = 20, 0.1


def followers(data: Matrix, width: int) -> Linked:
    assert data.timed is not None
    in_order, degrees = without_stray_times(data.timed, data).derive(_in_order).uncached(), data.degrees[1]
    window = Window(np.exp(-np.arange(3 * _MEMORY) / _MEMORY), is_ordered=True)
    scales = (degrees + 5.0) ** -_FOLLOWER_POWER
    cols, counts = together(in_order, data.degrees, np.ones(data.shape[0]), window, scales, width)
    terms = [
        Term(FOLLOWERS, "latest", 0.5, np.ones(1), nominates=True),
        Term(FOLLOWERS, "recent", 0.0, np.ones(1)),
    ]
    return Linked(cols, counts.scaled(1 / (degrees + _SMOOTHING).astype(np.float32)), [width], terms)


def _in_order(block: Block) -> Block:
    return Block(block.indptr, block.indices[oldest_first(block)], block.data[:0])
