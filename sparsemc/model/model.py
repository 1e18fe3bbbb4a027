"""The fitted model that all methods return."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.figures import Figures
from sparsemc.matrix.ids import Ids, as_id_array
from sparsemc.matrix.passes import Blockwise, combined, each, run_pass
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model.factored import Factored
from sparsemc.model.parts import read_parts, write_parts
from sparsemc.model.predictor import BASES, Cells, Predictor
from sparsemc.store.files import check_replaceable, replacing
from sparsemc.store.formats import MODEL
from sparsemc.store.snapshots import Kind


@dataclass(frozen=True)
class Estimate:
    """What a method finds.

    Attributes:
        values: The first `rank` columns of its factors are the low-rank part. The next is the row bias.
        limits: The lowest and highest value of each column slot, where values are clipped.
    """

    rank: int
    values: Factored
    limits: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """It stands alone: it needs neither the data nor the method that it came from."""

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
        return Figures(method=self.method, rank=self.rank, **self.metrics, **shape, options=self.options)

    def predict(self, rows: Any, cols: Any) -> Array:
        """Return the value at each pair of ids. One id on either side is paired with all of the other's."""
        return self._predict(*self._pairs(rows, cols))["value"]

    def predict_table(self, rows: Any, cols: Any) -> pa.Table:
        """Return `row`, `col`, `value` and `basis`, which names the fallback used for an unknown id."""
        row, col = self._pairs(rows, cols)
        found = self._predict(row, col)
        found["basis"] = pa.array(BASES).take(found["basis"])
        return pa.table({"row": row, "col": col, **found})

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as a Zarr folder, whole or not at all."""
        check_replaceable(Path(path), "model", MODEL.is_at, overwrite)
        with replacing(Path(path)) as staged:
            write_parts(staged, self, MODEL.tag)

    def predictors(self, bounds: Array, estimate: Estimate | None = None) -> Blockwise:
        """Return a `Predictor` for each block, in rows that may run past the model's own."""
        estimate = estimate or self.estimate
        degrees = self.row_degrees.extended(bounds)
        return combined(
            Predictor, estimate.values.by_block(bounds), degrees, self._col_slots, estimate.limits
        )

    @functools.cached_property
    def _col_slots(self) -> Array:
        cols = self.shape[1]
        return np.append(np.where(self.col_degrees > 0, np.arange(cols), cols), cols).astype(np.uint32)

    def _pairs(self, rows: Any, cols: Any) -> tuple[pa.Array, pa.Array]:
        row, col = (as_id_array(ids, name) for ids, name in ((rows, "Row ids"), (cols, "Column ids")))
        if row.null_count or col.null_count:
            raise InputError("An id to predict for is missing (None or NaN).")
        if len(row) != len(col) and 1 not in (len(row), len(col)):
            raise InputError(
                f"There are {len(row):,} row ids but {len(col):,} column ids. They must pair up."
            )
        length = len(col) if len(row) == 1 else len(row)
        row, col = (ids if len(ids) == length else pa.repeat(ids[0], length) for ids in (row, col))
        return row, col

    def _predict(self, row_ids: pa.Array, col_ids: pa.Array) -> dict[str, Array]:
        # An unknown id goes to one more row or column, without entries.
        rows = self.row_ids.positions(row_ids).astype(np.int64) % (self.shape[0] + 1)
        cols = self.col_ids.positions(col_ids).astype(np.int64) % (self.shape[1] + 1)
        bounds = np.append(self.seen.bounds, self.shape[0] + 1)
        order = np.argsort(rows, kind="stable")
        rows, cols = rows[order], cols[order]
        cuts = np.searchsorted(rows, bounds)
        blocks = np.flatnonzero(np.diff(cuts)).tolist() or [0]
        queries = [
            _cells(rows[cuts[k] : cuts[k + 1]] - bounds[k], cols[cuts[k] : cuts[k + 1]]) for k in blocks
        ]
        answers = run_pass(Predictor.predict, self.predictors(bounds).only(blocks), each(queries))
        place = np.empty_like(order)
        place[order] = np.arange(len(order))
        return {name: np.concatenate([answer[name] for answer in answers])[place] for name in answers[0]}

    def __repr__(self) -> str:
        return "Model({method}, rank {rank}, {rows:,} × {cols:,}, fitted on {entries:,} entries)".format(
            **self.summary()
        )


def _cells(sorted_rows: Array, cols: Array) -> Cells:
    starts = np.flatnonzero(np.diff(sorted_rows, prepend=-1))
    return Cells(sorted_rows[starts], np.append(starts, len(cols)), cols)


def load(path: str | os.PathLike[str]) -> Model:
    """Load a saved model, or the one in a folder that `complete` wrote."""
    root = Path(path).absolute()
    if not MODEL.is_at(root) and MODEL.is_at(root / "model"):
        root /= "model"
    MODEL.read_root(root)
    return read_parts(root, Model)


def as_model(model: "Model | str | os.PathLike[str]") -> Model:
    return model if isinstance(model, Model) else load(model)
