"""The ranges of the options that every solver takes."""

import logging
import numbers
from dataclasses import dataclass

from sparsemc.errors import InputError
from sparsemc.options import Options, option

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


@dataclass(frozen=True, kw_only=True)
class Seed(Options):
    heading = "Running"

    seed: int = option(0, "Seeds every random choice.", least=0, most=2**63 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        # NumPy's integers overflow in hashes, and JSON cannot hold them.
        object.__setattr__(self, "seed", int(self.seed))


@dataclass(frozen=True, kw_only=True)
class Stopping(Seed):
    heading = "Fitting"

    max_iter: int | None = option(None, "Stop after this many iterations.", least=1)
    tol: float | None = option(
        None, "Stop when the method's measure of change is below this.", least=0, most=0.99
    )
