"""Finding the columns that a fit has memorised: far better on their training entries than on held-out ones.

A spare dimension can come to serve one column. Each row's factor in it then stores that row's entry, which fits
the entry and predicts nothing. Solving the row again without the entry shows that.
"""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.draws import CellDraws, cell_draws
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import RowState
from sparsemc.solvers.regressions import Regressions
from sparsemc.solvers.row_rules import RidgeRule

# Rows enough to judge a column that has a twentieth of the mean degree.
_SAMPLE_ENTRIES, _SAMPLE_PER_COLUMN = 20_000_000, 1000
_MUCH_NEWS, _LEAST_SHARE = 0.1, 0.1
_HELD_SHARE = 0.1
_STEPS = 5
_FEWEST_HELD = 5
_FAR_WORSE = 2.0


@dataclass(frozen=True)
class ColumnErrors:
    """Each column's mean squared errors on the same `entries`: held out, in training, and of its bias alone."""

    entries: Array
    held_out: Array
    training: Array
    of_bias: Array

    def memorised(self) -> Array:
        """Mark the columns whose error is far above the usual, and rises far more when entries are held out."""
        judged = self.entries >= _FEWEST_HELD
        if not judged.any():
            return np.asarray(judged)
        rise = self.held_out / np.maximum(self.training, 1e-30)
        rises_far = rise > _FAR_WORSE * self._chance * np.median(rise[judged])
        errs_far = self.held_out > _FAR_WORSE * self._chance * np.median(self.held_out[judged])
        return np.asarray(judged & rises_far & errs_far)

    def worse_than_bias(self) -> Array:
        return np.asarray(self.held_out > self._chance * self.of_bias)

    @property
    def _chance(self) -> Array:
        """A factor of three standard errors. That of the logarithm of a mean of n squares is about √(2/n)."""
        return np.asarray(np.exp(3 * np.sqrt(2 / np.maximum(self.entries, 1))))


def column_errors(
    data: Matrix, rule: RidgeRule, left: RowState, features: RowState, seed: int, new_share: float = 1.0
) -> ColumnErrors:
    """Hold a tenth of each row's entries out, solve the row again, and predict them.

    A fit that went on from a checked one, with a small `new_share` of the entries, is judged on fewer rows.
    """
    wanted = max(_SAMPLE_ENTRIES, _SAMPLE_PER_COLUMN * data.shape[1])
    wanted = int(wanted * np.clip(new_share / _MUCH_NEWS, _LEAST_SHARE, 1))
    blocks, sample = data.sampled_blocks(wanted), data.sample(wanted)
    left, features, draws = (
        left.of_blocks(blocks),
        features.of_blocks(blocks),
        cell_draws(sample, seed, "overfitting"),
    )
    kept, held = (sample.where(_is_drawn, draws, side).view for side in (False, True))
    refitted = rule.improve(kept, left, features, _STEPS).means
    means = []
    for rows in (refitted, left, rule.blank_rows(left.bounds)):
        tallies = Regressions(held, rows, rule.terms).improve(rule.columns, steps=0).tallies
        squares, entries = np.asarray(tallies).T
        means.append(squares / np.maximum(entries, 1))
    return ColumnErrors(entries, *means)


def _is_drawn(block: Block, draws: CellDraws, held: bool) -> Array:
    return np.asarray((draws.of(block) < _HELD_SHARE) == held)
