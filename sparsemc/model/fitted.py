"""The fitted model that all methods return, as data."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.build.history import HistoryRule
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate
from sparsemc.store.snapshots import Kind, RepeatRule
from sparsemc.summaries import Summary


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """It stands alone: it needs neither the data nor the method that it came from.

    Attributes:
        ranking: A second estimate, of the pattern, which `recommend` uses beside the values.
        repeat_rule, event_weights: How its data's lines were merged, and so how test data and histories are.
        recent_degrees: Of the columns, among the latest entries alone, if there were times.
        denied, allowed: The keys of the columns that it never lists, and of the only ones that it does.
        history_rule: What `seen` has beside each row's values. Without one, it has only their pattern.
        excludes_self: Rows and columns are the same things, and none is offered to itself.
        carried_rows, carried_cols: Mark the ids without entries whose factors follow from their features.
        added: How many of its last rows, and of its last columns, are in no log but only among the features.
    """

    row_ids: Ids
    col_ids: Ids
    kind: Kind
    seen: View
    row_degrees: RowState
    col_degrees: Array
    baseline: Estimate
    estimate: Estimate
    method: str
    options: dict[str, Any]
    metrics: dict[str, Any]
    ranking: Estimate | None = None
    repeat_rule: RepeatRule | None = None
    event_weights: dict[str, float] = field(default_factory=dict)
    recent_degrees: Array | None = None
    denied: Array | None = None
    history_rule: HistoryRule | None = None
    excludes_self: bool = False
    allowed: Array | None = None
    row_features: FeatureTable | None = None
    col_features: FeatureTable | None = None
    carried_rows: RowState | None = None
    carried_cols: Array | None = None
    added: Sequence[int] = (0, 0)

    column_fields = ("col_degrees", "recent_degrees", "carried_cols")

    @property
    def shape(self) -> tuple[int, int]:
        return self.seen.shape

    @property
    def rank(self) -> int:
        return self.estimate.rank

    @property
    def iterations(self) -> int:
        return int(self.metrics["iterations"])

    @property
    def converged(self) -> bool:
        return bool(self.metrics["converged"])

    def summary(self) -> Summary:
        shape = {"rows": self.shape[0], "cols": self.shape[1], "entries": int(self.col_degrees.sum())}
        metrics = {name: figure for name, figure in self.metrics.items() if name != "changes"}
        return Summary(method=self.method, rank=self.rank, **metrics, **shape, options=_brief(self.options))

    def history_of(self, data: Matrix) -> View:
        """Return what it would keep of these data."""
        return (self.history_rule or HistoryRule()).history(data)

    @functools.cached_property
    def own_columns(self) -> Array:
        """The column that each row is, or −1."""
        return self.col_ids.positions(self.row_ids.text)

    @property
    def bounds_with_unknown(self) -> Array:
        """The blocks' bounds, with one more block for the row that stands for any unknown id."""
        return np.append(self.seen.bounds, self.shape[0] + 1)

    def col_degrees_in(self, cols: int) -> Array:
        """Return the columns' degrees among `cols` columns, of which the last ones are new."""
        return np.pad(self.col_degrees, (0, cols - self.shape[1]))

    @functools.cached_property
    def known_cols(self) -> Array:
        has_entries = self.col_degrees > 0
        return has_entries if self.carried_cols is None else has_entries | self.carried_cols

    @functools.cached_property
    def col_slots(self) -> Array:
        return column_slots(self.known_cols)


def _brief(options: dict[str, Any]) -> dict[str, Any]:
    """Leave out what holds many weights."""
    return {
        name: _brief(one) if isinstance(one, dict) else one
        for name, one in options.items()
        if name not in ("blend", "members", "drift")
    }


def column_slots(degrees: Array) -> Array:
    """Return each column's slot in the factors, and then the slot of any unknown column."""
    unknown = len(degrees)
    return np.append(np.where(degrees > 0, np.arange(unknown), unknown), unknown).astype(np.uint32)
