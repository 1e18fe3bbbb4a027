"""Holding entries out."""

import zlib
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.ingestion.lines import every_line, in_period
from sparsemc.kernels.entries import draw_cells
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import Blockwise, combined
from sparsemc.matrix.times import sampled_times, some_times

SplitBy: TypeAlias = Literal["random", "time"]

# More than this would sharpen no figure, and would only cost training data and time.
_MOST_HELD_OUT = 2_000_000
FEWEST_TO_VALIDATE = 10


def held_out_share(data: Matrix) -> float:
    return min(0.1, _MOST_HELD_OUT / data.entries)


@dataclass(frozen=True)
class CellDraws:
    row_keys: Array
    col_keys: Array
    salt: np.uint64

    def of(self, block: Block) -> Array:
        return draw_cells(block.indptr, block.indices, self.row_keys, self.col_keys, self.salt)


def cell_draws(data: Matrix, seed: int, purpose: str) -> Blockwise:
    """Return each block's `CellDraws`: a number from 0 to 1 that depends on a cell's ids, the seed and the purpose.

    So a split survives appends, and splits for different purposes are independent and can be nested.
    """
    salt = np.uint64((int(seed) * 0x9E3779B97F4A7C15 + zlib.crc32(purpose.encode())) % 2**64)
    return combined(CellDraws, data.view.by_row(data.row_ids.keys), data.col_ids.keys, salt)


def random_split(data: Matrix, share: float, seed: int, purpose: str = "test") -> tuple[Matrix, Matrix]:
    """Return the entries to train on, and `share` of them held out."""
    draws = cell_draws(data, seed, purpose)
    train, held = (data.where(_drawn, draws, share, side) for side in (False, True))
    return train, held


def _drawn(block: Block, draws: CellDraws, share: float, held: bool) -> Array:
    return np.asarray((draws.of(block) < share) == held)


def time_split(data: Matrix, share: float) -> tuple[Matrix, Matrix]:
    """Return the matrices of the earlier lines, and of about the latest `share`. Those of one moment stay together.

    The lines are cut before they are merged, so a cell that is repeated across the cut is on both sides.
    """
    if not len(sampled_times(data)):
        raise InputError(
            "A split by time needs times, and these data have none. Name their column with --time."
        )
    times = some_times(every_line(data))
    cut = float(np.quantile(times, 1 - share, method="lower"))
    if cut == times.max():
        cut = float(times[times < cut].max(initial=times.min()))
    return in_period(data, -np.inf, cut), in_period(data, cut, np.inf)


def split(
    data: Any, share: float = 0.1, *, by: SplitBy = "random", seed: int = 0, **reading: Any
) -> tuple[Matrix, Matrix]:
    """Return entries to train on, and `share` of them to test on: at random, or the latest by time."""
    if not 0 < share < 1 or by not in get_args(SplitBy):
        raise InputError("--share must be between 0 and 1, and a split is by random or by time.")
    matrix = as_matrix(data, **reading)
    return time_split(matrix, share) if by == "time" else random_split(matrix, share, seed)
