"""Truncated SVD by block Lanczos on AᵀA, with thick restarts and full reorthogonalisation."""

import dataclasses
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike

from sparsemc.arrays import Array
from sparsemc.execution.resources import serial_blas
from sparsemc.kernels.panels import padded
from sparsemc.linalg.orthogonal import orthonormal_complement, tall_svd
from sparsemc.matrix.state import RowState

BLOCK = 16
# A product's rounding error, as a share of σ₁².
_ROUNDING = {"float32": 6e-8, "float64": 1e-14}
_FLOAT32_TOL = 1e-5
# A wider block would need a larger basis than the memory plan allows for.
_WIDEST_RESTART = 3 * BLOCK


class Products(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def cancelling(self) -> float: ...

    def gram(self, dense: Array, dtype: DTypeLike) -> Array: ...

    def gram_and_image(self, dense: Array, dtype: DTypeLike) -> tuple[Array, RowState]: ...


@dataclass(frozen=True)
class SVD:
    """A ≈ u·diag(s)·vᵀ, and how it was reached.

    Attributes:
        u: The left vectors, cut like the blocks. `numpy.asarray(u)` gathers them.
        s: The singular values, descending.
        v: The right vectors, as columns.
        passes: How many times the matrix was read.
        converged: Whether each residual met the tolerance, or was down to rounding error.
        residuals: ‖AᵀAv − σ²v‖/σ² for each pair, from a fresh product.
        history: The largest of those after each step, as the recurrence estimated it.
    """

    u: RowState
    s: Array
    v: Array
    passes: int
    converged: bool
    residuals: Array
    history: Array


@dataclass(frozen=True)
class LanczosState:
    """`projected` is basisᵀ·AᵀA·basis. Only as many columns of `basis` are in use. `block` is next to join."""

    basis: Array
    projected: Array
    block: Array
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
    """It works in float32 while that can deliver `tol`, and checks its answer with a fresh product."""

    operator: Products
    rank: int
    tol: float
    seed: int = 0

    def solve(self, max_iter: int = 1000, guess: Array | None = None) -> SVD:
        """Solve from a random block, of which `guess` replaces the first columns."""
        with serial_blas():
            state = self.start(guess)
            while not state.stop and state.iteration < max_iter:
                state = self.step(state)
            return self.finish(state)

    def start(self, guess: Array | None = None) -> LanczosState:
        return self._begin(self._blank(), BLOCK if guess is None else padded(guess.shape[1]), guess)

    def restart(self, earlier: Array) -> LanczosState:
        """Start from vectors that nearly span the answer."""
        lengths = np.linalg.norm(earlier, axis=0)
        guess = earlier[:, lengths > 0] / lengths[lengths > 0]
        if guess.shape[1] > _WIDEST_RESTART:
            guess = guess @ np.random.default_rng(self.seed).standard_normal(
                (guess.shape[1], _WIDEST_RESTART)
            )
        return self._begin(self._blank(), padded(max(guess.shape[1], 1)), guess * np.sqrt(len(guess)))

    def step(self, state: LanczosState) -> LanczosState:
        # A basis that comes from a checkpoint is in C order, in which products round differently.
        state = dataclasses.replace(state, basis=np.asfortranarray(state.basis))
        old, width = len(state.projected), state.block.shape[1]
        size = old + width
        state.basis[:, old:size] = state.block
        basis = state.basis[:, :size]
        image = self.operator.gram(state.block, state.precision).astype(state.precision, copy=False)
        overlap = basis.T @ image
        image -= basis @ overlap
        projected = np.pad(state.projected, (0, width))
        projected[:, old:], projected[old:] = overlap, overlap.T
        block = orthonormal_complement(basis, image, self._random(state))
        squares, vectors = _descending_eigh(projected)
        residuals = np.linalg.norm((block.T @ image) @ vectors[old:, : self.rank], axis=0)
        wanted = squares[: self.rank]
        history = np.append(state.history, _relative(residuals, wanted).max())
        state = LanczosState(
            state.basis, projected, block, state.precision, history, state.iteration + 1, state.passes + 1
        )
        # A margin, so that the fresh product's own rounding seldom fails the check.
        if size >= self.rank and np.all(residuals <= self._allowed(wanted, state.precision, 0.9)):
            return self._conclude(state, wanted, basis @ vectors[:, : self.rank], width)
        if size + block.shape[1] > state.basis.shape[1]:
            keep = self.rank + (size - self.rank) // 3
            restarted = np.zeros(state.basis.shape, state.precision, order="F")
            np.matmul(basis, vectors[:, :keep].astype(state.precision), out=restarted[:, :keep])
            return dataclasses.replace(state, basis=restarted, projected=np.diag(squares[:keep]))
        return state

    def finish(self, state: LanczosState) -> SVD:
        """Return the answer, or the best so far."""
        if state.svd:
            return state.svd
        squares, vectors = _descending_eigh(state.projected)
        vectors = np.asfortranarray(state.basis)[:, : len(squares)] @ vectors[:, : self.rank]
        if not (missing := self.rank - vectors.shape[1]):
            return self._decompose(state, vectors, squares[: self.rank])
        filler = np.zeros((len(vectors), missing))
        filler[:, : state.block.shape[1]] = state.block[:, :missing]
        filler = orthonormal_complement(vectors, filler, self._random(state))
        return self._decompose(state, np.hstack([vectors, filler]))

    def sketch(self, steps: int) -> SVD:
        """Return the best that a few steps find, after those that the rank itself needs."""
        return self.solve(-(-self.rank // BLOCK) + steps)

    def _blank(self) -> LanczosState:
        nothing = np.empty((self.operator.shape[1], 0))
        precision = "float32" if self.tol >= _FLOAT32_TOL else "float64"
        return LanczosState(nothing, np.empty((0, 0)), nothing, precision, np.empty(0))

    def _begin(self, state: LanczosState, width: int, guess: Array | None) -> LanczosState:
        cols, random = self.operator.shape[1], self._random(state)
        block = random.standard_normal((cols, min(width, cols)))
        if guess is not None:
            block[:, : guess.shape[1]] = guess
        most = min(self.rank + max(self.rank, 8 * BLOCK, 3 * width), cols)
        basis = np.zeros((cols, most), state.precision, order="F")
        block = orthonormal_complement(np.empty((cols, 0)), block, random).astype(state.precision)
        return dataclasses.replace(state, basis=basis, projected=np.empty((0, 0)), block=block)

    def _conclude(self, state: LanczosState, squares: Array, vectors: Array, width: int) -> LanczosState:
        if (
            width < self.rank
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
        found = squares > 100 * self._rounding(squares[0], "float32")
        state = dataclasses.replace(state, precision="float64")
        return self._begin(state, padded(self.rank), vectors[:, found])

    def _may_hide_copies(self, squares: Array, width: int, precision: str) -> bool:
        """A block finds at most `width` copies of one value, and would put smaller values in the others' place."""
        close = 3 * self._allowed(squares, precision)
        first = slice(len(squares) - width + 1)
        repeated = squares[first] - squares[width - 1 :] <= close[first]
        return bool(np.any(repeated & (squares[first] - squares[-1] > close[first])))

    def _decompose(self, state: LanczosState, v: Array, squares: Array | None = None) -> SVD:
        """Find u, and the true residuals, from a fresh product. `squares` are v's Ritz values, if it has any."""
        # Signs are fixed, so that runs which agree also agree in sign.
        v = v * np.where(np.einsum("ij,ij,ij->j", v, v, v) < 0, -1, 1)
        # A·v/σ is orthonormal only while the smallest σ² is well above rounding error.
        margin = 1 if state.precision == "float32" else 1e7
        if squares is not None and squares[-1] > margin * self._rounding(squares[0], state.precision):
            s = np.sqrt(squares)
            product, u = self.operator.gram_and_image(v / s, state.precision)
            product *= s
        else:
            product, image = self.operator.gram_and_image(v, state.precision)
            u, s, rotation = tall_svd(image)
            v, product = v @ rotation, product @ rotation
        residuals = np.array([np.linalg.norm(product[:, k] - s[k] ** 2 * v[:, k]) for k in range(len(s))])
        allowed = np.maximum(self.tol * s**2, 10 * self._rounding(s[0] ** 2, "float64"))
        converged = bool(np.all(residuals <= allowed))
        return SVD(u, s, v, state.passes + 1, converged, _relative(residuals, s**2), state.history)

    def _allowed(self, squares: Array, precision: str, margin: float = 1.0) -> Array:
        return np.maximum(margin * self.tol * squares, self._rounding(squares[0], precision))

    def _rounding(self, largest_square: float, precision: str) -> float:
        largest, cancelling, share = np.sqrt(largest_square), self.operator.cancelling, _ROUNDING[precision]
        return float(share * (largest + cancelling) * (largest + share * cancelling))

    def _random(self, state: LanczosState) -> np.random.Generator:
        # Drawn afresh from the state, so that a resumed solve repeats the original.
        return np.random.default_rng([self.seed, state.passes])


def _descending_eigh(matrix: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


def _relative(residuals: Array, squares: Array) -> Array:
    return np.asarray(residuals / np.maximum(squares, max(1e-16 * squares[0], 1e-150)))
