"""The fitted model that all methods return."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.execution.memory import Reservation, reserved, reserving, usable
from sparsemc.execution.runtime import current_runtime
from sparsemc.figures import Figures
from sparsemc.ingestion.excerpts import Banned
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.passes import Blockwise
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model import folding, predicting, recommending
from sparsemc.model.estimate import Estimate
from sparsemc.model.parts import read_parts, write_parts
from sparsemc.model.predictor import Predictor, column_slots
from sparsemc.store.files import check_replaceable
from sparsemc.store.formats import HOME, MODEL
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.pointer import current_model
from sparsemc.store.snapshots import Kind, RepeatRule
from sparsemc.store.versions import current_version, new_version


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """It stands alone: it needs neither the data nor the method that it came from.

    `ranking` is a second estimate, of the pattern, which `recommend` uses beside the values. `repeat_rule` is
    how its data's repeated cells were merged, and so how those of test data and histories are. Likewise
    `event_weights`. `recent_degrees` counts the latest entries alone, if there were times. The columns whose
    keys are `denied` are never listed.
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

    column_fields = ("col_degrees", "recent_degrees")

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

    def summary(self) -> Figures:
        shape = {"rows": self.shape[0], "cols": self.shape[1], "entries": int(self.col_degrees.sum())}
        metrics = {name: figure for name, figure in self.metrics.items() if name != "changes"}
        return Figures(method=self.method, rank=self.rank, **metrics, **shape, options=self.options)

    def predict(self, rows: Any, cols: Any) -> Array:
        """Return the value at each pair of ids. One id on either side is paired with all of the other's."""
        return predicting.predict_pairs(self, *predicting.paired_ids(rows, cols))["value"]

    def predict_table(self, rows: Any, cols: Any) -> pa.Table:
        """Return `row`, `col`, `value`, `basis`, and a 90% interval `low` to `high` where the method has one."""
        row, col = predicting.paired_ids(rows, cols)
        return predicting.as_table(row, col, predicting.predict_pairs(self, row, col))

    def predict_missing(self) -> Iterator[pa.Table]:
        """Yield `predict_table` of every unobserved cell, a part at a time."""
        return predicting.missing_cells(self)

    def recommend(
        self,
        rows: Any = None,
        top: int = 10,
        *,
        by: recommending.Order | None = None,
        include_seen: bool = False,
        allow: Any = None,
        deny: Any = None,
    ) -> pa.Table:
        """Return each row's best unseen columns: `row`, `rank`, `col`, `score` and `basis`.

        Args:
            rows: Row ids. By default, all. An unknown one gets the popular columns, with that `basis`.
            by: "value" orders by predicted value, where the model would go by "rank".
            allow, deny: Column ids. Only those allowed and not denied are offered.
        """
        return pa.concat_tables(recommending.recommendations(self, rows, top, by, include_seen, allow, deny))

    def similar(self, to: Any, top: int = 10, *, allow: Any = None, deny: Any = None) -> pa.Table:
        """Return the columns most like each of `to`, as `to`, `rank`, `col` and `score`.

        The score is the cosine of their factors, times √(n/(n + 2)) for a listed column with n entries.
        """
        return recommending.similar_columns(self, to, top, allow, deny)

    def fold_in(self, history: Any, **reading: Any) -> "Model":
        """Return a model of the rows in `history` alone, whose factors follow from their entries there.

        `history` is anything that `ingest` takes, with its options in `reading`. The columns stay as they are.
        """
        return folding.fold_in(self, history, Reading(**reading))

    def factors(self) -> tuple[Any, Any]:
        """Return the low-rank part as two Dask arrays, of rows × rank and columns × rank, in the order of the ids."""
        values = self.estimate.values
        right = RowState.from_array(values.right[:-1], np.array([0, self.shape[1]]))
        return values.left.to_dask()[:, : self.rank], right.to_dask()[:, : self.rank]

    def save(self, path: Address, *, overwrite: bool = False) -> None:
        """Write the model as a Zarr folder, whole or not at all."""
        check_replaceable(locate(path), "model", MODEL.is_at, overwrite)
        with new_version(locate(path).absolute(), MODEL.tag) as version:
            write_parts(version, self)

    @property
    def bounds_with_unknown(self) -> Array:
        """The blocks' bounds, with one more block for the row that stands for any unknown id."""
        return np.append(self.seen.bounds, self.shape[0] + 1)

    def col_degrees_in(self, cols: int) -> Array:
        """Return the columns' degrees among `cols` columns, of which the last ones are new."""
        return np.pad(self.col_degrees, (0, cols - self.shape[1]))

    def row_positions(self, ids: pa.Array) -> Array:
        """An unknown row gets the place after the last."""
        return positions_in_any_spelling(ids, self.row_ids.positions).astype(np.int64) % (self.shape[0] + 1)

    def predictors(self, bounds: Array, *, of_baseline: bool = False) -> Blockwise:
        """Return a `Predictor` for each block, in rows that may run past the model's own."""
        shared = bounds, self.row_degrees.extended(bounds), self._col_slots
        baseline = Predictor.of(self.baseline, *shared, None)
        return baseline if of_baseline else Predictor.of(self.estimate, *shared, baseline)

    @functools.cached_property
    def _col_slots(self) -> Array:
        return column_slots(self.col_degrees)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        return "Model({method}, rank {rank}, {rows:,} × {cols:,}, fitted on {entries:,} entries)".format(
            **self.summary()
        )


def load(path: Address) -> Model:
    """Load a saved model, the one in a folder that `complete` wrote, or a nightly home's current one."""
    root = model_root(locate(path).absolute())
    MODEL.read_root(root)
    # Most of the memory is left for the column side, and for the work that follows.
    with reserving(Reservation(max(usable(current_runtime().memory) * 7 // 8, reserved()))):
        model = read_parts(current_version(root), Model)
    # A nightly run keeps the columns that it denies beside its model.
    if root.parent.parent.name == "runs" and (root.parent / "denied").is_dir():
        return dataclasses.replace(model, denied=read_parts(root.parent / "denied", Banned).cols)
    return model


def model_root(path: Location) -> Location:
    if HOME.is_at(path):
        HOME.read_root(path)
        return current_model(path)
    return path / "model" if not MODEL.is_at(path) and MODEL.is_at(path / "model") else path


def as_model(model: "Model | Address") -> Model:
    return model if isinstance(model, Model) else load(model)
