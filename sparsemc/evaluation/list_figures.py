"""The figures for lists, a model's or another tool's, beside those of popularity."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.errors import BAND_NAMES, degree_band
from sparsemc.evaluation.lists import Judged, judged_lists, spread_rows
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import Blockwise
from sparsemc.matrix.view import View
from sparsemc.options import Options, option
from sparsemc.serving.listing import USUAL_TOP
from sparsemc.serving.scorer import Offer
from sparsemc.serving.sides import popularities, popularity_scorers
from sparsemc.summaries import Summary

_JUDGED_ROWS = 20_000
_PREFIXES = {"popularity": "baseline_", "recent popularity": "recent_"}


@dataclass(frozen=True, kw_only=True)
class Judging(Options):
    top: int = option(USUAL_TOP, "The length of the lists that are judged.", least=1, most=1000)
    include_seen: bool = option(
        False, "Offer a row the columns that it has too, and count a repeat as a find."
    )

    @property
    def offer(self) -> Offer:
        return "all" if self.include_seen else "unseen"


@dataclass(frozen=True)
class Trial:
    """Test entries, with what is known of the training entries. All are in the test's shape."""

    test: Matrix
    history: View
    row_degrees: Array
    col_degrees: Array
    recent_degrees: Array | None
    offered: Array
    judging: Judging

    @property
    def rows(self) -> Array:
        return spread_rows((self.row_degrees > 0) & (self.test.liked.degrees[0] > 0), _JUDGED_ROWS)

    def judged(self, scorers: Blockwise) -> Judged:
        return judged_lists(scorers, self.test.liked.view, self.rows, self.judging.top)

    def baselines(self) -> dict[str, Blockwise]:
        return {
            _PREFIXES[name]: popularity_scorers(self.history, counts, self.offered, self.judging.offer)
            for name, counts in popularities(self.col_degrees, self.recent_degrees).items()
        }

    def add_figures(self, found: Summary, own: Judged) -> None:
        sources = {"": own} | {prefix: self.judged(scorers) for prefix, scorers in self.baselines().items()}
        is_judged, bands = ~np.isnan(own.ndcg), degree_band(self.row_degrees[self.rows])

        def means(rows: Array) -> Summary:
            return Summary(
                (prefix + name, float(gains[rows].mean()) if rows.any() else None)
                for prefix, judged in sources.items()
                for name, gains in (("ndcg", judged.ndcg), ("recall", judged.recall))
            )

        count = int(is_judged.sum())
        error = float(own.ndcg[is_judged].std(ddof=1) / np.sqrt(count)) if count > 1 else None
        found.update(means(is_judged), ndcg_se=error, ranked_rows=count, **self._spread(own.cols[is_judged]))
        groups = {group["degree"]: group for group in found.get("by_row_degree", [])}
        for band in np.unique(bands[is_judged]):
            group = groups.setdefault(BAND_NAMES[band], Summary(degree=BAND_NAMES[band]))
            group.update(means(is_judged & (bands == band)))
        found["by_row_degree"] = list(groups.values())

    def _spread(self, cols: Array) -> Summary:
        """How much of the catalogue the lists show, and how popular what they show is."""
        degrees = np.sort(self.col_degrees[self.col_degrees > 0])
        listed = cols[(cols != NO_COLUMN) & (cols < len(self.col_degrees))]
        listed = listed[self.col_degrees[listed] > 0]
        if not len(listed):
            return Summary(catalogue_coverage=None, popularity_percentile=None)
        places = sum(np.searchsorted(degrees, self.col_degrees[listed], side) for side in ("left", "right"))
        return Summary(
            catalogue_coverage=len(np.unique(listed)) / len(degrees),
            popularity_percentile=float(np.mean(places) * 50 / len(degrees)),
        )
