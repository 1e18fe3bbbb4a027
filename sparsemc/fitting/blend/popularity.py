"""Each column's share of the rows, and its shares of late."""

from collections.abc import Sequence

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.blend.part import Factors, Term
from sparsemc.fitting.trend import decayed_degrees
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import ColumnState

POPULARITY, TREND = "popularity", "trend"
# Added to a column's count, and as a share of the mean to its decayed count, so that thin columns have no wild trend.
_SMOOTHING, _RECENT_SMOOTHING = 5, 0.1


def popularity_shares(data: Matrix, half_lives: Sequence[float]) -> dict[str, Array]:
    """Return each group's score of the columns. All have the same sum."""
    counts = {POPULARITY: data.degrees[1]}
    counts |= {f"{TREND} {life:.3g} s": decayed_degrees(data, life) for life in half_lives}
    return {group: own * (data.entries / own.sum() / data.shape[0]) for group, own in counts.items()}


def popularity(shares: dict[str, Array], degrees: Array) -> Factors:
    # The size of a projection's first factor. Top-k prunes best if factors are of like size.
    sizes = np.array([np.linalg.norm(own / np.sqrt(degrees + degrees.mean())) for own in shares.values()])
    out = ColumnState.of((np.column_stack(list(shares.values())) / sizes).astype(np.float32))
    terms = [
        Term(group, "all", 0.3, gains, True) for group, gains in zip(shares, np.diag(sizes), strict=True)
    ]
    log_scales = {POPULARITY: np.log1p(degrees)}
    for group, own in list(shares.items())[1:]:
        recent = own * (degrees.sum() / own.sum())
        log_scales[group] = np.log((recent + _RECENT_SMOOTHING * recent.mean()) / (degrees + _SMOOTHING))
    centred = {group: logs - np.average(logs, weights=degrees) for group, logs in log_scales.items()}
    return Factors(out.viewed(np.ones_like, len(shares)), out, terms, centred)
