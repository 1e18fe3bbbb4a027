"""Choosing where to cut a spectrum, on held-out entries.

Any shrinkage gives a prediction that is linear in the singular values. So one pass, which sums the
Gram matrix of the components on the held-out cells, prices all of them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.memory import most_rank
from sparsemc.execution.progress import stage
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.methods.spectral import Projector, Shrinkage
from sparsemc.methods.tuning import CHANCE, tuning_split

_SEARCHED_RANKS = (32, 64, 128)
_SEARCH_TOL = 1e-2
_CELLS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Spectrum:
    """`gram` is of the components and, last, the target, over the held-out cells."""

    s: Array
    gram: Array

    def error(self, shrinkage: Shrinkage) -> float:
        """Return the sum of squared errors."""
        weights = np.zeros(len(self.gram))
        weights[: shrinkage.rank], weights[-1] = shrinkage.apply(self.s), -1
        return max(float(weights @ self.gram @ weights), 0)

    def best_gain(self, rank: int, soft: bool) -> float:
        weights = Shrinkage(rank, soft).apply(self.s)
        size = weights @ self.gram[:rank, :rank] @ weights
        return (
            float(max(weights @ self.gram[:rank, -1], 0) / size) if size > 1e-20 * self.gram[-1, -1] else 0.0
        )


def best_shrinkage(
    projector: Projector,
    held: Matrix,
    seed: int,
    rank: int | None,
    candidates: Callable[[Spectrum, int], Iterable[Shrinkage]],
) -> tuple[float, Shrinkage]:
    """Return the least held-out error, and the candidate that has it. The search widens while its top is best."""
    most = min(held.shape)
    for searched in _SEARCHED_RANKS if rank is None else (rank + 1,):
        spectrum = _spectrum(projector, held, searched, seed)
        ranks = [rank] if rank is not None else range(1, min(searched - 1, most) + 1)
        priced = [(spectrum.error(option), option) for kept in ranks for option in candidates(spectrum, kept)]
        least = min(error for error, _ in priced)
        # The lowest rank that is as good, but for chance and rounding.
        enough = least * (1 + CHANCE / held.entries) + 1e-12 * spectrum.error(Shrinkage(0))
        best = next(pair for pair in priced if pair[0] <= enough)
        lower = min((error for error, option in priced if option.rank <= 0.75 * searched), default=np.inf)
        if searched > most or searched >= most_rank() or lower <= max(1.005 * least, enough):
            break
    return best


def best_rank(project: Callable[[Matrix], Projector], data: Matrix, seed: int) -> int:
    """Choose the rank of a method that names a formula, which allows no other shrinkage."""
    if (split := tuning_split(data, seed)) is None:
        return 1
    with stage("Choosing the rank"):
        projector = project(split[0])
        held = split[1].through(split[1].view.rescaled(row_scale=1 / projector.prepared.unit))
        return best_shrinkage(projector, held, seed, None, lambda _, rank: [Shrinkage(rank)])[1].rank


def _spectrum(projector: Projector, held: Matrix, rank: int, seed: int) -> Spectrum:
    svd = projector.lanczos(rank, _SEARCH_TOL, seed).solve()
    row_gain, right = held.view.by_row(projector.row_gain), svd.v * projector.col_gain[:, None]
    return Spectrum(
        svd.s, np.sum(run_pass(_component_gram, projector.target(held), svd.u, row_gain, right), axis=0)
    )


def _component_gram(target: Block, u: Array, row_gain: Array, right: Array) -> Array:
    rows, gram = target.per_entry(np.arange(target.rows)), np.zeros((u.shape[1] + 1,) * 2)
    for start in range(0, len(rows), _CELLS_AT_ONCE):
        row, col, value = (
            array[start : start + _CELLS_AT_ONCE] for array in (rows, target.indices, target.data)
        )
        terms = np.column_stack([u[row] * row_gain[row, None] * right[col], value])
        gram += terms.T @ terms
    return gram
