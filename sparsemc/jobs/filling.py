"""Giving a table back with its blanks filled, and its labels and other cells as they were."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.excerpts import Excerpt
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.wide import Slab, WideReader
from sparsemc.ingestion.wide_text import TextTable
from sparsemc.methods.driver import fit
from sparsemc.methods.method import Method
from sparsemc.model.model import Model
from sparsemc.model.predicting import predict_positions
from sparsemc.store.files import replacing
from sparsemc.store.locations import Location
from sparsemc.store.tables import write_csv, write_parquet

FILLED_NAMES = ("filled.csv", "filled.parquet")
_CELLS_AT_ONCE = 1 << 20


def filled(model: Model, values: Array, rows: Array) -> Array:
    """Return the values with each NaN predicted, where `rows` are their positions in the model."""
    if model.estimate.ranks:
        raise InputError(f"The method {model.method} ranks columns, and has no values to fill blanks with.")
    found, step = values.astype(np.float64), max(_CELLS_AT_ONCE // values.shape[1], 1)
    for start in range(0, len(values), step):
        row, col = np.nonzero(np.isnan(part := found[start : start + step]))
        predicted = predict_positions(model, rows[start + row], col)
        part[row, col] = predicted.get("probability", predicted["value"])
    return found


def impute(table: Any, method: Method | str = "auto", **options: Any) -> Any:
    """Return a copy of a NumPy array, or of a pandas, Polars or Arrow table, with its blanks filled.

    Only columns of numbers that have blanks change, and become floats. `options` are those of `fit`.
    """
    if hasattr(table, "iloc") and table.ndim == 2:
        numeric = [k for k, dtype in enumerate(table.dtypes) if dtype.kind in "biuf"]
        values = table.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
        changes, table = _changes(values, numeric, method, options), table.copy()
        for k, column in changes:
            table.isetitem(k, column)
        return table
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "iloc"):
        arrow = pa.table(table)
        numeric = [k for k, field in enumerate(arrow.schema) if _holds_numbers(field.type)]
        values = (
            np.array([arrow[k].cast(pa.float64(), safe=False).to_numpy() for k in numeric])
            .reshape(len(numeric), len(arrow))
            .T
        )
        for k, column in _changes(values, numeric, method, options):
            arrow = arrow.set_column(k, arrow.column_names[k], [column])
        return type(table)(arrow) if hasattr(table, "lazy") else arrow
    if not isinstance(table, np.ndarray) or table.ndim != 2 or table.dtype.kind not in "biuf":
        raise InputError(
            "impute takes a 2-D array of numbers with NaN for blanks, or a pandas, Polars or Arrow table."
        )
    values = np.array(np.ma.filled(table.astype(np.float64), np.nan))
    for k, column in _changes(values, list(range(values.shape[1])), method, options):
        values[:, k] = column
    return values


def _holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _changes(
    values: Array, positions: list[int], method: Method | str, options: dict[str, Any]
) -> list[tuple[int, Array]]:
    """Return each column that has blanks, filled, with its position in the table."""
    values = np.where(
        np.isin(values, Reading(na_values=options.get("na_values", ())).na_numbers), np.nan, values
    )
    if not len(gappy := np.flatnonzero(np.isnan(values).any(axis=0))):
        return []
    whole = filled(fit(values, method, **options), values, np.arange(len(values)))
    return [(positions[k], whole[:, k]) for k in gappy]


def fillable(inputs: Any, reading: Reading) -> Inputs:
    """Return a wide table that can be read again, or refuse it before any work is done."""
    found = Inputs(inputs, reading)
    if isinstance(found.sources[0], Excerpt) and not found.are_files:
        raise InputError(
            f"{found.names} is a pipe, and a table is read twice. Give a file, or - for standard input."
        )
    with found.contents(0, ColumnChoices(reading)) as (table, _):
        if not (table is None or isinstance(table, Table)):
            raise InputError(
                f"{found.names} is a matrix already, so leave out --wide. `predict --missing` fills it."
            )
    return found


@contextlib.contextmanager
def writing_filled(model: Model, inputs: Inputs, folder: Location) -> Iterator[Location]:
    """Write a wide input again: text as CSV with its own separator, and a typed table as Parquet.

    It is staged on entering, and takes its place on leaving.
    """
    with contextlib.ExitStack() as staging:
        with stage("Filling the blanks"), inputs.contents(0, ColumnChoices(inputs.reading)) as (table, _):
            inputs.check_unchanged()
            reader, path = (
                WideReader(table, inputs.reading),
                folder / FILLED_NAMES[not isinstance(table, TextTable)],
            )
            file = staging.enter_context(staging.enter_context(replacing(path)).open("wb"))
            if isinstance(table, TextTable):
                separator = table.separator if table.separator in (";", "\t", "|") else ","
                write_csv(_filled_slabs(model, reader), file, separator, table.has_header)
            else:
                write_parquet(_filled_slabs(model, reader), file)
            inputs.check_unchanged()
        yield path


def _filled_slabs(model: Model, reader: WideReader) -> Iterator[pa.Table]:
    # Known from the whole, so that every part of a column has one type.
    is_gappy = model.col_degrees < model.shape[0]
    for slab in reader.slabs():
        columns, whole = list(slab.columns), filled(model, slab.values, model.row_ids.positions(slab.row_ids))
        for k in np.flatnonzero(is_gappy | (not isinstance(reader.table, TextTable))).tolist():
            columns[reader.positions[k]] = _filled_column(slab, k, whole[:, k], is_gappy[k], reader)
        yield pa.Table.from_arrays(columns, list(reader.table.names))


def _filled_column(slab: Slab, k: int, whole: Array, is_gappy: bool, reader: WideReader) -> pa.Array:
    cells, blank = slab.columns[reader.positions[k]], np.isnan(slab.values[:, k])
    if _holds_numbers(cells.type) and not is_gappy:
        return cells
    if not isinstance(reader.table, TextTable):
        own = cells.cast(pa.float64(), safe=False) if _holds_numbers(cells.type) else pa.array(whole)
        return pc.if_else(blank, pa.array(whole), own)
    spelled = pc.replace_substring(pa.array(whole[blank]).cast(pa.large_string()), ".", reader.numbers.mark)
    return pc.replace_with_mask(cells, pa.array(blank), spelled)
