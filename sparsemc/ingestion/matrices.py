"""Reading what is a matrix already: SciPy's, NumPy's with NaN for blanks, and our own."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.memory import require
from sparsemc.execution.runtime import current_runtime
from sparsemc.ingestion.batch import Batch, Faults
from sparsemc.ingestion.build.segments import segment_arrays
from sparsemc.ingestion.build.selection import Selection
from sparsemc.ingestion.cleaning import check_values
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import BATCH_LINES
from sparsemc.matrix.ids import spelling_runs
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.strings import MOST_IDS

_BYTES_PER_ID = 150


def read_sparse(source: str, matrix: Any, reading: Reading) -> Iterator[Batch]:
    """Each stored entry is an observation, a zero too. Repeats add up, as they do in SciPy."""
    yield _declare(source, matrix)
    rows = matrix.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    for start in range(0, rows.nnz, BATCH_LINES):
        stop = min(start + BATCH_LINES, rows.nnz)
        first, last = np.searchsorted(rows.indptr, [start, stop - 1], "right") - 1
        counts = np.diff(np.clip(rows.indptr[first : last + 2], start, stop))
        row = np.repeat(np.arange(first, last + 1), counts)
        yield _cells(source, row, rows.indices[start:stop], rows.data[start:stop], reading)


def read_dense(source: str, array: Array, reading: Reading) -> Iterator[Batch]:
    """Each cell is an observation, unless it is NaN or masked."""
    yield _declare(source, array)
    step = max(BATCH_LINES // max(array.shape[1], 1), 1)
    for start in range(0, len(array), step):
        part = np.asarray(np.ma.filled(array[start : start + step].astype(np.float64), np.nan))
        row, col = np.nonzero(~np.isnan(part))
        yield _cells(source, row + start, col, part[row, col], reading)


def read_matrix(source: str, matrix: Matrix, reading: Reading) -> Iterator[Batch]:
    rows, cols = matrix.row_ids.to_arrow(), matrix.col_ids.to_arrow()
    yield Batch.declaring(source, rows, cols)
    if matrix.snapshot.event_weights and matrix.is_whole and reading.event is not False:
        yield from _typed_lines(source, matrix, reading)
        return
    timed = None if reading.time is False else matrix.timed
    for start, block in (timed or matrix.view).blocks():
        row = block.per_entry(np.arange(start, start + block.rows))
        for run in spelling_runs(len(row), matrix.row_ids, matrix.col_ids):
            value = None if reading.value is False else block.data[run].astype(np.float64)
            time = block.times[run] if "time" in block.beside else None
            kind = "events" if value is None else matrix.kind
            ids = rows.take(row[run]), cols.take(block.indices[run])
            yield Batch(source, lambda k: source, *ids, value, time, kind)


def _typed_lines(source: str, matrix: Matrix, reading: Reading) -> Iterator[Batch]:
    """Read the log itself, since the cells no longer tell the types of event."""
    for segment in (segment for segment in matrix.snapshot.segments if not segment.retired):
        kept = Selection(since=matrix.snapshot.since).kept(matrix.path, segment)[1]
        arrays = {name: array[kept] for name, array in segment_arrays(matrix.path, segment).items()}
        for run in spelling_runs(len(arrays["row"]), matrix.row_ids, matrix.col_ids):
            own = {name: array[run] for name, array in arrays.items()}
            ids = matrix.row_ids.take(own["row"]), matrix.col_ids.take(own["col"])
            time = None if reading.time is False else own.get("time")
            event = (
                pa.DictionaryArray.from_arrays(own["event"], segment.event_types) if "event" in own else None
            )
            yield Batch(source, lambda k: source, *ids, own.get("value"), time, matrix.kind, event=event)


def check_no_columns_named(source: str, reading: Reading) -> None:
    if reading.row or reading.col:
        raise InputError(
            f"{source} is a matrix already, so it has no --row or --col. To swap them, transpose it."
        )


def _declare(source: str, matrix: Any) -> Batch:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(f"{source} must be 2-D and hold real numbers, not {matrix.ndim}-D {matrix.dtype}.")
    return declaration(source, matrix.shape)


def declaration(source: str, shape: tuple[int, int], first: int = 0) -> Batch:
    if max(shape) > MOST_IDS:
        raise InputError(f"{source} has over {MOST_IDS:,} rows or columns, which is the limit.")
    subject = "{}, which is {:,} × {:,},".format(source, *shape)
    require(_BYTES_PER_ID * sum(shape), current_runtime().memory, subject)
    rows, cols = (pa.array(np.arange(first, first + length, dtype=np.int64)) for length in shape)
    return Batch.declaring(source, rows, cols)


def _cells(source: str, row: Array, col: Array, value: Array, reading: Reading) -> Batch:
    faults = Faults(lambda k: f"{source}, cell ({row[k]}, {col[k]})")
    ids = pa.array(row.astype(np.int64)), pa.array(col.astype(np.int64))
    if reading.value is False:
        return Batch(source, faults.place, *ids, kind="events")
    value = value.astype(np.float64)
    observed = ~np.isin(value, reading.na_numbers) & ~(np.isnan(value) & np.isnan(reading.na_numbers).any())
    check_values(np.where(observed, value, 0), faults, value)
    faults.stop_at_first()
    return Batch(source, faults.place, *ids, value, kind="values").where(observed)
