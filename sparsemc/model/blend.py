"""How a ranking's scores follow from a row's history: through factors, along links, and by repeats.

Gains have an axis for the weighings of a history and one for its lengths, as in `histories.py`.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.spreading import Sparse, sparse_scores, tally_for
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, cached, combined
from sparsemc.matrix.state import ColumnState, RowState, Slices
from sparsemc.matrix.tiles import as_table
from sparsemc.matrix.view import View
from sparsemc.model.factored import Cells
from sparsemc.model.histories import LENGTHS, WEIGHINGS, Histories

_RUN_ENTRIES = 1 << 14


@dataclass(frozen=True)
class Links:
    """Each column's links, in parts that lie side by side from `starts`. A weight of 0 ends a part's."""

    cols: ColumnState
    weights: ColumnState
    starts: Array

    @staticmethod
    def none(cols: int) -> "Links":
        return Links(ColumnState.blank(cols, 1, np.int32), ColumnState.blank(cols, 1), np.zeros(1, np.int64))

    @functools.cached_property
    def tables(self) -> tuple[Blockwise, Blockwise]:
        return cached(as_table(self.cols)), cached(as_table(self.weights))


@dataclass(frozen=True)
class Repeats:
    """What is added to the score of a column that a row has taken before.

    Attributes:
        rates: For each column, the share of its rows that took it again, and the root of how much it is in fashion.
        gains: By length, for each of the `features`.
    """

    rates: Array
    half_lives: list[float]
    now: float
    gains: Array

    column_fields = ("rates",)

    def features(self, block: Block) -> Array:
        """Return 1, each rate, their product and each decay; and all those times the occasions over the row's most."""
        factors, multipliers = self._factors(block)
        return np.stack([multiplier * factor for multiplier in multipliers for factor in factors], axis=1)

    def scores(self, histories: Histories) -> Array:
        """Return the `features` times the gains for each row's length, without holding all of them at once."""
        block, (factors, multipliers) = histories.block, self._factors(histories.block)
        gains = (histories.length_shares @ self.gains * histories.lengths[:, None]).astype(np.float32)
        scores = np.zeros(len(block.indices), np.float32)
        for (multiplier, factor), gain in zip(itertools.product(multipliers, factors), gains.T, strict=True):
            scores += multiplier * factor * block.per_entry(gain)
        return scores

    def _factors(self, block: Block) -> tuple[list[Array], list[Array]]:
        counts, (rates, fashions) = occasions(block), self.rates.take(block.indices, axis=0).T
        shares = counts / block.per_entry(np.maximum(block.row_maxima(counts), 1e-30))
        ages = np.fmin(self.now - block.times, np.inf).clip(0)
        decays = (np.exp2((-ages / life).clip(-200).astype(np.float32)) for life in self.half_lives)
        ones = np.ones(len(counts), np.float32)
        return [ones, rates, fashions, rates * fashions, *decays], [counts > 0, shares.astype(np.float32)]


def occasions(block: Block) -> Array:
    """Return how often each liked cell was taken."""
    return np.where(block.data > 0, block.beside.get("occasions", block.data), 0)


@dataclass(frozen=True)
class Blend:
    """A row's factors are its weighed entries' `vectors`, summed and multiplied by `factor_gains`.

    An entry also adds its weight, times `link_gains`, along each of its column's links. The last `impersonal`
    factors are the columns' popularities, to which every entry adds alike. By length, `prior_gains` says how much
    of what its features suggest was added to a fitted row's factors.
    """

    transform: str
    vectors: ColumnState
    factor_gains: Array
    links: Links
    link_gains: Array
    impersonal: int
    repeats: Repeats | None = None
    prior_gains: Array | None = None

    def factors(self, history: View) -> RowState:
        width = self.vectors.shape[1]
        factors = RowState.zeros(history.bounds, width)
        shares = RowState.zeros(history.bounds, len(LENGTHS)).mapped(
            _length_shares, len(LENGTHS), history, self.transform
        )
        for weighing, gains in zip(WEIGHINGS, self.factor_gains, strict=True):
            if gains.any():
                sums = weighed_sums(history, self.transform, weighing, self.vectors)
                factors = sums.mapped(_with_gains, width, factors, shares, gains.astype(np.float32))
        return factors

    def embedder(self, rotation: Array | None) -> Blockwise:
        """Return an `Embedder` for any visit."""
        return combined(Embedder, self.transform, self.vectors.cached().slices(), self.factor_gains, rotation)

    def spreader(self) -> Blockwise:
        """Return a `Spreader` for any visit."""
        return combined(
            Spreader, self.transform, *self.links.tables, self.links.starts, self.link_gains, self.repeats
        )


def weighed_sums(history: View, transform: str, weighing: str, vectors: ColumnState) -> RowState:
    return Operator(history.derive(_weighed, transform, weighing).uncached()).times(vectors, np.float32)


def _weighed(block: Block, transform: str, weighing: str) -> Block:
    return Block(block.indptr, block.indices, Histories.of(block, transform).weights(weighing))


def _length_shares(_blank: Array, block: Block, transform: str) -> Array:
    return Histories.of(block, transform).length_shares


def _with_gains(sums: Array, factors: Array, length_shares: Array, gains: Array) -> Array:
    return np.asarray(factors + sums * (length_shares @ gains))


@dataclass(frozen=True)
class Embedder:
    """Gives the same factors as `Blend.factors`, an entry at a time, and after any `rotation`."""

    transform: str
    vectors: Slices
    gains: Array
    rotation: Array | None

    def parts(self, histories: Histories, entries: slice) -> Array:
        """Return what these entries add to their rows' factors."""
        parts = histories.gained(self.gains, entries) * self.vectors.at(histories.block.indices[entries])
        return np.asarray(parts if self.rotation is None else parts @ self.rotation, np.float32)

    def factors(self, history: Block) -> Array:
        histories = Histories.of(history, self.transform)
        factors = np.zeros((history.rows, self.gains.shape[2]), np.float32)
        for row, (start, stop) in enumerate(itertools.pairwise(history.indptr.tolist())):
            for first in range(start, stop, _RUN_ENTRIES):
                factors[row] += self.parts(histories, slice(first, min(first + _RUN_ENTRIES, stop))).sum(
                    axis=0
                )
        return factors


@dataclass(frozen=True)
class Spreader:
    """Gives the sparse part of the scores of the rows whose histories it is shown."""

    transform: str
    cols: Array
    weights: Array
    starts: Array
    gains: Array
    repeats: Repeats | None

    @property
    def nbytes(self) -> int:
        return self.cols.nbytes + self.weights.nbytes

    def sparse(self, history: Block, with_repeats: bool = True) -> Sparse:
        histories = Histories.of(history, self.transform)
        repeats = np.zeros(len(history.indices), np.float32)
        if self.repeats and with_repeats:
            repeats[:] = self.repeats.scores(histories)
        shares = histories.gained(self.gains)
        return Sparse(history.indptr, history.indices, shares, repeats, self.starts, self.cols, self.weights)

    def at(self, history: Block, cells: Cells) -> Array:
        """Return the scores of cells whose columns are given as slots."""
        sparse = self.sparse(history.take(cells.rows))
        return sparse_scores(sparse, tally_for(len(self.cols)), cells.indptr, cells.cols.astype(np.uint32))
