"""Some rows as a reader would check them: what they took, what they are offered, and why."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.ingestion.infer.features import Feature
from sparsemc.ingestion.infer.names import parsed
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.listing import Listing
from sparsemc.serving.recommending import recommendations
from sparsemc.serving.visitors import rows_at
from sparsemc.summaries import Summary

# The rows are at these quantiles of the length of a history, and are not picked for their lists.
_QUANTILES = (0.15, 0.4, 0.65, 0.9)
_ENTRIES, _TOP, _REASONS = 6, 5, 2
_LONGEST_TITLE = 200
_TITLE_WORDS = ("title", "name", "description", "label")


class Titles:
    """The feature that names the columns: the first that is shown, or one called a title, or else distinct text."""

    def __init__(self, model: FittedModel, shown: tuple[str, ...]) -> None:
        self._table, self._cells = model.col_features, None
        names = self._table.names if self._table else []
        called = [
            name
            for word in _TITLE_WORDS
            for name in names
            if word in (parsed(name).word, parsed(name).suffix)
        ]
        for name in (*(name for name in shown if name in names), *called, *names):
            assert self._table is not None
            cells = self._table.cells(name)
            sample = cells[:5000]
            if Feature(sample).numbers is None and 2 * pc.count_distinct(sample).as_py() > len(sample):
                self._cells = cells
                break

    def named(self, col: Any) -> Summary:
        line = self._table.ids.positions(pa.array([str(col)]))[0] if self._table else -1
        title = self._cells[line].as_py() if self._cells is not None and line >= 0 else None
        return Summary(col=col, title=title and title[:_LONGEST_TITLE])


def examples(model: FittedModel, listing: Listing, titles: Titles) -> list[Summary]:
    degrees = np.asarray(model.row_degrees)
    by_length = np.flatnonzero(degrees)[np.argsort(degrees[degrees > 0], kind="stable")]
    rows = np.array(list(dict.fromkeys(by_length[(np.array(_QUANTILES) * len(by_length)).astype(int)])))
    asked = dataclasses.replace(listing, top=min(listing.top, _TOP), explain=_REASONS, show=())
    found = []
    for row in rows[:, None]:
        lines = pa.concat_tables(recommendations(model, model.row_ids.take(row), asked)).to_pylist()
        listed = [
            Summary(titles.named(line["col"]), because=list(map(titles.named, line["because"])))
            for line in lines
        ]
        history, row_id = _history(model, row, titles), model.row_ids.take(row)[0].as_py()
        found.append(Summary(row=row_id, entries=int(degrees[row[0]]), history=history, listed=listed))
    return found


def _history(model: FittedModel, row: Array, titles: Titles) -> list[Summary]:
    """Return the latest entries, or without times the highest."""
    history = rows_at(model, None, row).history
    first = np.lexsort((-history.data, -np.nan_to_num(history.times, nan=-np.inf)))[:_ENTRIES]
    cols, values = model.col_ids.take(history.indices[first]).to_pylist(), history.data[first].tolist()
    shows_values = model.kind == "values" and model.history_rule is not None
    return [
        Summary(titles.named(col), value=value if shows_values else None)
        for col, value in zip(cols, values, strict=True)
    ]
