"""Choosing where to cut a spectrum, on held-out entries.

Any shrinkage gives a prediction that is linear in the singular values. So one pass, which sums the
Gram matrix of the components on the held-out cells, prices all of them.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from sparsemc.arrays import Array
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import FOLDS, first_unbeaten
from sparsemc.fitting.method import Method, Settings
from sparsemc.fitting.search import tuning_split
from sparsemc.fitting.spectral import Projector, Shrinkage
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import summed
from sparsemc.matrix.state import ColumnState
from sparsemc.matrix.tiles import along_rows
from sparsemc.options import NO_FLAG, option
from sparsemc.pattern.weights import Weights

SMOOTHINGS = (1.0, 0.1, 0.01)
# Less smoothing divides by smaller weights, so it must save this share of the squared error.
WORTH_LESS_SMOOTHING = 0.01
_SEARCHED_RANKS = (32, 64, 128)
# Shares of the squared error. A higher rank within the search costs little.
_WORTH_WIDENING = 0.005
_WORTH_A_RANK = 5e-4
_SEARCH_TOL = 1e-2
_CELLS_AT_ONCE = 1 << 14


@dataclass(frozen=True, kw_only=True)
class Debiasing(Method):
    """A method that divides by the weights W."""

    weights: Annotated[Weights | tuple[ArrayLike, ArrayLike] | None, NO_FLAG] = option(
        None, "Two positive vectors whose outer product is W."
    )
    smoothing: float | None = option(
        None, "Take W from the degrees, each raised by this share of their mean.", least=0
    )
    gain: float | None = option(None, "A factor on the low-rank part.", least=0)


@dataclass(frozen=True)
class Spectrum:
    """`grams` are of the components and, last, the target, over each fold of the held-out cells."""

    s: Array
    grams: Array

    @functools.cached_property
    def gram(self) -> Array:
        return np.asarray(self.grams.sum(axis=0))

    def losses(self, shrinkage: Shrinkage) -> Array:
        """Return each fold's sum of squared errors, with a floor for rounding."""
        weights = np.zeros(len(self.gram))
        weights[: shrinkage.rank] = shrinkage.apply(self.s)
        weights[-1] = -1
        return np.asarray(np.maximum(self.grams @ weights @ weights, 0) + 1e-9 * self.grams[:, -1, -1])

    def best_gain(self, rank: int, soft: bool) -> float:
        weights = Shrinkage(rank, soft).apply(self.s)
        size = weights @ self.gram[:rank, :rank] @ weights
        overlap = max(weights @ self.gram[:rank, -1], 0)
        return float(overlap / size) if size > 1e-20 * self.gram[-1, -1] else 0.0


def best_shrinkage(
    projector: Projector,
    held: Matrix,
    settings: Settings,
    rank: int | None,
    candidates: Callable[[Spectrum, int], Iterable[Shrinkage]],
) -> tuple[Array, Shrinkage]:
    """Return the losses and the candidate of the lowest rank that is as good as any. Widen while that pays."""
    most = min(held.shape)
    for searched in _SEARCHED_RANKS if rank is None else (rank + 1,):
        spectrum = _spectrum(projector, held, searched, settings.seed)
        ranks = [rank] if rank is not None else range(1, min(searched - 1, most) + 1)
        trials = [
            (spectrum.losses(option), option) for kept in ranks for option in candidates(spectrum, kept)
        ]
        is_enough = first_unbeaten(trials, _WORTH_WIDENING)[1].rank <= 0.75 * searched
        if is_enough or searched > most or searched >= settings.most_rank:
            break
    return first_unbeaten(trials, _WORTH_A_RANK)


def best_rank(project: Callable[[Matrix], Projector], data: Matrix, settings: Settings) -> int:
    """Choose the rank of a method that names a formula, which allows no other shrinkage."""
    if (split := tuning_split(data, settings)) is None:
        return 1
    with stage("Choosing the rank"):
        projector = project(split[0])
        held = split[1].through(split[1].view.rescaled(row_scale=1 / projector.prepared.unit))
        return best_shrinkage(projector, held, settings, None, lambda _, rank: [Shrinkage(rank)])[1].rank


def _spectrum(projector: Projector, held: Matrix, rank: int, seed: int) -> Spectrum:
    svd = projector.lanczos(rank, _SEARCH_TOL, seed).solve()
    target, right = projector.target(held), svd.right.scaled(projector.col_gain)
    tiles = along_rows(target, 8 * len(svd.s))
    row_gain, row_folds = held.view.by_row(projector.row_gain), held.view.by_row(np.arange(held.shape[0]))
    col_folds = tiles.across(ColumnState.of(np.arange(held.shape[1])))
    return Spectrum(svd.s, summed(_grams, tiles, svd.u, row_gain, tiles.across(right), row_folds, col_folds))


def _grams(
    target: Block, u: Array, row_gain: Array, right: Array, row_folds: Array, col_folds: Array
) -> Array:
    rows = target.per_entry(np.arange(target.rows))
    folds = (row_folds[rows] + col_folds[target.indices]) % FOLDS
    grams = np.zeros((FOLDS, u.shape[1] + 1, u.shape[1] + 1))
    for fold, gram in enumerate(grams):
        cells = np.flatnonzero(folds == fold)
        for some in np.array_split(cells, len(cells) // _CELLS_AT_ONCE + 1):
            components = u[rows[some]] * row_gain[rows[some], None] * right[target.indices[some]]
            terms = np.column_stack([components, target.data[some]])
            gram += terms.T @ terms
    return grams
