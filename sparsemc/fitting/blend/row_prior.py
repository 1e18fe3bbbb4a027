"""What a row's features add to its factors: how those of rows like it differ from the usual."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.features.design import row_design, taken
from sparsemc.fitting.features.regression import learn, teachers
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model.blend import Blend
from sparsemc.model.histories import Histories

# A row with this many entries shows half of its taste.
_TELLING_DEGREE = 5


def row_prior(data: Matrix, blend: Blend, history: View, factors: RowState) -> RowState | None:
    """Return it for each entry of a history, or None if no feature tells anything."""
    if (design := row_design(data)) is None:
        return None
    degrees = data.degrees[0]
    positions = teachers(design, degrees > 0, factors.shape[1])
    per_entry = taken(factors.viewed(_per_entry, factors.shape[1], history, blend.transform), positions)
    weights = degrees[positions] / (degrees[positions] + _TELLING_DEGREE)
    learned = learn(design, positions, per_entry, weights)
    if not learned.features:
        return None
    learned.coefficients[-1] -= np.average(per_entry, axis=0, weights=weights)
    return design.times(learned.coefficients).scaled(design.has_line.astype(np.float32))


def with_prior(factors: RowState, prior: RowState, blend: Blend, history: View) -> RowState:
    return factors.mapped(_with_prior, factors.shape[1], prior, history, blend.transform, blend.prior_gains)


def _per_entry(factors: Array, history: Block, transform: str) -> Array:
    return np.asarray(factors / np.maximum(Histories.of(history, transform).lengths, 1)[:, None])


def _with_prior(factors: Array, prior: Array, history: Block, transform: str, gains: Array) -> Array:
    histories = Histories.of(history, transform)
    return np.asarray(factors + prior * (histories.lengths * (histories.length_shares @ gains))[:, None])
