"""The plain low-rank projection of Keshavan, Montanari and Oh."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.spectral import FORMULA_TOL, Projector, Shrinkage, spectral_setup
from sparsemc.fitting.spectrum_choice import best_rank
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.estimate import Estimate
from sparsemc.options import option
from sparsemc.solvers.iteration import Setup


@dataclass(frozen=True, kw_only=True)
class Projection(Method):
    """The best rank-r approximation of the zero-filled matrix, times rows·columns/entries.

    It is biased unless the sampling is uniform.
    """

    name = "projection"
    number_bytes = 8
    usual_passes = 50

    trim: bool = option(False, "First drop the rows and columns with over twice the mean number of entries.")

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        return dataclasses.replace(self, rank=self.rank or best_rank(self._projector, data, settings))

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        return spectral_setup(self._projector(data), Shrinkage(self.rank or 1), settings, FORMULA_TOL)

    def _projector(self, data: Matrix) -> Projector:
        rows, cols = (np.full(length, length / np.sqrt(data.entries)) for length in data.shape)
        keep_rows, keep_cols = (degrees <= 2 * degrees.mean() for degrees in data.degrees)
        keep = (keep_rows, keep_cols) if self.trim else None
        return Projector.of_values(data, rows, cols, np.zeros(data.shape[1]), float(1 / rows[0]), keep)
