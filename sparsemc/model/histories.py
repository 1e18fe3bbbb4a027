"""A row's history, as the blend sees it: its liked entries, weighed in several ways, and its length."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.entries import mix_pairs
from sparsemc.kernels.weighing import LENGTHS, apply_gains, weigh
from sparsemc.matrix.block import Block

__all__ = ["LENGTHS", "WEIGHINGS", "Histories", "oldest_first", "weighings_in"]

# The stored gains are in this order, and then in that of `LENGTHS`.
WEIGHINGS = ("all", "strong", "recent", "latest")
_ORDERED = WEIGHINGS[2:]

_TIME_BITS, _TIE_BITS = 32, 10
_HUGE = 1e30
_NO_TIMES = np.empty(0)


@dataclass(frozen=True)
class Histories:
    """Some rows' histories.

    Attributes:
        weighings: Those that are worked out, as positions in `WEIGHINGS`.
        weights: Those × entries. In each weighing, a row's add up to its length.
        length_shares: Rows × `LENGTHS`. They are linear in 1/length, so a gain can fall as that does.
    """

    block: Block
    weighings: Array
    weights: Array
    lengths: Array
    length_shares: Array

    @staticmethod
    def of(block: Block, transform: str, weighings: Sequence[str] = ()) -> "Histories":
        """`transform` is "binary" or "log": how much a liked entry counts towards its row's length."""
        values = (
            block.data
            if block.data.dtype == np.float32
            else block.data.clip(-_HUGE, _HUGE).astype(np.float32)
        )
        is_ordered = any(weighing in _ORDERED for weighing in weighings)
        times = block.beside.get("time", _NO_TIMES) if is_ordered else _NO_TIMES
        positions = np.array([WEIGHINGS.index(weighing) for weighing in weighings], np.int64)
        return Histories(block, positions, *weigh(block.indptr, values, times, transform == "log", positions))

    def gained(self, gains: Array, entries: slice | None = None) -> Array:
        """Return entries' weights times the gains for their row's length, summed over the weighings."""
        indptr = self.block.indptr
        if entries is not None and entries.stop - entries.start < indptr[-1]:
            indptr = indptr.clip(entries.start, entries.stop)
        return apply_gains(indptr, self.weighings, self.weights, self.length_shares, gains)


def weighings_in(gains: Array) -> list[str]:
    """Return those that have any gain."""
    return [weighing for weighing, own in zip(WEIGHINGS, gains, strict=True) if own.any()]


def oldest_first(block: Block) -> Array:
    """Return the order of the entries by row, and then by time, the unknown first. Those of one moment are shuffled."""
    times = block.times
    ages = block.per_entry(block.row_maxima(times)) - times
    shares = ages / block.per_entry(np.maximum(block.row_maxima(ages), 1e-300))
    steps = np.nan_to_num(shares * (2**_TIME_BITS - 2), nan=2**_TIME_BITS - 1).astype(np.int64)
    ties = (mix_pairs(block.indices, times.view(np.uint64)) >> np.uint64(64 - _TIE_BITS)).astype(np.int64)
    by_age = (block.per_entry(np.arange(block.rows)) << _TIME_BITS | steps) << _TIE_BITS | ties
    return np.argsort(by_age ^ ((1 << _TIME_BITS + _TIE_BITS) - 1), kind="stable")
