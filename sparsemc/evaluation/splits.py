"""Holding entries out."""

from typing import Literal, TypeAlias

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.build.lines import every_line, in_period
from sparsemc.matrix.block import Block
from sparsemc.matrix.draws import CellDraws, cell_draws
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.times import sampled_times, some_times

SplitBy: TypeAlias = Literal["random", "time", "last"]

# More than this would sharpen no figure, and would only cost training data and time.
_MOST_HELD_OUT = 2_000_000
FEWEST_TO_VALIDATE = 10


def held_out_share(data: Matrix, by: SplitBy = "random") -> float:
    """A future is shorter, since a model is used only until the next one."""
    return min(0.1, _MOST_HELD_OUT / data.entries) / (2 if by == "time" else 1)


def random_split(data: Matrix, share: float, seed: int, purpose: str = "test") -> tuple[Matrix, Matrix]:
    """Return the entries to train on, and `share` of them held out."""
    draws = cell_draws(data, seed, purpose)
    train, held = (data.where(_drawn, draws, share, side) for side in (False, True))
    return train, held


def _drawn(block: Block, draws: CellDraws, share: float, held: bool) -> Array:
    return np.asarray((draws.of(block) < share) == held)


def split_by(
    by: SplitBy, data: Matrix, share: float, seed: int, purpose: str = "test"
) -> tuple[Matrix, Matrix]:
    if by == "random":
        return random_split(data, share, seed, purpose)
    return time_split(data, share) if by == "time" else last_split(data)


def require_times(data: Matrix) -> None:
    if not len(sampled_times(data)):
        raise InputError(
            "A split by time needs times, and these data have none. Name their column with --time."
        )


def time_split(data: Matrix, share: float) -> tuple[Matrix, Matrix]:
    """Return the matrices of the earlier lines, and of about the latest `share`. Those of one moment stay together."""
    times = some_times(every_line(data))
    cut = float(np.quantile(times, 1 - share, method="lower"))
    if cut == times.max():
        cut = float(times[times < cut].max(initial=times.min()))
    return split_after(data, cut)


def last_split(data: Matrix) -> tuple[Matrix, Matrix]:
    """Hold out the lines of each row's last moment, unless that is its only one."""
    return split_after(data, np.concatenate(run_pass(_moments_before_last, every_line(data))))


def _moments_before_last(lines: Block) -> Array:
    is_earlier = lines.times < lines.per_entry(lines.row_maxima(lines.times))
    return np.nan_to_num(lines.row_maxima(np.where(is_earlier, lines.times, np.nan)), nan=np.inf)


def split_after(data: Matrix, cut: Array | float) -> tuple[Matrix, Matrix]:
    """The lines are cut before they are merged, so a cell that is repeated across the cut is on both sides."""
    return in_period(data, -np.inf, cut), in_period(data, cut, np.inf)
