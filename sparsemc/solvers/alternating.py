"""One sweep of alternating ridge regressions, which `bayes`, `als` and `implicit-als` share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import in_slices
from sparsemc.kernels.lanes import ROW_STEP, width_of
from sparsemc.kernels.panels import aligned_zeros, padded, realigned
from sparsemc.kernels.ridge import column_product, start_columns, step_columns
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import HeavySums, OpenSums
from sparsemc.matrix.state import NewRowState, RowState
from sparsemc.solvers.iteration import Stop, stop_if
from sparsemc.solvers.row_rules import RidgeRule, Weighing

STEPS = 3
# A lighter column's sum is accurate enough in float32.
_HEAVY_DEGREE = 4096


@dataclass(frozen=True)
class FactorLayout:
    """A row is [factors, its bias, 1] and a column [factors, 1, its bias], or each is its factors alone."""

    rank: int
    biased: bool

    @property
    def width(self) -> int:
        return padded(max(self.rank + 2 * self.biased, 1), ROW_STEP)

    def terms(self, side: int, ridge: Array | float, ridge_per_entry: Array | float = 0.0) -> Array:
        """Return the kernels' `terms` for rows (side 0) or columns (side 1)."""
        terms = aligned_zeros((3, self.width), np.float32)
        terms[0, : self.rank] = 1
        terms[0, self.rank + side : self.rank + side + self.biased] = 1
        terms[1], terms[2] = np.minimum(ridge, 1e15), np.minimum(ridge_per_entry, 1e10)
        return terms

    def filled(self, side: int, factors: Array, bias: Array | None = None) -> Array:
        lanes = aligned_zeros((len(factors), self.width), np.float32)
        lanes[:, : self.rank] = factors[:, : self.rank]
        if self.biased:
            lanes[:, self.rank + side], lanes[:, self.rank + 1 - side] = bias, 1
        return lanes


@dataclass(frozen=True)
class RowSweep:
    """`sums` starts the columns' regressions. `summary` adds up what `summarise` made of each block."""

    left: RowState
    sums: Array
    error: float
    explained: float
    summary: Array


def sweep_rows(
    data: Matrix,
    rule: RidgeRule,
    left: RowState,
    summarise: Callable[[Array, Array, Array], Array],
    *,
    features: RowState | None = None,
    rotation: Array | None = None,
    steps: int = STEPS,
) -> RowSweep:
    """Improve the rows, from `left` times `rotation`. `summarise` gets a block's lanes, degrees and features."""
    width = rule.columns.shape[1]
    new = NewRowState(left.bounds, (width * (1 + (rule.posterior_variance is not None)),), np.float32)
    sums = _sums(data, 2 * width)
    found = run_pass(_improve_rows, data.view, rule, left, rotation, features, steps, summarise, new, sums)
    error, explained, summary = (sum(parts) for parts in zip(*found, strict=True))
    return RowSweep(new.state, sums.value, error, explained, np.asarray(summary))


def _improve_rows(
    block: Block,
    rule: RidgeRule,
    old: Array,
    rotation: Array | None,
    features: Array,
    steps: int,
    summarise: Callable[[Array, Array, Array], Array],
    new: Array,
    sums: OpenSums,
) -> tuple[float, float, Array]:
    width = rule.columns.shape[1]
    new[:, :width] = old[:, :width] if rotation is None else old[:, :width] @ rotation
    error, explained = rule.improve(block, new, features, steps, sums.sums)
    sums.settle()
    return error, explained, summarise(new, block.degrees, features).astype(np.float64)


def sweep_columns(
    data: Matrix,
    rule: RidgeRule,
    rows: RowSweep,
    terms: Array,
    *,
    prior: Array | None = None,
    everywhere: Array | None = None,
) -> tuple[Array, Array]:
    """Return better columns, and the diagonals of their Hessians. `everywhere` is a Hessian that all share."""
    columns, directions = (aligned_zeros(rule.columns.shape, np.float32) for _ in range(2))
    width, lanes, sums = width_of(columns), columns.shape[1], realigned(rows.sums)
    sizes, degrees, threads = np.empty(len(columns), np.float32), data.degrees[1], current_runtime().threads

    def start(part: slice) -> None:
        columns[part] = rule.columns[part]
        if everywhere is not None:
            sums[part, :lanes] -= columns[part] @ everywhere
            sums[part, lanes:] += np.diag(everywhere)
        own_prior = None if prior is None else prior[part]
        start_columns(
            width, columns[part], degrees[part], terms, own_prior, sums[part], directions[part], sizes[part]
        )

    def step(part: slice) -> None:
        image = (
            images.value[part] if everywhere is None else images.value[part] + directions[part] @ everywhere
        )
        step_columns(
            width, columns[part], degrees[part], terms, image, sums[part], directions[part], sizes[part]
        )

    in_slices(start, len(columns), threads)
    view = data.view.without_values() if rule.weighing.confidence is None else data.view
    for _ in range(STEPS):
        images = _sums(data, lanes)
        run_pass(_column_product, view, rule.weighing, rows.left, directions, images)
        in_slices(step, len(columns), threads)
    return columns, sums[:, lanes:]


def _column_product(
    block: Block, weighing: Weighing, left: Array, directions: Array, images: OpenSums
) -> None:
    variances = left.shape[1] > directions.shape[1] or None
    pattern = width_of(directions), block.indptr, block.indices
    column_product(*pattern, weighing.weights(block), left, variances, directions, images.sums)
    images.settle()


def _sums(data: Matrix, width: int) -> HeavySums:
    return HeavySums(data.shape[1], width, np.flatnonzero(data.degrees[1] > _HEAVY_DEGREE))


@dataclass(frozen=True)
class FactorState:
    """The rows are `left` times `rotation`. `change` is the share by which the objective fell."""

    left: RowState
    columns: Array
    col_grams: Array
    rotation: Array | None = None
    objective: float = np.inf
    iteration: int = 0
    change: float = np.inf
    stop: Stop | None = None

    def followed_by(
        self,
        left: RowState,
        columns: Array,
        col_grams: Array,
        rotations: tuple[Array, Array],
        objective: float,
        tol: float,
    ) -> "FactorState":
        """`objective` is that of the new rows with the old columns."""
        rotated = aligned_zeros(columns.shape, np.float32)
        (row_rotation, col_rotation) = (t.astype(np.float32) for t in rotations)
        in_slices(
            lambda part: np.matmul(columns[part], col_rotation, out=rotated[part]),
            len(columns),
            current_runtime().threads,
        )
        change = 1 - objective / max(self.objective, 1e-300)
        done = tol > 0 and (change < tol or objective <= 0)
        rotated_grams = rotations[1].T @ col_grams @ rotations[1]
        return FactorState(
            left, rotated, rotated_grams, row_rotation, objective, self.iteration + 1, change, stop_if(done)
        )


def grams(lanes: Array, degrees: Array, _features: object = None, *, per_entry: bool) -> Array:
    """Return the lanes' Gram matrix, and the same as the penalty weighs it."""
    plain = lanes.T @ lanes
    return np.stack([plain, (lanes * degrees[:, None].astype(np.float32)).T @ lanes if per_entry else plain])


def column_grams(data: Matrix, columns: Array, per_entry: bool) -> Array:
    def of(part: slice) -> Array:
        return grams(columns[part], data.degrees[1][part], per_entry=per_entry)

    return added(in_slices(of, len(columns), current_runtime().threads))


def balancing(row_gram: Array, col_gram: Array, rank: int) -> tuple[Array, Array]:
    """Return the rotations of the two sides that keep their product, and make their penalty least.

    Alternating alone takes many sweeps to find them. They also make the preconditioner nearly exact.
    """
    roots = []
    for gram in (row_gram, col_gram):
        squares, directions = np.linalg.eigh(gram[:rank, :rank])
        roots.append(directions * np.sqrt(np.maximum(squares, 0)))
    u, s, vt = np.linalg.svd(roots[0].T @ roots[1])
    scale = np.where(s > 1e-12, 1 / np.sqrt(np.maximum(s, 1e-12)), 0)
    row_rotation, col_rotation = np.eye(len(row_gram)), np.eye(len(row_gram))
    row_rotation[:rank, :rank], col_rotation[:rank, :rank] = roots[1] @ vt.T * scale, roots[0] @ u * scale
    return row_rotation, col_rotation
