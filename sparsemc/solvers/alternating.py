"""What the alternating methods share: how factors are laid out, and for `als` and `implicit-als`, their state."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array, aligned_zeros
from sparsemc.kernels.lanes import ROW_STEP
from sparsemc.kernels.panels import padded
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState, RowState, State
from sparsemc.solvers.iteration import Stop, stop_if
from sparsemc.solvers.regressions import Solution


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

    def filled(self, factors: Array, side: int, bias: Array | None = None) -> Array:
        lanes = aligned_zeros((len(factors), self.width), np.float32)
        lanes[:, : self.rank] = factors[:, : self.rank]
        if self.biased:
            lanes[:, self.rank + side], lanes[:, self.rank + 1 - side] = bias, 1
        return lanes


@dataclass(frozen=True)
class FactorState:
    """Each side is its state times its rotation, which is applied as it is read.

    `col_grams` are the rotated columns'. `change` is the share by which the objective fell.
    """

    unrotated_rows: RowState
    unrotated_columns: ColumnState
    col_grams: Array
    rotations: Array | None = None
    objective: float = np.inf
    iteration: int = 0
    change: float = np.inf
    stop: Stop | None = None

    @property
    def rows(self) -> RowState:
        return (
            self.unrotated_rows if self.rotations is None else rotated(self.unrotated_rows, self.rotations[0])
        )

    @property
    def columns(self) -> ColumnState:
        columns = self.unrotated_columns
        return columns if self.rotations is None else rotated(columns, self.rotations[1])

    def followed_by(
        self,
        rows: RowState,
        columns: ColumnState,
        col_grams: Array,
        rotations: tuple[Array, Array],
        objective: float,
        tol: float,
    ) -> "FactorState":
        """`objective` is that of the new rows with the old columns."""
        change = 1 - objective / max(self.objective, 1e-300)
        done = tol > 0 and (change < tol or objective <= 0)
        rotated_grams = rotations[1].T @ col_grams @ rotations[1]
        return FactorState(
            rows,
            columns,
            rotated_grams,
            np.array(rotations),
            objective,
            self.iteration + 1,
            change,
            stop_if(done),
        )


def rotated(lanes: State, rotation: Array) -> State:
    return lanes.viewed(np.matmul, lanes.shape[1], rotation.astype(np.float32))


@dataclass(frozen=True)
class Grams:
    """Finds the lanes' Gram matrix, and the same as the penalty weighs it."""

    per_entry: bool

    def __call__(self, solution: Solution) -> Array:
        return self.of_block(solution.means, solution.degrees)

    def of_block(self, lanes: Array, degrees: Array) -> Array:
        plain = lanes.T @ lanes
        return np.stack(
            [plain, (lanes * degrees[:, None].astype(np.float32)).T @ lanes if self.per_entry else plain]
        )

    def of_columns(self, columns: ColumnState, degrees: Array) -> Array:
        return summed(self.of_block, columns, ColumnState.of(degrees))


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
