"""Each column's own noise. Left out of the model, a noisy column would take a spare dimension to hold it."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.panels import as_panels
from sparsemc.kernels.products import masked_product
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.matrix.state import RowState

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


def column_noise(data: Matrix, left: RowState, means: Array, variances: Array) -> ColumnNoise:
    """Measure the expected squared errors, given the rows' lanes and the columns' means and variances."""
    errors = Total(len(means))
    spreads = as_panels(np.hstack([variances, means**2 + variances]), np.float32)
    run_pass(_add_errors, data.view, left, as_panels(means, np.float32), spreads, errors)
    degrees = data.degrees[1]
    usual = max(errors.value.sum() / data.entries, LEAST_NOISE)
    own = (errors.value + _PRIOR_ENTRIES * usual) / (degrees + _PRIOR_ENTRIES)
    return ColumnNoise(usual, np.maximum(own, 1e-2 * usual), degrees)


def _add_errors(block: Block, left: Array, columns: Array, spreads: Array, errors: Array) -> None:
    means, variances = np.hsplit(left, 2)
    fitted, variance = np.empty((2, len(block.data)))
    masked_product(block.indptr, block.indices, as_panels(means, np.float32), columns, fitted)
    moments = as_panels(np.hstack([means**2, variances]), np.float32)
    masked_product(block.indptr, block.indices, moments, spreads, variance)
    errors += np.bincount(block.indices, (block.data - fitted) ** 2 + variance, len(errors))
