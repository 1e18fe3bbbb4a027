"""Lists as tables."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.strings import gatherer, number_array, packed, text_array
from sparsemc.model.fitted import FittedModel
from sparsemc.model.value_map import ValueMap
from sparsemc.serving.filters import feature_of, shown_names
from sparsemc.serving.kept import per_model
from sparsemc.store.tables import LABEL

POPULARITY, MODEL, FEATURES = range(3)
_BASES = gatherer(text_array(*packed(["popularity", "model", "features"])))
_OWN_NAMES = ("row", "to", "rank", "col", "score", "basis", "because")


@dataclass(frozen=True)
class Lists:
    """Rows × places, best first, with NO_COLUMN in unused ones. `because` has a third axis, for the reasons."""

    scores: Array
    cols: Array
    bases: Array
    because: Array | None = None

    @staticmethod
    def joined(parts: "list[Lists]", order: Array) -> "Lists":
        if len(order) == 1:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return Lists(*(None if own[0] is None else np.concatenate(own)[order] for own in fields))  # type: ignore[arg-type]


@dataclass(frozen=True)
class ListFormat:
    """`labels` have a cell for each column. The last two are for scores that are predicted values."""

    col_ids: Callable[[Array], pa.Array]
    labels: dict[str, pa.Array]
    carried_cols: Array | None
    limits: tuple[float, float] | None
    value_map: ValueMap | None = None

    @functools.cached_property
    def line_bytes(self) -> int:
        """What a line's labels usually take."""
        return sum(2 * cells.nbytes // len(cells) for cells in self.labels.values())

    def table(self, name: str, owners: pa.Array, lists: Lists) -> pa.Table:
        filled = lists.cols != NO_COLUMN
        owner, place = np.divmod(filled.ravel().nonzero()[0], filled.shape[1])
        cols, scores, bases = lists.cols[filled], lists.scores[filled], lists.bases[owner]
        if self.value_map:
            scores = np.where(bases == POPULARITY, scores, self.value_map.to_values(scores))
        if self.limits:
            scores = np.where(bases == POPULARITY, scores, scores.clip(*self.limits))
        if self.carried_cols is not None:
            bases[self.carried_cols[cols]] = FEATURES
        columns = {
            name: gatherer(owners)(owner),
            "rank": number_array((place + 1).astype(np.int32)),
            "col": self.col_ids(cols),
            "score": number_array(scores),
            "basis": _BASES(bases),
        }
        table = pa.Table.from_arrays(list(columns.values()), list(columns))
        for label, cells in self.labels.items():
            table = table.append_column(
                pa.field(label, cells.type, metadata=LABEL), cells.take(number_array(cols))
            )
        return table if lists.because is None else self._with_reasons(table, lists.because[filled])

    def _with_reasons(self, table: pa.Table, because: Array) -> pa.Table:
        is_reason = because != NO_COLUMN
        ends, reasons = np.append(0, np.cumsum(is_reason.sum(axis=1))), because[is_reason]
        table = table.append_column("because", pa.LargeListArray.from_arrays(ends, self.col_ids(reasons)))
        for label, cells in list(self.labels.items())[:1]:
            named = pa.LargeListArray.from_arrays(ends, cells.take(reasons))
            table = table.append_column(pa.field(f"because_{label}", named.type, metadata=LABEL), named)
        return table


@per_model
def list_format(model: FittedModel, show: tuple[str, ...], limits: tuple[float, float] | None) -> ListFormat:
    names = shown_names(model.col_features, show)
    labels = {f"col_{name}" if name in _OWN_NAMES else name: feature_of(model, name).typed for name in names}
    return ListFormat(gatherer(model.col_ids.to_arrow()), labels, model.carried_cols, limits)
