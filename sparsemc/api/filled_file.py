"""Writing a wide input again, with its blanks filled."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.api.impute import filled, holds_numbers
from sparsemc.api.model import Model
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.ingestion.batch import shown
from sparsemc.ingestion.formats.wide_text import TextTable
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import FileSlice
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.wide import RowChunk, WideReader
from sparsemc.store.files import replacing
from sparsemc.store.locations import Location
from sparsemc.store.tables import write_csv, write_parquet

log = logging.getLogger(__name__)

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
    if empty := model.col_ids.text.filter(model.col_degrees == 0).to_pylist():
        log.warning(
            "Columns with no values get only each row's usual one: %s.", ", ".join(map(shown, empty[:10]))
        )
    for chunk in reader.chunks():
        columns = list(chunk.columns)
        whole = filled(model, chunk.values, model.row_ids.positions(chunk.row_ids))
        for k in np.flatnonzero(is_gappy | (not isinstance(reader.table, TextTable))).tolist():
            columns[reader.positions[k]] = _filled_column(chunk, k, whole[:, k], is_gappy[k], reader)
        yield pa.Table.from_arrays(columns, list(reader.table.names))


def _filled_column(chunk: RowChunk, k: int, whole: Array, is_gappy: bool, reader: WideReader) -> pa.Array:
    cells, blank = chunk.columns[reader.positions[k]], np.isnan(chunk.values[:, k])
    if holds_numbers(cells.type) and not is_gappy:
        return cells
    if not isinstance(reader.table, TextTable):
        own = cells.cast(pa.float64(), safe=False) if holds_numbers(cells.type) else pa.array(whole)
        return pc.if_else(blank, pa.array(whole), own)
    spelled = pc.replace_substring(pa.array(whole[blank]).cast(pa.large_string()), ".", reader.numbers.mark)
    return pc.replace_with_mask(cells, pa.array(blank), spelled)
