"""A row's history, as the blend sees it: its liked entries, weighed in several ways, and its length."""

import functools
from dataclasses import dataclass, field

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import mix_pairs
from sparsemc.kernels.weighing import LENGTHS, REMEMBERED, SHORT_ROW, add_gained, count_later, measure, weigh
from sparsemc.matrix.block import Block

__all__ = ["LENGTHS", "WEIGHINGS", "Histories", "oldest_first"]

# The stored gains are in this order, and then in that of `LENGTHS`.
WEIGHINGS = ("all", "strong", "recent", "latest")
# An entry's weight falls by e with this many later ones, and is 0 after eight times as many.
_MEMORIES = {"recent": REMEMBERED / 8, "latest": 1.5}

_TIME_BITS, _TIE_BITS = 32, 10
_HUGE = 1e30


@dataclass(frozen=True)
class Histories:
    """Some rows' histories.

    Attributes:
        length_shares: Rows × `LENGTHS`. They are linear in 1/length, so a gain can fall as that does.
    """

    block: Block
    values: Array
    counts_by_log: bool
    lengths: Array
    length_shares: Array
    _weights: dict[str, Array] = field(default_factory=dict)

    @staticmethod
    def of(block: Block, transform: str) -> "Histories":
        """`transform` is "binary" or "log": how much a liked entry counts towards its row's length."""
        values = block.data
        if values.dtype != np.float32:
            values = values.clip(-_HUGE, _HUGE).astype(np.float32)
        lengths, shares = np.empty(block.rows), np.zeros((block.rows, len(LENGTHS)), np.float32)
        measure(block.indptr, values, transform == "log", lengths, shares)
        return Histories(block, values, transform == "log", lengths, shares)

    def weights(self, weighing: str) -> Array:
        """Return each entry's weight. A row's add up to its length."""
        if weighing not in self._weights:
            weights, by_log = np.empty_like(self.values), self.counts_by_log or weighing == "strong"
            later = self._later if weighing in _MEMORIES else np.zeros(len(weights), np.uint8)
            weigh(self.block.indptr, self.values, by_log, later, _kept(weighing), self.lengths, weights)
            self._weights[weighing] = weights
        return self._weights[weighing]

    def gained(self, gains: Array, entries: slice | None = None) -> Array:
        """Return entries' weights times the gains for their row's length, summed over the weighings."""
        indptr = self.block.indptr if entries is None else self.block.indptr.clip(entries.start, entries.stop)
        gained = np.zeros((indptr[-1] - indptr[0], gains.shape[2]), np.float32)
        for k in np.flatnonzero(gains.any(axis=(1, 2))).tolist():
            add_gained(
                indptr, self.weights(WEIGHINGS[k]), (self.length_shares @ gains[k]).astype(np.float32), gained
            )
        return gained

    @functools.cached_property
    def _later(self) -> Array:
        later = np.zeros(len(self.values), np.uint8)
        if "time" in self.block.beside:
            count_later(self.block.indptr, self.values, self.block.times, np.empty(SHORT_ROW), later)
        return later


@functools.cache
def _kept(weighing: str) -> Array:
    fading = np.arange(REMEMBERED + 1) / _MEMORIES.get(weighing, np.inf)
    return np.where(fading < 8, np.exp(-fading), 0).astype(np.float32)


def oldest_first(block: Block) -> Array:
    """Return the order of the entries by row, and then by time, the unknown first. Those of one moment are shuffled."""
    times = block.times
    ages = block.per_entry(block.row_maxima(times)) - times
    shares = ages / block.per_entry(np.maximum(block.row_maxima(ages), 1e-300))
    steps = np.nan_to_num(shares * (2**_TIME_BITS - 2), nan=2**_TIME_BITS - 1).astype(np.int64)
    ties = (mix_pairs(block.indices, times.view(np.uint64)) >> np.uint64(64 - _TIE_BITS)).astype(np.int64)
    by_age = (block.per_entry(np.arange(block.rows)) << _TIME_BITS | steps) << _TIE_BITS | ties
    return np.argsort(by_age ^ ((1 << _TIME_BITS + _TIE_BITS) - 1), kind="stable")
