"""The one rule for whether a candidate is better than another by more than chance."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from sparsemc.arrays import Array

Candidate = TypeVar("Candidate")

FOLDS = 20
# The share of the loss that a higher rank, or whatever else costs time, must save.
WORTH_THE_COST = 0.002
# What rounding leaves of the squared error of a unit value. With it, all exact fits tie.
_ROUNDING = 1e-11


def clearly_beats(losses: Array, other: Array, worth: float = 0.0) -> bool:
    """Say whether the mean loss is lower by over its paired standard error, and by over the share `worth`.

    Both have a loss for each of the same held-out rows, or folds of entries.
    """
    gains = other - losses
    if len(gains) < 2:
        return False
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > max(standard_error, worth * abs(other.mean())))


def first_unbeaten(
    trials: Sequence[tuple[Array, Candidate]], worth: float = WORTH_THE_COST
) -> tuple[Array, Candidate]:
    """Of losses with their candidates, in order of preference, return the first that the best does not clearly beat."""
    best = min((losses for losses, _ in trials), key=np.sum)
    return next(trial for trial in trials if not clearly_beats(best, trial[0], worth))


def in_folds(losses: Array) -> Array:
    """Deal the entries' losses into folds, whose mean is the mean loss."""
    sums = np.bincount(np.arange(len(losses)) % FOLDS, losses, FOLDS)
    return sums * FOLDS / len(losses) + _ROUNDING
