"""Making values fit to model: outliers capped, the mean removed, and columns in different units standardised."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.values import is_rating_scale, outlier_caps
from sparsemc.kernels.entries import describe_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import along_columns
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import in_runs, run_pass
from sparsemc.model.estimate import Estimate
from sparsemc.model.scaling import Scaling

_WELL_SAMPLED, _MANY = 20, 200
_TABLE_DENSITY, _TABLE_COLUMNS = 0.2, 100


@dataclass(frozen=True)
class Preprocessed:
    """`data` has values of about unit size. `by_column`: each column has a scale of its own."""

    data: Matrix
    scaling: Scaling
    limits: Array | None = None
    by_column: bool = False
    capped: int = 0

    @property
    def unit(self) -> float:
        return float(self.scaling.scale[-1])

    def if_compatible(self, earlier: Estimate | None) -> Estimate | None:
        """Return an earlier estimate, unless it was fitted in units too unlike these to start from."""
        if earlier is None or (old := earlier.folding.scaling) is None:
            return None
        moved = (
            np.abs(np.log(old.scale / self.scaling.scale))
            + np.abs(old.centre - self.scaling.centre) / old.scale
        )
        return earlier if np.quantile(moved, 0.9) < 0.3 else None

    def restore(self, estimate: Estimate) -> Estimate:
        """Return an estimate of `data` in the units of the original values."""
        scale = self.scaling.scale
        return dataclasses.replace(
            estimate,
            values=estimate.values.mapped(scale, self.scaling.centre),
            variance=estimate.variance and estimate.variance.mapped(scale**2),
            limits=self.limits,
            folding=dataclasses.replace(estimate.folding, scaling=self.scaling),
        )


def prepare(data: Matrix, centred: bool | None) -> Preprocessed:
    return preprocessed(data) if centred else in_units(data)


@per_matrix
def in_units(data: Matrix) -> Preprocessed:
    """Only divide by the values' RMS, for methods that solve a formula on the values as they are."""
    squares = data.view.squared().uncached().row_sums()
    scaling = Scaling.by_unit(data.shape[1], float(np.sqrt(squares.sum() / data.entries)) or 1.0)
    return Preprocessed(data.with_values(scaling.applied(data.view)), scaling)


@dataclass(frozen=True)
class _Columns:
    """Facts about each column's values, once capped. The extremes leave out those that were."""

    mean: Array
    deviation: Array
    capped: Array
    fractions: Array
    low: Array
    high: Array


def _describe(data: Matrix, caps: Array) -> _Columns:
    counts, mean, tiles = np.maximum(data.degrees[1], 1), np.zeros(data.shape[1]), along_columns(data.view, 0)
    # Twice, so that the squares are taken about the means.
    for _ in range(2):
        facts = tiles.new(7, dtype=np.float64, merge=_merged_facts)
        run_pass(_add_facts, tiles, tiles.own(np.column_stack([caps, mean])), facts)
        sums, squares, capped, fractions, _, low, high = np.asarray(facts.state).T
        mean = mean + sums / counts
    deviation = np.where(high > low, np.sqrt(squares / counts), 0)
    return _Columns(mean, deviation, capped, fractions, low, high)


def _add_facts(tile: Block, table: Array, facts: Array) -> None:
    in_runs(describe_rows, tile.indptr, tile.data, table, facts)


def _merged_facts(first: Array, second: Array) -> Array:
    extremes = np.minimum(first[:, 5], second[:, 5]), np.maximum(first[:, 6], second[:, 6])
    return np.column_stack([first[:, :5] + second[:, :5], *extremes])


@per_matrix
def preprocessed(data: Matrix) -> Preprocessed:
    degrees, (rows, cols) = data.degrees[1], data.shape
    well_sampled = degrees >= np.clip(rows / 4, 4, _WELL_SAMPLED)
    caps = np.tile(outlier_caps(data), (cols, 1))
    found = _describe(data, caps)
    # A column that is mostly beyond the caps is in other units.
    if (spared := well_sampled & (found.capped > degrees / 4)).any():
        caps[spared] = -np.inf, np.inf
        found = _describe(data, caps)
    mean = float(np.clip(degrees @ found.mean / data.entries, found.low.min(), found.high.max()))
    deviation = float(np.sqrt(degrees @ (found.deviation**2 + (found.mean - mean) ** 2) / data.entries))
    table = np.tile(
        [caps[:, 0].max(), caps[:, 1].min(), mean, deviation or 1e-9 * abs(mean) or 1e-100], (cols + 1, 1)
    )
    table[:cols, :2] = caps
    on_scale = is_rating_scale(data)
    limits = np.tile([found.low.min(), found.high.max()] if on_scale else [-np.inf, np.inf], (cols + 1, 1))
    by_column = _scales_differ(found.deviation[well_sampled], data.entries / (rows * cols))
    if by_column:
        table[:cols, 2:] = _own_scales(found, well_sampled, degrees)
        levels = found.high - found.low + 1
        own_range = well_sampled & (
            on_scale | ((found.fractions == 0) & (levels <= np.minimum(degrees / 2, 101)))
        )
        limits[:cols][own_range] = np.column_stack([found.low, found.high])[own_range]
    # Many values, none of which is negative, are of something that cannot be.
    is_positive = np.full(cols + 1, found.low.min() >= 0 and data.entries >= _MANY)
    is_positive[:cols] |= by_column & (found.low >= 0) & (degrees >= _WELL_SAMPLED)
    limits[is_positive, 0] = np.maximum(limits[is_positive, 0], 0)
    prepared, clipped = data.with_values(Scaling(table).applied(data.view)), np.isfinite(limits).any()
    return Preprocessed(
        prepared, Scaling(table), limits if clipped else None, by_column, int(found.capped.sum())
    )


def _scales_differ(deviations: Array, density: float) -> bool:
    """A table's columns are expected to have units. Among many, chance alone spreads them more."""
    deviations = deviations[deviations > 0]
    if len(deviations) < 2:
        return False
    if density > _TABLE_DENSITY and len(deviations) <= _TABLE_COLUMNS:
        return bool(deviations.max() > 2.5 * deviations.min())
    low, median = np.quantile(deviations, [0.1, 0.5], method="lower")
    tiny_units = density > _TABLE_DENSITY and median > 30 * deviations.min()
    return bool(deviations.max() > 8 * median or median > 8 * low or tiny_units)


def _own_scales(found: _Columns, well_sampled: Array, degrees: Array) -> Array:
    """Return each column's centre and scale. One with few entries takes the usual ones, if they suit it."""
    varied = well_sampled & (found.deviation > 0)
    centre, scale = np.median(found.mean[varied]), np.median(found.deviation[varied])
    usual = ~well_sampled & ((degrees == 0) | (np.abs(found.mean - centre) + found.deviation < 8 * scale))
    guessed = np.where(well_sampled, 1e-6 * found.deviation[varied].min(), 0.1 * np.abs(found.mean - centre))
    own = np.where(varied, found.deviation, np.maximum(found.deviation, guessed))
    return np.where(usual[:, None], [centre, scale], np.column_stack([found.mean, own]))
