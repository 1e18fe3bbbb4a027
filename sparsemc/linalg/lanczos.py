"""Truncated SVD by block Lanczos on AᵀA, or on AAᵀ if that is much smaller.

It has thick restarts and full reorthogonalisation. The answer is always checked on the right, against AᵀA.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.execution.resources import serial_blas
from sparsemc.kernels.panels import padded
from sparsemc.linalg.low_rank import inner, tall_gram
from sparsemc.linalg.orthogonal import (
    Seed,
    combination,
    gram_schmidt,
    orthonormal_complement,
    random_like,
    tall_svd,
)
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState, RowState

BLOCK = 16
# A product's rounding error, as a share of σ₁².
_ROUNDING = {"float32": 6e-8, "float64": 1e-14}
_FLOAT32_TOL = 1e-5
# Working on the left takes one more product at the end, so the rows must be this many times fewer.
_WORTH_SWAPPING = 1.5
# A wider block would need a larger basis than the memory plan allows for.
_WIDEST_RESTART = 3 * BLOCK


class Products(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def cancelling(self) -> float: ...

    @property
    def bounds(self) -> Array: ...

    def times(self, dense: ColumnState, dtype: DTypeLike) -> RowState: ...

    def transposed_times(self, tall: RowState) -> ColumnState: ...


@dataclass(frozen=True)
class SVD:
    """A ≈ u·diag(s)·vᵀ, and how it was reached.

    Attributes:
        u: The left vectors, cut like the blocks. `numpy.asarray(u)` gathers them.
        s: The singular values, descending.
        right: The right vectors, cut into slices. `v` gathers them, as columns.
        passes: How many times the matrix was read.
        converged: Whether each residual met the tolerance, or was down to rounding error.
        residuals: ‖AᵀAv − σ²v‖/σ² for each pair, from a fresh product.
        history: The largest of those after each step, as the recurrence estimated it.
    """

    u: RowState
    s: Array
    right: ColumnState
    passes: int
    converged: bool
    residuals: Array
    history: Array

    @functools.cached_property
    def v(self) -> Array:
        v = np.asarray(self.right, np.float64)
        # A step of Newton and Schulz takes out what float32 left of their overlaps.
        return np.asarray(v @ (1.5 * np.eye(v.shape[1]) - v.T @ v / 2))


@dataclass(frozen=True)
class LanczosState:
    """`basis` is blocks of vectors, and `projected` is basisᵀ·AᵀA·basis. `block` is next to join."""

    basis: tuple[RowState, ...]
    projected: Array
    block: RowState
    precision: str
    history: Array
    iteration: int = 0
    passes: int = 0
    svd: SVD | None = None

    @property
    def stop(self) -> Literal["converged"] | None:
        return None if self.svd is None else "converged"

    @property
    def change(self) -> float:
        return float(self.history[-1])


@dataclass(frozen=True)
class Lanczos:
    """It works in float32 while that can deliver `tol`, and checks its answer with a fresh product.

    If it `is_rough`, it trusts the recurrence, need not give `u`, and may miss some of a value that is repeated, to
    within `tol`, more than `BLOCK` times.
    """

    operator: Products
    rank: int
    tol: float
    seed: int = 0
    is_rough: bool = False

    def solve(self, max_iter: int = 1000, guess: ColumnState | None = None) -> SVD:
        """Solve from a random block, of which `guess` replaces the first columns."""
        with serial_blas():
            return self.finish(self.run(self.start(guess), max_iter))

    def run(self, state: LanczosState, max_iter: int) -> LanczosState:
        """The state may be one in which a lower rank of the same operator was found."""
        state = dataclasses.replace(state, svd=None)
        while not state.stop and state.iteration < max_iter:
            state = self.step(state)
        return state

    def start(self, guess: ColumnState | None = None) -> LanczosState:
        state = self._blank()
        if guess is None:
            return self._begin(state, BLOCK, None)
        if self._on_rows:
            image = self.operator.times(guess, state.precision)
            # As long as the random vectors beside them.
            lengths = np.sqrt(np.diag(tall_gram(image)) / len(image))
            return self._begin(
                state, padded(guess.shape[1]), image.viewed(np.divide, len(lengths), lengths + (lengths == 0))
            )
        return self._begin(state, padded(guess.shape[1]), guess)

    def restart(self, earlier: ColumnState) -> LanczosState:
        """Start from vectors that nearly span the answer."""
        lengths = np.sqrt(np.diag(inner(earlier, earlier)))
        mix = np.eye(len(lengths))[:, lengths > 0] * np.sqrt(len(earlier)) / lengths[lengths > 0]
        if mix.shape[1] > _WIDEST_RESTART:
            mix = mix @ np.random.default_rng(self.seed).standard_normal((mix.shape[1], _WIDEST_RESTART))
        return self.start(earlier.viewed(np.matmul, mix.shape[1], mix) if mix.shape[1] else None)

    def step(self, state: LanczosState) -> LanczosState:
        old, width = len(state.projected), state.block.shape[1]
        size, basis = old + width, (*state.basis, state.block)
        image = self._gram(state.block, state.precision).astype(state.precision)
        block, overlap, coupling = orthonormal_complement(basis, image, self._seed(state))
        projected = np.zeros((size, size))
        projected[:old, :old], projected[:, old:], projected[old:] = state.projected, overlap, overlap.T
        is_full = size + block.shape[1] > self.rank + max(self.rank, 8 * BLOCK, 3 * width)
        keep = self.rank + is_full * (size - self.rank) // 3
        squares, vectors = _largest_pairs(projected, keep)
        residuals = np.linalg.norm(coupling @ vectors[old:, : self.rank], axis=0)
        wanted = squares[: self.rank]
        history = np.append(state.history, _relative(residuals, wanted).max())
        state = LanczosState(
            basis, projected, block, state.precision, history, state.iteration + 1, state.passes + 1
        )
        # A margin, so that the fresh product's own rounding seldom fails the check.
        if size >= self.rank and np.all(residuals <= self._allowed(wanted, state.precision, 0.9)):
            return self._conclude(state, wanted, combination(basis, vectors[:, : self.rank]), width)
        if is_full:
            return dataclasses.replace(
                state, basis=(combination(basis, vectors),), projected=np.diag(squares)
            )
        return state

    def finish(self, state: LanczosState) -> SVD:
        """Return the answer, or the best so far."""
        if state.svd:
            return state.svd
        squares, vectors = _largest_pairs(state.projected, self.rank)
        found = combination(state.basis, vectors[:, : self.rank])
        if not (missing := self.rank - found.shape[1]):
            return self._decompose(state, found, squares[: self.rank])
        filler = state.block.viewed(np.matmul, missing, np.eye(state.block.shape[1], missing))
        filler, _, _ = orthonormal_complement([found], filler, self._seed(state))
        return self._decompose(state, combination([found, filler], np.eye(self.rank)))

    def sketch(self, steps: int) -> SVD:
        """Return the best that a few steps find, after those that the rank itself needs."""
        return self.solve(-(-self.rank // BLOCK) + steps)

    @property
    def _on_rows(self) -> bool:
        return _WORTH_SWAPPING * self.operator.shape[0] < self.operator.shape[1]

    def _gram(self, block: RowState, precision: str) -> RowState:
        if isinstance(block, ColumnState):
            return self.operator.transposed_times(self.operator.times(block, precision))
        return self.operator.times(self.operator.transposed_times(block), precision)

    def _blank(self) -> LanczosState:
        precision = "float32" if self.tol >= _FLOAT32_TOL else "float64"
        nothing = (
            RowState.zeros(self.operator.bounds, 0)
            if self._on_rows
            else ColumnState.blank(self.operator.shape[1], 0)
        )
        return LanczosState((), np.empty((0, 0)), nothing, precision, np.empty(0))

    def _begin(self, state: LanczosState, width: int, guess: RowState | None) -> LanczosState:
        width, seed = min(width, len(state.block)), self._seed(state)
        block = random_like(state.block.astype(state.precision), width, (*seed, 0, 0))
        block, _, _ = orthonormal_complement((), block.mapped(_begun_with, width, guess), seed)
        return dataclasses.replace(state, basis=(), projected=np.empty((0, 0)), block=block)

    def _conclude(self, state: LanczosState, squares: Array, vectors: RowState, width: int) -> LanczosState:
        if (
            not self.is_rough
            and width < self.rank
            and state.block.shape[1]
            and self._may_hide_copies(squares, width, state.precision)
        ):
            return self._begin(state, padded(self.rank), None)
        if state.precision == "float64":
            return dataclasses.replace(state, svd=self._decompose(state, vectors, squares))
        if self.tol * squares[-1] >= self._rounding(squares[0], "float32"):
            svd = self._decompose(state, vectors, squares)
            state = dataclasses.replace(state, passes=svd.passes)
            if svd.converged:
                return dataclasses.replace(state, svd=svd)
        # Values below float32's reach are noise, so their vectors would only mislead.
        found = int(np.count_nonzero(squares > 100 * self._rounding(squares[0], "float32")))
        state = dataclasses.replace(state, precision="float64")
        return self._begin(state, padded(self.rank), vectors.first(found))

    def _may_hide_copies(self, squares: Array, width: int, precision: str) -> bool:
        """A block finds at most `width` copies of one value, and would put smaller values in the others' place."""
        close = 3 * self._allowed(squares, precision)
        first = slice(len(squares) - width + 1)
        repeated = squares[first] - squares[width - 1 :] <= close[first]
        return bool(np.any(repeated & (squares[first] - squares[-1] > close[first])))

    def _decompose(self, state: LanczosState, vectors: RowState, squares: Array | None = None) -> SVD:
        """Find both sides, and the true residuals, from fresh products. `squares` are any Ritz values."""
        # A·v/σ is orthonormal only while the smallest σ² is well above rounding error.
        margin, rank = 1 if state.precision == "float32" else 1e7, vectors.shape[1]
        is_clear = squares is not None and squares[-1] > margin * self._rounding(squares[0], state.precision)
        s = np.sqrt(squares) if squares is not None and is_clear else np.ones(rank)
        if isinstance(vectors, ColumnState):
            v = vectors
        elif is_clear:
            v, _ = gram_schmidt(self.operator.transposed_times(vectors.viewed(np.divide, rank, s)))
        else:
            v, _, _ = tall_svd(self.operator.transposed_times(vectors))
        # Signs are fixed, so that runs which agree also agree in sign.
        signs = np.where(summed(_cubes, v) < 0, -1, 1).astype(v.dtype)
        v = v.mapped(np.multiply, rank, signs)
        if self.is_rough and is_clear:
            nothing = RowState.zeros(self.operator.bounds, 0)
            return SVD(nothing, s, v, state.passes, state.change <= self.tol, np.empty(0), state.history)
        u = self.operator.times(v.viewed(np.divide, rank, s.astype(v.dtype)), state.precision)
        product, rotation = self.operator.transposed_times(u), np.diag(s)
        if not is_clear:
            u, s, rotation = tall_svd(u)
            v = v.mapped(np.matmul, rank, rotation)
        residuals = np.sqrt(summed(_squared_residuals, v, product, rotation, s**2))
        allowed = np.maximum(self.tol * s**2, 10 * self._rounding(s[0] ** 2, "float64"))
        converged = bool(np.all(residuals <= allowed))
        return SVD(u, s, v, state.passes + 1, converged, _relative(residuals, s**2), state.history)

    def _allowed(self, squares: Array, precision: str, margin: float = 1.0) -> Array:
        return np.maximum(margin * self.tol * squares, self._rounding(squares[0], precision))

    def _rounding(self, largest_square: float, precision: str) -> float:
        largest, cancelling, share = np.sqrt(largest_square), self.operator.cancelling, _ROUNDING[precision]
        return float(share * (largest + cancelling) * (largest + share * cancelling))

    def _seed(self, state: LanczosState) -> Seed:
        # It follows from the state, so that a resumed solve repeats the original.
        return self.seed, state.passes


def _begun_with(random: Array, guess: Array | None) -> Array:
    return random if guess is None else np.hstack([guess, random[:, guess.shape[1] :]])[:, : random.shape[1]]


def _cubes(vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,ij,ij->j", vectors, vectors, vectors))


def _squared_residuals(vectors: Array, products: Array, rotation: Array, squares: Array) -> Array:
    residuals = products @ rotation - vectors * squares
    return np.asarray(np.einsum("ij,ij->j", residuals, residuals))


def _largest_pairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return so many eigenvalues, descending, and their vectors."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    values, vectors = values[-count:], vectors[:, -count:]
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


def _relative(residuals: Array, squares: Array) -> Array:
    return np.asarray(residuals / np.maximum(squares, max(1e-16 * squares[0], 1e-150)))
