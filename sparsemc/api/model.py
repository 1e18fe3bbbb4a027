"""The model that users hold: a fitted model's data, with the questions that it answers.

What reads files is imported where it is used, so that a command for one list does not wait for it.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Faults
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.times import TimeReader
from sparsemc.model.fitted import FittedModel
from sparsemc.model.io import read_model, write_model
from sparsemc.model.reshaping import in_memory
from sparsemc.nights.screens import denied_beside
from sparsemc.options import takes
from sparsemc.serving import folding, predicting
from sparsemc.serving.explaining import score_parts
from sparsemc.serving.listing import Filter, Listing, Order
from sparsemc.serving.recommending import recommendations
from sparsemc.serving.similar import similar_columns
from sparsemc.store.files import check_replaceable
from sparsemc.store.formats import HOME, MODEL
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.pointer import current_model


class Model(FittedModel):
    """A fitted model, from `fit` or `load`. Its questions are safe to ask from many threads."""

    @staticmethod
    def of(fitted: FittedModel) -> "Model":
        return Model(*_values(fitted))

    def predict(self, rows: Any, cols: Any, times: Any = None) -> Array:
        """Return the value at each pair of ids. One id on either side is paired with all of the other's.

        `times` are dates, or numbers as in the log. A pair without one is predicted for the log's latest time.
        """
        row, col = predicting.paired_ids(rows, cols)
        return predicting.predict_pairs(self, row, col, _seconds(times, len(row)))["value"]

    def predict_table(self, rows: Any, cols: Any, times: Any = None) -> pa.Table:
        """Return `row`, `col`, `value`, `basis`, and a 90% interval `low` to `high` where the method has one."""
        row, col = predicting.paired_ids(rows, cols)
        return predicting.as_table(
            row, col, predicting.predict_pairs(self, row, col, _seconds(times, len(row)))
        )

    def to_dense(self) -> Array:
        """Return `predict` of every cell, in the order of `row_ids` and `col_ids`. It is for up to 100M cells."""
        return predicting.all_cells(self)

    def predict_missing(self) -> Iterator[pa.Table]:
        """Yield `predict_table` of every unobserved cell, a part at a time."""
        return predicting.missing_cells(self)

    @takes(Listing)
    def recommend(
        self, rows: Any = None, top: int | None = None, *, given: Any = None, **options: Any
    ) -> pa.Table:
        """Return each row's best unseen columns: `row`, `rank`, `col`, `score` and `basis`.

        By default the `rows` are all. An unknown one gets the popular columns, with that `basis`. Column ids that are
        `given`, oldest first, are added to the rows' histories. Without rows they are a visitor's.
        """
        listing = Listing.among(with_lists_read(self, options | {"top": top}))
        return pa.concat_tables(recommendations(self, rows, listing, given))

    @takes()
    def explain(
        self, row: Any = None, col: Any = None, *, given: Any = None, by: Order | None = None
    ) -> pa.Table:
        """Return the parts of one score of `recommend`, largest first: `part`, `col` and `amount`.

        A part is an `entry` of the row, with its column; `popularity` or `biases`; or the `prior`, which is what the
        row's factors have from its features or from rows like it. The amounts add up to the score.
        """
        return score_parts(self, row, col, given, Listing(by=by).by)

    @takes(Filter)
    def similar(
        self, to: Any = None, top: int | None = None, *, all: bool = False, **options: Any
    ) -> pa.Table:
        """Return the columns most like each of `to`, or like `all` of them, as `to`, `rank`, `col` and `score`.

        The score is the cosine of their factors, times √(n/(n + 2)) for a listed column with n entries.
        """
        wanted = Filter.among(with_lists_read(self, options | {"top": top}))
        check_to_or_all(to, all)
        return pa.concat_tables(similar_columns(self, to, wanted))

    @takes(Reading)
    def fold_in(self, history: Any, *, append: bool = False, **options: Any) -> "Model":
        """Return a model of the rows in `history` alone, whose factors follow from their entries there.

        `history` is anything that `ingest` takes. The columns stay as they are. With `append`, a row that the
        model knows keeps its earlier entries too.
        """
        from sparsemc.api.inputs import lined_up

        entries = lined_up(self, history, Reading.among(options), self.kind, new_rows=True)
        return folding.fold_in(self, entries, append)

    def factors(self) -> tuple[Any, Any]:
        """Return the low-rank part as two Dask arrays, of rows × rank and columns × rank, in the order of the ids."""
        values = self.estimate.values
        right = values.right.resized(self.shape[1])
        return values.left.to_dask()[:, : self.rank], right.to_dask()[:, : self.rank]

    @takes()
    def save(self, path: Address, *, overwrite: bool = False) -> None:
        """Write the model as a Zarr folder, whole or not at all."""
        check_replaceable(locate(path), "model", MODEL.is_at, overwrite)
        write_model(locate(path).absolute(), self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must not rest on this process's temporary files."""
        return Model, _values(in_memory(self))

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        return "Model({method}, rank {rank}, {rows:,} × {cols:,}, fitted on {entries:,} entries)".format(
            **self.summary()
        )


def _seconds(times: Any, count: int) -> Array | None:
    if times is None:
        return None
    cells = pa.array([times] * count if np.ndim(times) == 0 else times, from_pandas=True)
    if len(cells) != count:
        raise InputError(f"There are {len(cells):,} times for {count:,} pairs.")
    seconds = TimeReader(None, of_dates=False).read(cells, faults := Faults(lambda k: f"Pair {k + 1}"))
    faults.stop_at_first()
    return seconds


def _values(model: FittedModel) -> tuple[Any, ...]:
    return tuple(getattr(model, field.name) for field in dataclasses.fields(model))


def check_to_or_all(to: Any, is_all: bool) -> None:
    if (to is None) != is_all:
        raise InputError("Give either the columns to find others like, with --to, or --all.")


def with_lists_read(model: FittedModel, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options with any files or frames of ids to allow and deny read."""
    if not (lists := {name: options[name] for name in ("allow", "deny") if options.get(name) is not None}):
        return options
    from sparsemc.ingestion.id_lists import is_file_or_frame, read_id_list

    return options | {
        name: read_id_list(ids, model.col_ids) for name, ids in lists.items() if is_file_or_frame(ids)
    }


def load(path: Address) -> Model:
    """Load a saved model, the one in a folder that `complete` wrote, or a nightly home's current one."""
    root = model_root(locate(path).absolute())
    model = read_model(root)
    denied = denied_beside(root)
    return Model.of(model if denied is None else dataclasses.replace(model, denied=denied))


def model_root(path: Location) -> Location:
    if HOME.is_at(path):
        HOME.read_root(path)
        return current_model(path)
    return path / "model" if not MODEL.is_at(path) and MODEL.is_at(path / "model") else path


def as_model(model: Model | Address) -> Model:
    return model if isinstance(model, Model) else load(model)
