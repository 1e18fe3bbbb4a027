"""How a ranking's scores follow from a row's history: through factors, along links, and by repeats.

Gains have an axis for the weighings of a history and one for its lengths, as in `histories.py`.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.spreading import spread
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, combined
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.tiles import as_table
from sparsemc.matrix.view import View
from sparsemc.model.factored import Cells
from sparsemc.model.histories import WEIGHINGS, Histories

# How many cells a batch of rows may reach.
_BATCH_CELLS = 1 << 21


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
        return as_table(self.cols).cached(), as_table(self.weights).cached()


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
        counts, rates = occasions(block), self.rates[block.indices]
        shares = counts / block.per_entry(np.maximum(block.row_maxima(counts), 1e-30))
        ages = np.nan_to_num(self.now - block.times, nan=np.inf).clip(0)
        decays = (np.exp2(-ages / life) for life in self.half_lives)
        factors = np.column_stack([np.ones(len(counts)), rates, rates.prod(axis=1), *decays]).astype(
            np.float32
        )
        return np.hstack([factors * (counts > 0)[:, None], factors * shares.astype(np.float32)[:, None]])

    def scores(self, histories: Histories) -> Array:
        gains = histories.length_shares @ self.gains * histories.lengths[:, None]
        return np.asarray(
            np.einsum("ef,ef->e", self.features(histories.block), histories.block.per_entry(gains))
        )


def occasions(block: Block) -> Array:
    """Return how often each liked cell was taken."""
    return np.where(block.data > 0, block.beside.get("occasions", block.data), 0)


@dataclass(frozen=True)
class Blend:
    """A row's factors are its weighed entries' `vectors`, summed and multiplied by `factor_gains`.

    An entry also adds its weight, times `link_gains`, along each of its column's links.
    """

    transform: str
    vectors: ColumnState
    factor_gains: Array
    links: Links
    link_gains: Array
    repeats: Repeats | None = None

    def factors(self, history: View) -> RowState:
        width = self.vectors.shape[1]
        factors = RowState.zeros(history.bounds, width)
        for weighing, gains in zip(WEIGHINGS, self.factor_gains, strict=True):
            if gains.any():
                sums = weighed_sums(history, self.transform, weighing, self.vectors)
                factors = sums.mapped(_with_gains, width, factors, history, self.transform, gains)
        return factors

    def spreader(self) -> Blockwise:
        """Return a `Spreader` for any visit."""
        return combined(
            Spreader, self.transform, *self.links.tables, self.links.starts, self.link_gains, self.repeats
        )


def weighed_sums(history: View, transform: str, weighing: str, vectors: ColumnState) -> RowState:
    return Operator(history.derive(_weighed, transform, weighing)).times(vectors, np.float32)


def _weighed(block: Block, transform: str, weighing: str) -> Block:
    return Block(block.indptr, block.indices, Histories(block, transform).weights(weighing))


def _with_gains(sums: Array, factors: Array, block: Block, transform: str, gains: Array) -> Array:
    return np.asarray(factors + sums * (Histories(block, transform).length_shares @ gains).astype(np.float32))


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
    def adds_nothing(self) -> bool:
        return not (self.gains.any() or self.repeats)

    def batches(self, degrees: Array) -> Iterator[slice]:
        """Yield runs of rows, of these degrees, whose sparse scores take little memory. There is always one."""
        cuts = np.flatnonzero(np.diff(np.cumsum(self._reach(degrees)) // _BATCH_CELLS)) + 1
        return itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(degrees)]))

    def reached(self, history: Block) -> Block:
        """Return the scores of all the cells that are reached, which include the history's. They are in no order."""
        most = int(self._reach(history.degrees).sum())
        found = np.zeros(history.rows + 1, np.int64), np.empty(most, np.uint32), np.empty(most, np.float32)
        self._spread(history, False, *found)
        indptr, indices, scores = found
        return Block(indptr, indices[: indptr[-1]], scores[: indptr[-1]])

    def at(self, history: Block, cells: Cells) -> Array:
        """Return the scores of cells whose columns are given as slots."""
        scores = np.zeros(len(cells.cols), np.float32)
        self._spread(history.take(cells.rows), True, cells.indptr, cells.cols.astype(np.uint32), scores)
        return scores

    def shares(self, histories: Histories) -> tuple[Array, Array]:
        """Return what each entry sends along the links of each part, and what it adds to its own cell."""
        block = histories.block
        shares = np.zeros((len(block.indices), self.gains.shape[2]), np.float32)
        for weighing, gains in zip(WEIGHINGS, self.gains, strict=True):
            if gains.any():
                by_row = (histories.length_shares @ gains).astype(np.float32)
                shares += histories.weights(weighing)[:, None] * block.per_entry(by_row)
        own = self.repeats.scores(histories) if self.repeats else np.zeros(len(shares))
        return shares, own.astype(np.float32)

    def _reach(self, degrees: Array) -> Array:
        return np.asarray(np.minimum(degrees * (1 + self.starts[-1]), len(self.cols)))

    def _spread(self, history: Block, is_asked: bool, *out: Array) -> None:
        shares = self.shares(Histories(history, self.transform))
        spread(history.indptr, history.indices, *shares, self.starts, self.cols, self.weights, is_asked, *out)
