"""What each column of a table could hold, and its maps to a latent scale."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

import numpy as np
import scipy

from sparsemc.arrays import Array
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.copula import Marginals, tables_of

ColumnType: TypeAlias = Literal["real", "positive", "ordinal", "binary", "category"]

_KNOTS, _SAMPLE = 65, 1_000_000
# Past its extremes, a map goes on straight for this many standard deviations.
_FAR = 1e6
_MOST_LEVELS = 12
# Fewer values than this may all be positive by chance.
_FEWEST_FOR_A_SIGN = 10


def inferred_type(values: Array) -> ColumnType:
    """`values` are a column's own, without blanks."""
    levels = np.unique(values)
    if len(levels) <= 2 < len(values):
        return "binary"
    if len(levels) <= min(_MOST_LEVELS, len(values) / 2) and np.array_equal(levels, levels.round()):
        return "ordinal"
    return "positive" if len(values) >= _FEWEST_FOR_A_SIGN and levels[0] >= 0 else "real"


def limits_of(values: Array, stated: ColumnType | None = None) -> tuple[float, float]:
    """Unless a type is `stated`, a column may also be negative throughout, or be shares or percentages."""
    if not len(values):
        return -np.inf, np.inf
    kind, low, high = stated or inferred_type(values), float(values.min()), float(values.max())
    if kind in ("ordinal", "binary", "category"):
        return low, high
    if kind == "positive":
        is_share = not stated and (high in (1, 100) or 0.9 < high < 1)
        return max(low, 0) / 2, float(np.ceil(high)) if is_share else np.inf
    is_negative = not stated and high <= 0 and len(values) >= _FEWEST_FOR_A_SIGN
    return -np.inf, high / 2 if is_negative else np.inf


def marginals_of(data: Matrix, types: Mapping[str, ColumnType]) -> Marginals:
    """`types` are by column id."""
    sample, cols = data.sample(_SAMPLE), data.shape[1]
    by_column: list[list[Array]] = [[] for _ in range(cols)]
    for _, block in sample.view.blocks():
        for table in tables_of(block, cols):
            for own, column in zip(by_column, table.T, strict=True):
                own.append(column[~np.isnan(column)])
    columns = list(map(np.concatenate, by_column))
    knots = np.array([[_straight(values), _ranked(values)] for values in columns])
    limits = [
        limits_of(values, types.get(name))
        for values, name in zip(columns, data.col_ids.text.to_pylist(), strict=True)
    ]
    return Marginals(knots[:, :, 0], knots[:, :, 1], np.array(limits))


def centres_and_sizes(marginals: Marginals) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation."""
    values, latent, middle = marginals.values[:, 0], marginals.latent[:, 0], _KNOTS // 2 + 1
    return values[:, middle], (values[:, -1] - values[:, 0]) / (latent[:, -1] - latent[:, 0])


def _centre_and_size(values: Array) -> tuple[float, float]:
    if not len(values):
        return 0.0, 1.0
    return float(values.mean()), max(float(values.std()), 1e-9 * abs(float(values.mean()))) or 1e-100


def _straight(values: Array) -> Array:
    centre, size = _centre_and_size(values)
    latent = np.array([-_FAR, *np.linspace(-8, 8, _KNOTS), _FAR])
    return np.array([centre + size * latent, latent])


def _ranked(values: Array) -> Array:
    """Values that tie share the normal score of their middle rank."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 2:
        return _straight(values)
    scores, size = (
        scipy.special.ndtri((np.cumsum(counts) - (counts - 1) / 2) / (len(values) + 1)),
        _centre_and_size(values)[1],
    )
    if len(levels) > _KNOTS:
        # Evenly spread on the latent scale, so that the tails have their share.
        chosen = np.unique(
            np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOTS)).clip(0, len(scores) - 1)
        )
        levels, scores = levels[chosen], scores[chosen]
    further = np.geomspace(1, _FAR, _KNOTS + 2 - len(levels))[1:]
    latent = np.concatenate([[scores[0] - _FAR], scores, scores[-1] + further])
    return np.array(
        [np.concatenate([[levels[0] - size * _FAR], levels, levels[-1] + size * further]), latent]
    )
