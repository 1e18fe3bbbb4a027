"""What the blend is taught with: some rows' histories, and the held-out entries that their lists should have."""

import dataclasses
import functools
import itertools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import on_rows, spread_rows
from sparsemc.evaluation.splits import SplitBy
from sparsemc.ingestion.build.lines import is_among
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.view import View
from sparsemc.model.blend import occasions
from sparsemc.model.histories import oldest_first

_MOST_ROWS, _MOST_ENTRIES, _BLOCK_ROWS = 4000, 1_000_000, 250
# Visitors are made up until this many questions have a short history.
_SHORT, _WANTED_SHORT = 4, 1000
# A visitor from the future is asked for what is left of a run of this many entries.
_VISIT = 12


@dataclass(frozen=True)
class Questions:
    """A row of `history` for each, and in `wanted` how much each of its held-out entries is worth.

    `rows` are their positions in the matrix, if none is made up.
    """

    history: Block
    wanted: Block
    cols: int
    rows: Array | None = None

    @staticmethod
    def of(history: View, held: View, rows: Array) -> "Questions":
        sides = (Block.stacked(on_rows(_taken, rows, view.bounds, view)) for view in (history, held))
        return Questions(next(sides), next(sides), history.shape[1], rows)

    @functools.cached_property
    def view(self) -> View:
        cuts = [*range(0, max(self.history.rows, 1), _BLOCK_ROWS), self.history.rows]
        return View.of([self.history.take(np.arange(*ends)) for ends in itertools.pairwise(cuts)], self.cols)

    def unseen(self) -> "Questions":
        """Return the questions that ask for something new, and for nothing else."""
        return dataclasses.replace(
            self, wanted=self.wanted.where(~is_among(self.wanted, self.history))
        ).answerable()

    def answerable(self) -> "Questions":
        has_liked = self.history.row_sums(self.history.data > 0) > 0
        return self.take(np.flatnonzero((self.wanted.degrees > 0) & has_liked))

    def take(self, rows: Array) -> "Questions":
        own = None if self.rows is None else self.rows[rows]
        return Questions(self.history.take(rows), self.wanted.take(rows), self.cols, own)

    def with_visitors(self, split: SplitBy) -> "Questions":
        """Add questions with one to four entries, since a log may have few short rows and its site many."""
        real = self.unseen()
        missing = max(_WANTED_SHORT - int(np.sum(real.history.degrees <= _SHORT)), 0)
        made = self._from_future() if split == "time" else real._cut_short()
        rows = spread_rows(np.ones(made.history.rows, bool), missing)
        history, wanted = (
            Block.stacked([ours, theirs.take(rows)])
            for ours, theirs in ((real.history, made.history), (real.wanted, made.wanted))
        )
        return Questions(history, wanted, self.cols)

    def with_occasions_held(self, share: float, seed: int) -> "Questions":
        """Hold out some of each cell's further occasions too, which a split by cell does not."""
        counts = occasions(self.history)
        held = np.random.default_rng(seed).binomial((counts - 1).clip(0, 1e9).astype(np.int64), share)
        history = Block(*self.history.csr, {**self.history.beside, "occasions": counts - held})
        keys = np.append(self.wanted.cell_keys(), history.cell_keys()[held > 0])
        order = np.argsort(keys, kind="stable")
        worth = np.append(self.wanted.data, history.data[held > 0])
        return Questions(history, Block.of_keys(keys[order], history.rows, worth[order]), self.cols)

    def _cut_short(self) -> "Questions":
        history = self.history.where(self.history.data > 0)
        from_last = history.per_entry(history.degrees) - 1 - _places(history)
        short = history.where(from_last <= history.per_entry(np.arange(history.rows) % _SHORT))
        rows = np.flatnonzero(history.degrees > _SHORT)
        return Questions(short.take(rows), self.wanted.take(rows), self.cols)

    def _from_future(self) -> "Questions":
        later, places = self.wanted, _places(self.wanted)
        visits_each = -(-later.degrees // _VISIT)
        visits = later.per_entry(np.cumsum(visits_each) - visits_each) + places // _VISIT
        order = np.argsort(keys := visits << 32 | later.indices)
        beside = {
            name: later.times[order] if name == "time" else np.ones(len(keys), own.dtype)
            for name, own in self.history.beside.items()
        }
        runs = Block.of_keys(keys[order], int(visits_each.sum()), later.data[order], beside)
        is_given = (places % _VISIT <= visits % _SHORT)[order]
        wanted = runs.where(~is_given)
        wanted = Block(*wanted.csr, {name: wanted.beside[name] for name in later.beside})
        return Questions(runs.where(is_given), wanted, self.cols).answerable()


def asked_rows(train: Matrix, held: Matrix, split: SplitBy) -> Array:
    """A row that is new in the held-out future can still be a visitor."""
    eligible = (held.degrees[0] > 0) & ((train.degrees[0] > 0) | (split == "time"))
    lengths = train.degrees[0] + held.degrees[0]
    # So long a row is a bot, or would at least outweigh the others.
    eligible &= lengths <= _MOST_ENTRIES // 50
    usual = lengths[eligible].sum() // max(np.count_nonzero(eligible), 1)
    return spread_rows(eligible, min(_MOST_ROWS, _MOST_ENTRIES // (usual + 1)))


def _taken(rows: Array, block: Block) -> Block:
    return block.take(rows)


def _places(block: Block) -> Array:
    """Return each entry's place in its row, from the oldest."""
    return block.places_in(oldest_first(block))
