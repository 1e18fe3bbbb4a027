"""Each column's own noise. Left out of the model, a noisy column would take a spare dimension to hold it."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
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
    """Variances: the `usual` one of all entries, and each column's `own`."""

    usual: float
    own: Array
    degrees: Array

    @property
    def weights(self) -> Array:
        return np.asarray(self.usual / self.own, np.float32)

    @property
    def is_uneven(self) -> bool:
        well_sampled = self.degrees >= _WELL_SAMPLED
        if not well_sampled.any():
            return False
        own, degrees = self.own[well_sampled], self.degrees[well_sampled]
        gain = np.average(own, weights=degrees) * np.average(1 / own, weights=degrees)
        return bool(gain > _WORTHWHILE_GAIN or own.max() > _VERY_NOISY * self.usual)


def column_noise(tallies: ColumnState) -> ColumnNoise:
    """`tallies` has each column's expected squared error, and its degree."""
    errors, degrees = np.asarray(tallies).T
    usual = max(errors.sum() / degrees.sum(), LEAST_NOISE)
    own = (errors + _PRIOR_ENTRIES * usual) / (degrees + _PRIOR_ENTRIES)
    return ColumnNoise(usual, np.maximum(own, 1e-2 * usual), degrees)
