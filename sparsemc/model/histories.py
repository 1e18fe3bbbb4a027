"""A row's history, as the blend sees it: its liked entries, weighed in several ways, and its length."""

import functools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import mix_pairs
from sparsemc.matrix.block import Block
from sparsemc.solvers.row_rules import strengths

# The stored gains are in these orders.
WEIGHINGS = ("all", "strong", "recent", "latest")
LENGTHS = (1, 4, 16, np.inf)

# An entry's weight falls by e with this many later ones, and is 0 after `_FORGOTTEN` times as many.
_MEMORIES, _FORGOTTEN = {"recent": 8.0, "latest": 1.5}, 8
_TIME_BITS, _TIE_BITS = 32, 10


@dataclass(frozen=True)
class Histories:
    """`transform` is "binary" or "log": how much a liked entry counts towards its row's length."""

    block: Block
    transform: str

    @functools.cached_property
    def lengths(self) -> Array:
        return self.block.row_sums(self._counts)

    @functools.cached_property
    def length_shares(self) -> Array:
        """Each row's share in each of `LENGTHS`. They are linear in 1/length, so a gain can fall as that does."""
        at, knots = -1 / np.maximum(self.lengths, 1), -1 / np.array(LENGTHS)
        return np.column_stack([np.interp(at, knots, one) for one in np.eye(len(knots))])

    def weights(self, weighing: str) -> Array:
        """Return each entry's weight. Those of a row add up to its length."""
        if weighing == "all":
            return self._counts
        if weighing == "strong":
            weights = strengths(self.block, "log").data
        else:
            fading = self._later / np.float32(_MEMORIES[weighing])
            weights = np.where(fading < _FORGOTTEN, self._counts * np.exp(-fading), 0)
        scales = self.lengths / np.maximum(self.block.row_sums(weights), 1e-30)
        return np.asarray(weights * self.block.per_entry(scales), np.float32)

    @functools.cached_property
    def _counts(self) -> Array:
        if self.transform == "log":
            return strengths(self.block, "log").data
        return (self.block.data > 0).astype(np.float32)

    @functools.cached_property
    def _later(self) -> Array:
        """How many of its row's liked entries are later than each."""
        keys = _keys_by_age(self.block) >> _TIE_BITS
        order, later = np.argsort(keys), np.empty(len(keys), np.float32)
        liked_before = np.append(0, np.cumsum(self.block.data[order] > 0))
        is_new_moment = np.diff(keys[order], prepend=-1) > 0
        moment_starts = np.maximum.accumulate(np.arange(len(keys)) * is_new_moment)
        later[order] = liked_before[moment_starts] - self.block.per_entry(
            liked_before[self.block.indptr[:-1]]
        )
        return later


def oldest_first(block: Block) -> Array:
    """Return the order of the entries by row, and then by time. Those of one moment are shuffled."""
    return np.argsort(_keys_by_age(block) ^ ((1 << _TIME_BITS + _TIE_BITS) - 1), kind="stable")


def _keys_by_age(block: Block) -> Array:
    """Return keys that ascend with the row, and then with the age. An unknown time is the oldest."""
    times = block.times
    ages = block.per_entry(block.row_maxima(times)) - times
    shares = ages / block.per_entry(np.maximum(block.row_maxima(ages), 1e-300))
    steps = np.nan_to_num(shares * (2**_TIME_BITS - 2), nan=2**_TIME_BITS - 1).astype(np.int64)
    ties = (mix_pairs(block.indices, times.view(np.uint64)) >> np.uint64(64 - _TIE_BITS)).astype(np.int64)
    return np.asarray((block.per_entry(np.arange(block.rows)) << _TIME_BITS | steps) << _TIE_BITS | ties)
