"""Writing a wide input again, with its blanks filled."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.api.frames import Fills, filled_cells, holds_numbers
from sparsemc.api.impute import filled, warn_of_empty_columns
from sparsemc.api.model import Model
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.ingestion.formats.wide_text import TextTable
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import FileSlice
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.wide import RowChunk, WideReader
from sparsemc.store.files import replacing
from sparsemc.store.locations import Location
from sparsemc.store.tables import write_csv, write_parquet

FILLED_NAMES = ("filled.csv", "filled.parquet")


def fillable(inputs: Any, reading: Reading) -> Inputs:
    """Return a wide table that can be read again, or refuse it before any work is done."""
    found = Inputs(inputs, reading)
    if isinstance(found.sources[0], FileSlice) and not found.are_files:
        raise InputError(
            f"{found.names} is a pipe, and a table is read twice. Give a file, or - for standard input."
        )
    with found.contents(0) as (table, _):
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
        with stage("Filling the blanks"), inputs.contents(0) as (table, _):
            inputs.check_unchanged()
            reader = WideReader(table, inputs.reading)
            path = folder / FILLED_NAMES[not isinstance(table, TextTable)]
            file = staging.enter_context(staging.enter_context(replacing(path)).open("wb"))
            if isinstance(table, TextTable):
                separator = table.separator if table.separator in (";", "\t", "|") else ","
                write_csv(_filled_chunks(model, reader), file, separator, table.has_header)
            else:
                write_parquet(_filled_chunks(model, reader), file)
            inputs.check_unchanged()
        yield path


def _filled_chunks(model: Model, reader: WideReader) -> Iterator[pa.Table]:
    # Known from the whole, so that every part of a column has one type.
    is_gappy = model.col_degrees < model.shape[0]
    warn_of_empty_columns(model.col_ids.text.filter(model.col_degrees == 0).to_pylist())
    for chunk in reader.chunks():
        columns = list(chunk.columns)
        whole = filled(model, chunk.values, model.row_ids.positions(chunk.row_ids))[0]
        for k in np.flatnonzero(is_gappy | (not isinstance(reader.table, TextTable))).tolist():
            columns[reader.positions[k]] = _filled_column(chunk, k, whole[:, k], is_gappy[k], reader)
        yield pa.Table.from_arrays(columns, list(reader.table.names))


def _filled_column(chunk: RowChunk, k: int, whole: Array, is_gappy: bool, reader: WideReader) -> pa.Array:
    cells, blank = chunk.columns[reader.positions[k]], np.isnan(chunk.values[:, k])
    if holds_numbers(cells.type) and not is_gappy:
        return cells
    if holds_numbers(cells.type):
        is_float = pa.types.is_floating(cells.type)
        return filled_cells(cells, Fills(blank, whole[blank] if is_float else np.rint(whole[blank])))
    if not isinstance(reader.table, TextTable):
        return pa.array(whole)
    spelled = pc.replace_substring(pa.array(whole[blank]).cast(pa.large_string()), ".", reader.numbers.mark)
    return pc.replace_with_mask(cells, pa.array(blank), spelled)
