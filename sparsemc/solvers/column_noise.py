"""Each column's own noise. Left out of the model, a noisy column would take a spare dimension to hold it."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.passes import run_pass, summed
from sparsemc.matrix.state import ColumnState

LEAST_NOISE = 1e-12
# A column's own noise is pulled to the usual by this many entries.
_PRIOR_ENTRIES = 10
_WELL_SAMPLED = 50
# Weights slow a sweep, so they must cut the variance of a row's factors by this, or tame a column this noisy.
_WORTHWHILE_GAIN = 1.3
_VERY_NOISY = 5.0


@dataclass(frozen=True)
class ColumnNoise:
    """`tallies` has each column's expected squared error, and its degree. `usual` is the variance of all entries."""

    tallies: ColumnState
    usual: float

    @staticmethod
    def of(tallies: ColumnState) -> "ColumnNoise":
        errors, entries = summed(np.sum, tallies, 0)
        return ColumnNoise(tallies, max(float(errors / entries), LEAST_NOISE))

    @property
    def weights(self) -> ColumnState:
        weights = self.tallies.new(dtype=np.float32)
        run_pass(_weigh, self.tallies, self.usual, weights)
        return weights.state

    @property
    def is_uneven(self) -> bool:
        entries, variances, precisions, very_noisy = summed(_of_well_sampled, self.tallies, self.usual)
        return bool(variances * precisions > _WORTHWHILE_GAIN * entries**2 or very_noisy)


def _own_variances(tallies: Array, usual: float) -> Array:
    errors, degrees = tallies.T
    return np.asarray(
        np.maximum((errors + _PRIOR_ENTRIES * usual) / (degrees + _PRIOR_ENTRIES), 1e-2 * usual)
    )


def _weigh(tallies: Array, usual: float, weights: Array) -> None:
    weights[:] = usual / _own_variances(tallies, usual)


def _of_well_sampled(tallies: Array, usual: float) -> Array:
    """Sum the entries of well-sampled columns, their variances and their precisions, and count the very noisy."""
    tallies = tallies[tallies[:, 1] >= _WELL_SAMPLED]
    own, degrees = _own_variances(tallies, usual), tallies[:, 1]
    return np.array([degrees.sum(), degrees @ own, degrees @ (1 / own), np.sum(own > _VERY_NOISY * usual)])
