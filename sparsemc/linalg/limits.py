"""The ranges of the options that every solver takes."""

import logging
import numbers

from sparsemc.errors import InputError

log = logging.getLogger(__name__)

LARGEST_RANK = 1024


def usable_rank(rank: int, shape: tuple[int, int]) -> int:
    """Refuse a rank that is out of range, and lower one that the shape cannot hold."""
    most = min(shape)
    if not isinstance(rank, numbers.Integral) or rank < 1 or min(rank, most) > LARGEST_RANK:
        raise InputError(f"--rank must be a whole number from 1 to {min(most, LARGEST_RANK):,}, not {rank}.")
    if rank > most:
        log.warning(
            "The rank is lowered from %d to %d, the most that a %d × %d matrix has.", rank, most, *shape
        )
    return int(min(rank, most))


def check_stopping(max_iter: int | None, tol: float | None, seed: int) -> None:
    if max_iter is not None and max_iter < 1:
        raise InputError(f"--max-iter must be 1 or more, not {max_iter}.")
    if tol is not None and not 0 <= tol < 1:
        raise InputError(f"--tol must be at least 0 and below 1, not {tol}.")
    if not 0 <= seed < 2**63:
        raise InputError(f"--seed must be from 0 to 2^63 − 1, not {seed}.")
