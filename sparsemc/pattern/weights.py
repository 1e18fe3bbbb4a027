"""Rank-1 weights W, and their distance λ = ‖1_Ω − W‖ from the pattern."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.linalg.lanczos import Lanczos
from sparsemc.linalg.low_rank import LowRank
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.state import ColumnState
from sparsemc.pattern.components import components

_POLISH_STEPS = 300


@dataclass(frozen=True)
class Weights:
    """W = outer(rows, cols)."""

    rows: Array
    cols: Array

    def __iter__(self) -> Iterator[Array]:
        return iter((self.rows, self.cols))

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.rows) * np.linalg.norm(self.cols))


def given_weights(pair: "Weights | tuple[ArrayLike, ArrayLike]", data: Matrix) -> Weights:
    """Check a user's W, whose two vectors are in the order of the matrix's ids."""
    rows, cols = (np.asarray(side, np.float64) for side in pair)
    if (rows.shape, cols.shape) != ((data.shape[0],), (data.shape[1],)):
        raise InputError("The weights must be two vectors, of lengths {} and {}.".format(*data.shape))
    for side, degrees in zip((rows, cols), data.degrees, strict=True):
        if not np.all(np.isfinite(side) & np.where(degrees > 0, side > 0, side >= 0)):
            raise InputError("The weights must be positive and finite.")
    return Weights(rows, cols)


def smoothed_weights(data: Matrix, smoothing: float) -> Weights:
    """Return W from the degrees, each raised by `smoothing` times their mean. It is positive on any pattern."""
    rows, cols = ((degrees + smoothing * degrees.mean()) / np.sqrt(data.entries) for degrees in data.degrees)
    return Weights(rows, cols)


@per_matrix
def best_weights(data: Matrix) -> Weights:
    """Return the best rank-1 approximation of 1_Ω, with each entry right to about six digits however small."""
    if (count := len(components(data))) > 1:
        raise InputError(
            f"The pattern has {count:,} separate components, so its best rank-1 W is zero on all but one, and "
            "de-biasing would divide by that. Leave out --literal or --alpha, or fit each component alone."
        )
    pattern, filled = Operator(data.view.without_values()), data.degrees[1] > 0
    cols = np.abs(Lanczos(pattern, 1, 1e-11).solve(guess=ColumnState.of(data.degrees[1][:, None])).v)
    # Lanczos is accurate against the largest entry. Power steps add only positive terms, so they mend the tiny ones.
    for _ in range(_POLISH_STEPS):
        previous, cols = cols, np.asarray(pattern.gram(cols, np.float64))
        cols /= np.linalg.norm(cols)
        if cols[filled].min() < 1e-100:
            break
        if np.abs(previous[filled] / cols[filled] - 1).max() < 1e-7:
            return Weights(np.asarray(pattern.times(cols))[:, 0], cols[:, 0])
    raise InputError(
        "Parts of the pattern are so weakly linked that its best rank-1 W vanishes there, and de-biasing "
        "would divide by that. Leave out --literal or --alpha."
    )


def distance_from(weights: Weights, data: Matrix, seed: int = 0) -> float:
    """Return λ."""
    pattern, length = data.view.without_values(), np.linalg.norm(weights.cols)
    minus_w = LowRank(
        pattern.by_row(-length * weights.rows[:, None]), weights.cols[:, None] / length, weights.norm
    )
    return float(Lanczos(Operator(pattern, minus_w), 1, 1e-4, seed).solve().s[0])
