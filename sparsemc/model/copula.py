"""A model of a table's rows: an average of members, each a mixture of Gaussians on a latent scale."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from sparsemc.arrays import Array, runs
from sparsemc.matrix.block import Block
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model.factored import Cells
from sparsemc.solvers.mixtures import Mixture

STRAIGHT, RANKED = 0, 1
# A table is worked on in runs of rows with about this many cells.
_RUN_CELLS, _FEWEST_ROWS = 1 << 15, 512
# Equally likely points of a standard normal, with its variance.
_NODES = np.array([NormalDist().inv_cdf((k + 0.5) / 9) for k in range(9)])
_NODES /= _NODES.std()


@dataclass(frozen=True)
class Marginals:
    """How each column maps to a latent scale, by straight lines between knots.

    Attributes:
        values, latent: Columns × (STRAIGHT, RANKED) × knots.
        limits: The lowest and highest value that each column could hold.
    """

    values: Array
    latent: Array
    limits: Array

    column_fields = ("values", "latent", "limits")

    def to_latent(self, table: Array, scale: int) -> Array:
        return np.column_stack(list(map(np.interp, table.T, self.values[:, scale], self.latent[:, scale])))

    def to_values(self, latent: Array, scale: int) -> Array:
        return np.column_stack([self.column_values(own, j, scale) for j, own in enumerate(latent.T)])

    def column_values(self, latent: Array, col: int, scale: int) -> Array:
        return np.asarray(
            np.interp(latent, self.latent[col, scale], self.values[col, scale]).clip(*self.limits[col])
        )

    def mean_values(self, mixture: Mixture, latent: Array, scale: int) -> Array:
        """Return the blanks' expected values. The other cells are arbitrary."""
        found = mixture.given(latent)
        if scale == STRAIGHT:
            return self.to_values(found.mixed(found.filled), scale)
        is_blank, means = np.isnan(latent), np.zeros(latent.shape)
        for j in np.flatnonzero(is_blank.any(axis=0)).tolist():
            rows = np.flatnonzero(is_blank[:, j])
            nodes = found.filled[:, rows, j, None] + np.sqrt(found.variances[:, rows, j, None]) * _NODES
            values = self.column_values(nodes, j, scale)
            means[rows, j] = np.sum(found.chances[:, rows] * values.mean(axis=2), axis=0)
        return means


@dataclass(frozen=True)
class Copula:
    """All the members' components lie along the last axis of `shares`, `means` and `covariances`.

    Attributes:
        scales, sizes, weights: Each member's latent scale, number of components, and weight in the average.
        axes: Columns × columns. A row's factors are its filled values, less the `centre`, times this.
        widen: A factor on the width of the intervals.
    """

    marginals: Marginals
    scales: list[int]
    sizes: list[int]
    weights: list[float]
    shares: Array
    means: Array
    covariances: Array
    centre: Array
    axes: Array
    widen: float = 1.0

    column_fields = ("means", "centre", "axes")
    column_pair_fields = ("covariances",)

    @functools.cached_property
    def mixtures(self) -> list[Mixture]:
        covariances, cols = self.covariances.transpose(2, 0, 1), len(self.means)
        # A column that came after the fit is independent of the others.
        covariances = covariances + np.eye(cols) * (covariances == 0)
        parts = (
            np.split(part, np.cumsum(self.sizes)[:-1]) for part in (self.shares, self.means.T, covariances)
        )
        return list(map(Mixture, *parts))

    def members_values(self, table: Array) -> Array:
        """Return members × rows × columns: the table, as each fills it."""
        latent = self._on_scales(table)
        filled = [
            self.marginals.mean_values(mixture, latent[scale], scale)
            for mixture, scale in zip(self.mixtures, self.scales, strict=True)
        ]
        return np.where(np.isnan(table), filled, table)

    def filled(self, table: Array) -> Array:
        return self._averaged(self.members_values(table))

    def _averaged(self, by_member: Array) -> Array:
        """Where the members agree, as at a column's limit, the result is exactly theirs."""
        return np.asarray(by_member[0] + np.tensordot(self.weights, by_member - by_member[0], 1))

    def factors(self, rows: View) -> RowState:
        cols = len(self.centre)
        return RowState.zeros(rows.bounds, cols, np.float64).mapped(_row_factors, cols, self, rows)

    def members_quantiles(self, table: Array, levels: Sequence[float]) -> Array:
        """Return members × levels × rows × columns. The `levels` are in standard deviations."""
        found, latent = np.tile(table, (len(self.scales), len(levels), 1, 1)), self._on_scales(table)
        blank_rows = [np.flatnonzero(np.isnan(column)) for column in table.T]
        for own, mixture, scale in zip(found, self.mixtures, self.scales, strict=True):
            given = mixture.given(latent[scale])
            mean = given.mixed(given.filled)
            deviation = self.widen * np.sqrt(given.mixed(given.variances + (given.filled - mean) ** 2))
            for j, rows in enumerate(blank_rows):
                quantiles = mean[rows, j] + np.multiply.outer(levels, deviation[rows, j])
                own[:, rows, j] = self.marginals.column_values(quantiles, j, scale)
        return found

    def _on_scales(self, table: Array) -> dict[int, Array]:
        return {scale: self.marginals.to_latent(table, scale) for scale in set(self.scales)}

    def drawn(self, table: Array, random: np.random.Generator) -> Array:
        """Return the table with each row's blanks drawn together, by the first member."""
        latent, rows = self.marginals.to_latent(table, self.scales[0]), np.arange(len(table))
        given = self.mixtures[0].given(latent, normals=self.widen * random.standard_normal(table.shape))
        components = np.argmax(
            np.cumsum(given.chances, axis=0) > random.random(len(table)) * 0.999999, axis=0
        )
        return np.where(
            np.isnan(table), self.marginals.to_values(given.filled[components, rows], self.scales[0]), table
        )

    def quantiles_at(self, history: Block, cells: Cells, levels: Sequence[float]) -> Array:
        """Return levels × cells. An unknown column has NaN."""
        cols, found, first = len(self.centre), np.full((len(levels), len(cells.cols)), np.nan), 0
        owners = np.repeat(np.arange(len(cells.rows)), np.diff(cells.indptr))
        for table in tables_of(history.take(cells.rows), cols):
            at = np.arange(cells.indptr[first], cells.indptr[first + len(table)])
            at = at[cells.cols[at] < cols]
            found[:, at] = self._averaged(self.members_quantiles(table, levels))[
                :, owners[at] - first, cells.cols[at]
            ]
            first += len(table)
        return found


def _row_factors(_blank: Array, copula: Copula, block: Block) -> Array:
    tables = tables_of(block, len(copula.centre))
    return np.concatenate([(copula.filled(table) - copula.centre) @ copula.axes for table in tables])


def tables_of(block: Block, cols: int) -> Iterator[Array]:
    return (table_of(block.take(np.arange(run.start, run.stop)), cols) for run in runs_of(block.rows, cols))


def runs_of(rows: int, cols: int) -> Iterator[slice]:
    return runs(rows, max(_RUN_CELLS // cols, _FEWEST_ROWS))


def table_of(block: Block, cols: int) -> Array:
    """Return the rows, with NaN for blanks."""
    table = np.full((block.rows, cols), np.nan)
    table[block.per_entry(np.arange(block.rows)), block.indices] = block.data
    return table
