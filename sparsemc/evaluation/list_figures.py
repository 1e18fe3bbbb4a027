"""The figures for lists, a model's or another tool's, beside those of popularity."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.evaluation.errors import BAND_NAMES, degree_band
from sparsemc.evaluation.lists import Judged, judged_lists, relevant_entries, spread_rows
from sparsemc.ingestion.infer.features import Feature
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.block import Block
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import Blockwise
from sparsemc.matrix.view import View
from sparsemc.options import Options, option
from sparsemc.serving.listing import USUAL_TOP, Offer
from sparsemc.serving.sides import popularities, popularity_scorers
from sparsemc.summaries import Summary

_JUDGED_ROWS = 20_000
_MOST_FEATURES, _MOST_VALUES, _FEWEST_OF_A_KIND = 20, 12, 30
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
    """Test entries, with what is known of the training entries. All are in the test's shape.

    Given the `usual_value`, lists are also judged on the entries above it, which are the ones that they aim for.
    """

    test: Matrix
    history: View
    row_degrees: Array
    col_degrees: Array
    recent_degrees: Array | None
    offered: Array
    judging: Judging
    row_features: FeatureTable | None = None
    usual_value: float | None = None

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
        if self.usual_value is not None:
            found.update(self._of_high_values(sources))
        groups = {group["degree"]: group for group in found.get("by_row_degree", [])}
        for band in np.unique(bands[is_judged]):
            group = groups.setdefault(BAND_NAMES[band], Summary(degree=BAND_NAMES[band]))
            own_rows = is_judged & (bands == band)
            group.update(means(own_rows), ranked_rows=int(own_rows.sum()))
        found["by_row_degree"] = list(groups.values())
        if self.row_features:
            found["by_row_feature"] = [
                Summary(feature=name, value=value, ranked_rows=int(rows.sum()), **means(rows))
                for name, value, rows in self._kinds_of_row(self.row_features, is_judged)
            ]

    def _of_high_values(self, sources: dict[str, Judged]) -> Summary:
        high = self.test.liked.where(_is_above, self.usual_value)
        relevant = relevant_entries(self.baselines()["baseline_"], high.view, self.rows)
        if not (is_judged := relevant.degrees > 0).any():
            return Summary()
        gains = {
            prefix: Judged.of(judged.cols, relevant).ndcg[is_judged] for prefix, judged in sources.items()
        }
        return Summary(
            {f"{prefix}high_ndcg": float(own.mean()) for prefix, own in gains.items()},
            high_rows=int(is_judged.sum()),
        )

    def _kinds_of_row(self, table: FeatureTable, is_judged: Array) -> Iterator[tuple[str, str, Array]]:
        """Yield each value that many of the judged rows share, with its feature and those rows."""
        lines = table.ids.positions(self.test.row_ids.text.take(self.rows))
        for name in table.names[:_MOST_FEATURES]:
            values, items = Feature(
                table.cells(name).take(pa.array(lines, mask=(lines < 0) | ~is_judged))
            ).items
            counts = np.bincount(items.indices, minlength=len(values))
            for item in np.argsort(-counts, kind="stable")[:_MOST_VALUES]:
                if _FEWEST_OF_A_KIND <= counts[item] < is_judged.sum():
                    yield name, values[item].as_py(), items.row_sums(items.indices == item) > 0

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


def _is_above(block: Block, usual: float) -> Array:
    return np.asarray(block.data > usual)
