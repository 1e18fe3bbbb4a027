"""What the projection methods share: one truncated SVD, rescaled by row and by column."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.biases import biases
from sparsemc.fitting.method import Settings
from sparsemc.fitting.preprocessing import Preprocessed, in_units
from sparsemc.linalg.lanczos import SVD, Lanczos, LanczosState
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.pattern.weights import Weights, smoothed_weights
from sparsemc.solvers.iteration import Setup
from sparsemc.solvers.row_rules import LinearRule

# A formula is solved tightly, because a small gap in the spectrum magnifies the residual.
FORMULA_TOL = 1e-7


@dataclass(frozen=True)
class Shrinkage:
    """Keep `rank` singular values. If `soft`, lower them by the next one. Then multiply by `gain`."""

    rank: int
    soft: bool = False
    gain: float = 1.0

    def apply(self, s: Array) -> Array:
        return np.asarray(self.gain * (s[: self.rank] - self.soft * s[self.rank : self.rank + 1].sum()))


@dataclass(frozen=True)
class Projector:
    """The estimate is diag(row_gain) · (the shrunken SVD of `view`) · diag(col_gain), in `prepared`'s units.

    If `centred`, the view has had the biases removed, and the estimate has them added. `col_scale` is
    what the view multiplies columns by. Its row scale times `row_gain` is 1/(base + Σ mass over the row).
    """

    prepared: Preprocessed
    view: View
    row_gain: Array
    col_gain: Array
    col_scale: Array
    mass: Array
    base: float
    centred: bool

    @staticmethod
    def of_values(
        data: Matrix,
        row_gain: Array,
        col_gain: Array,
        mass: Array,
        base: float,
        keep: tuple[Array, Array] | None = None,
    ) -> "Projector":
        """Project the values as they are, or with zeros outside the rows and columns to `keep`."""
        prepared = in_units(data)
        rows, cols = keep or (np.ones(1), np.ones(data.shape[1]))
        view = data.view.rescaled(row_scale=rows / prepared.unit, col_scale=cols, dtype=np.float64)
        return Projector(prepared, view, row_gain, col_gain, cols, mass, base, centred=False)

    @staticmethod
    def debiasing(
        prepared: Preprocessed, weights: Weights, mass: Array, base: float, centred: bool = True
    ) -> "Projector":
        """Project W^(−½)∘Y, and multiply by W^(−½)."""
        rows, cols = reciprocal(np.sqrt(weights.rows)), reciprocal(np.sqrt(weights.cols))
        row_shift, col_shift = _shifts(prepared.data, centred)
        view = prepared.data.view.rescaled(
            row_shift=row_shift, col_shift=col_shift, row_scale=rows, col_scale=cols
        )
        return Projector(prepared, view, rows, cols, cols, mass, base, centred)

    @staticmethod
    def smoothed(prepared: Preprocessed, smoothing: float, centred: bool = True) -> "Projector":
        data = prepared.data
        rule = _smoothed_rule(data, smoothing)
        return Projector.debiasing(prepared, smoothed_weights(data, smoothing), *rule, centred)

    @staticmethod
    def whitened(prepared: Preprocessed, centred: bool) -> "Projector":
        """Like `smoothed`, but with each column of a tall matrix also divided by the size of its values.

        Otherwise the singular vectors beyond the true rank each settle on one column of large values.
        In a wide matrix it is the rows that they settle on, and that are divided.
        """
        data = prepared.data
        weights = smoothed_weights(data, 1.0)
        row_shift, col_shift = _shifts(data, centred)
        row_size, col_size = _relative_sizes(
            data, data.view.rescaled(row_shift=row_shift, col_shift=col_shift)
        )
        row_scale = 1 / (np.sqrt(weights.rows) * row_size)
        col_scale = 1 / (np.sqrt(weights.cols) * col_size)
        view = data.view.rescaled(
            row_shift=row_shift, col_shift=col_shift, row_scale=row_scale, col_scale=col_scale
        )
        gains = row_scale * row_size**2, col_scale * col_size**2
        # The row's size cancels between its scale and its gain, so the rule for a new row is that of `smoothed`.
        return Projector(prepared, view, *gains, col_scale, *_smoothed_rule(data, 1.0), centred)

    def target(self, held: Matrix) -> View:
        """Return what the low-rank part should give on entries that are in `prepared`'s units."""
        row_shift, col_shift = _shifts(self.prepared.data, self.centred)
        return held.view.rescaled(row_shift=row_shift, col_shift=col_shift)

    def lanczos(self, rank: int, tol: float, seed: int) -> Lanczos:
        return Lanczos(Operator(self.view), min(rank, *self.view.shape), tol, seed)

    def estimate(self, svd: SVD, shrinkage: Shrinkage) -> Estimate:
        """Return the estimate in `prepared`'s units."""
        rank, root = shrinkage.rank, np.sqrt(shrinkage.apply(svd.s))
        base = biases(self.prepared.data) if self.centred else None
        per_row = self.view.by_row(np.column_stack([self.row_gain, *([base.rows] if base else [])]))
        left = svd.u.mapped(_left_factors, rank + self.centred, per_row, root)
        v = svd.right.first(rank)
        right = v.scaled(self.col_gain).viewed(np.multiply, rank, root)
        resolved = svd.s[:rank] * (svd.s[:rank] > 1e-9 * svd.s[0])
        vectors = v.scaled(self.col_scale).viewed(np.multiply, rank, root * reciprocal(resolved))
        rule = LinearRule(vectors, self.mass, self.base)
        if base:
            rule = dataclasses.replace(rule, shift=base.offset, shrinkage=base.row_shrinkage)
        values = Factored.with_biases(left, right, base.offset) if base else Factored.product(left, right)
        return Estimate(rank, values, Folding(linear=rule), directions=svd.right.astype(np.float32))


def _shifts(data: Matrix, centred: bool) -> tuple[Array | float, Array | float]:
    return (biases(data).mean + biases(data).rows, biases(data).cols) if centred else (0.0, 0.0)


def _smoothed_rule(data: Matrix, smoothing: float) -> tuple[Array, float]:
    """Return the `mass` and `base` of a projector whose W is the smoothed degrees."""
    root = np.sqrt(data.entries)
    return np.full(data.shape[1], 1 / root), float(smoothing * data.degrees[0].mean() / root)


def _relative_sizes(data: Matrix, values: View) -> list[Array]:
    """Return each row's and each column's RMS over that of all, smoothed as the degrees are.

    On the longer side they are all 1: there, a size rests on few entries and is mostly noise.
    """
    shorter = int(data.shape[1] <= data.shape[0])
    squared, degrees = values.uncached().squared().uncached(), data.degrees[shorter]
    squares = column_sums(squared) if shorter else squared.row_sums()
    mean_square = squares.sum() / data.entries or 1.0
    sizes = [np.ones(length) for length in data.shape]
    sizes[shorter] = np.sqrt((squares / mean_square + degrees.mean()) / (degrees + degrees.mean()))
    return sizes


def _left_factors(u: Array, per_row: Array, root: Array) -> Array:
    return np.hstack([u[:, : len(root)] * root * per_row[:, :1], per_row[:, 1:]])


@dataclass
class LanczosSolver:
    """An iteration is a step of Lanczos, which starts from an earlier estimate's directions if there are any."""

    lanczos: Lanczos
    warm_start: Estimate | None
    max_iter: int = 1000
    state_type = LanczosState

    def start(self) -> LanczosState:
        if self.warm_start and self.warm_start.directions is not None:
            return self.lanczos.restart(self.warm_start.directions)
        return self.lanczos.start()

    def step(self, state: LanczosState) -> LanczosState:
        return self.lanczos.step(state)


def spectral_setup(
    projector: Projector, shrinkage: Shrinkage, settings: Settings, tol: float
) -> Setup[Estimate]:
    lanczos = projector.lanczos(max(shrinkage.rank + shrinkage.soft, 1), settings.tol_or(tol), settings.seed)
    return Setup(
        LanczosSolver(lanczos, settings.warm_start),
        lambda state: projector.prepared.restore(projector.estimate(lanczos.finish(state), shrinkage)),
    )


def reciprocal(weights: Array) -> Array:
    """Return 1/weights, and 0 for the zero weight of a row or column without entries."""
    return np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
