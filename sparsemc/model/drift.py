"""What time adds to a value: a trend of all, each column's slope, and each row's own moods."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.smoothing import smooth_rows
from sparsemc.matrix.block import Block
from sparsemc.model.factored import Cells, FactoredBlock
from sparsemc.model.value_map import ValueMap

# A row's mean residual around a time counts this many more of 0.
_RIDGE = 2.0


@dataclass(frozen=True)
class Trend:
    """Its level, and that level's variance, are linear between knots, which run on into the future."""

    knots: Array
    levels: Array
    variances: Array

    def at(self, times: Array) -> Array:
        """An unknown time has the mean level, which is 0."""
        return np.asarray(np.nan_to_num(np.interp(times, self.knots, self.levels)))

    def removed(self, block: Block) -> Block:
        return block.with_data(block.data - self.at(block.times))


@dataclass(frozen=True)
class Drift:
    """All is in the units that the factors are fitted in. An asked time that is unknown is `now`.

    Attributes:
        lines: For each column slot: its mean time, its slope, and the first and last time that this is followed to.
        scales: In seconds, of the windows in which a row's residuals are averaged.
        slope_ridge: Added to the sum of a row's squared times about their mean.
        gains: For each of the `terms`.
        noise_knots, noise_factors: By time, the factor on a value's variance.
        doubt_gains: What is added to that factor, for each window in which the row has no entry.
    """

    now: float
    trend: Trend
    lines: Array
    scales: Array
    slope_ridge: float
    gains: Array
    noise_knots: Array
    noise_factors: Array
    doubt_gains: Array

    column_fields = ("lines",)

    def times_of(self, cells: Cells) -> Array:
        return (
            np.full(len(cells.cols), self.now)
            if cells.times is None
            else np.nan_to_num(cells.times, nan=self.now)
        )

    def terms(self, residuals: Block, slots: Cells) -> tuple[Array, Array]:
        """Return cells × (the windows, the row's line, the column's), and each window's doubt."""
        times, known = self.times_of(slots), residuals.where(~np.isnan(residuals.times))
        order = np.lexsort((known.times, known.per_entry(np.arange(known.rows))))
        entries = known.indptr, known.times[order], known.data[order].astype(np.float64)
        of_rows, doubts = smooth_rows(*entries, slots.indptr, times, self.scales, _RIDGE, self.slope_ridge)
        return np.column_stack([of_rows, self.of_columns(slots.cols, times)]), doubts

    def of_columns(self, slots: Array, times: Array | float) -> Array:
        centre, slope, first, last = self.lines[slots].T
        return np.asarray((np.clip(times, first, last) - centre) * slope)

    def at(self, residuals: Block, slots: Cells) -> tuple[Array, Array, Array]:
        """Return what is added to the values, and the factor on their variance and what is added to that."""
        (terms, doubts), times = self.terms(residuals, slots), self.times_of(slots)
        factors = np.interp(times, self.noise_knots, self.noise_factors) + doubts @ self.doubt_gains
        added = np.interp(times, self.trend.knots, self.trend.variances)
        return self.trend.at(times) + terms @ self.gains, factors.clip(0.05), added


def residuals_of(
    history: Block, cells: Cells, static: FactoredBlock, trend: Trend, value_map: ValueMap | None, caps: Array
) -> Block:
    """Return what the factors and the trend leave of the entries of the cells' rows. `caps` are by column."""
    own = history.take(cells.rows)
    latent = (value_map.to_latent(own.data) if value_map else own.data) - trend.at(own.times)
    fitted = static.at(Cells(cells.rows, own.indptr, own.indices), np.ones(len(latent), bool))
    return own.with_data(latent.clip(*caps[own.indices, :2].T) - fitted)
