"""Judging candidates that rank, by nDCG on held-out entries."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import judged_lists, spread_rows
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import combined
from sparsemc.model.factored import Factored
from sparsemc.serving.scorer import Columns, Rows, Scorer
from sparsemc.serving.top_k import laid_out

_JUDGED_ROWS = 5000


class ListJudge:
    def __init__(self, train: Matrix, held: Matrix) -> None:
        held = held.liked
        self._train, self._held = train, held
        self._rows = spread_rows((held.degrees[0] > 0) & (train.degrees[0] > 0), _JUDGED_ROWS)
        self._is_known, self._offered = (
            train.view.by_row(train.degrees[0] > 0),
            np.flatnonzero(train.degrees[1]),
        )

    def losses(self, scores: Factored) -> Array:
        """Return each judged row's nDCG, negated. `scores.right` may use only the first columns of `scores.left`."""
        index = laid_out(scores.right, scores.offset, self._offered)
        popular = laid_out(None, scores.cold_start, self._offered)
        rows = combined(Rows, self._is_known, self._train.view, scores.left)
        scorers = combined(Scorer, rows, combined(Columns, index, popular))
        gains = judged_lists(scorers, self._held.view, self._rows).ndcg
        # A row whose held-out entries all repeat earlier ones has nothing to find.
        return np.asarray(-gains[~np.isnan(gains)])


def popularity(data: Matrix) -> Factored:
    """Return the scores of the baseline: the share of rows that have each column."""
    return Factored.by_column(data.view.bounds, np.append(data.liked.degrees[1], 0) / data.shape[0])
