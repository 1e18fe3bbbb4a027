"""Typed tables, as columns that come a part at a time: Parquet, Arrow and data frames."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from sparsemc.ingestion.batch import Batch, Faults
from sparsemc.ingestion.cleaning import Cleaner
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.reading import Reading
from sparsemc.matrix.ids import as_id_array

BATCH_LINES = 1 << 18
SAMPLE_LINES = 300
_BATCH_CELLS = 1 << 21

Parts = Iterator[tuple[Sequence[pa.Array], Faults]]


@dataclass(frozen=True)
class Table:
    """`sample` is each column's first cells, as text. `parts` yields the columns at some positions, once."""

    source: str
    names: Sequence[str]
    sample: Sequence[Sequence[str]]
    parts: Callable[[Sequence[int]], Parts]


def read_table(table: Table, reading: Reading, choices: ColumnChoices) -> Iterator[Batch]:
    roles = choices.choose(table.source, table.names, table.sample)
    cleaner = Cleaner(table.source, roles, reading)
    for part, faults in table.parts(list(roles.positions.values())):
        yield cleaner.clean(dict(zip(roles.positions, part, strict=True)), faults)
    cleaner.finish()


def parquet_table(source: str, file: BinaryIO) -> Table | None:
    parquet = pq.ParquetFile(file, buffer_size=1 << 20, page_checksum_verification=True)
    if (first := next(parquet.iter_batches(SAMPLE_LINES, use_threads=False), None)) is None:
        return None
    names = first.schema.names

    def parts(positions: Sequence[int]) -> Iterator[Sequence[pa.Array]]:
        wanted = [names[k] for k in positions]
        # A reader for each row group: one for all would keep what it has read.
        for group in range(parquet.num_row_groups):
            for part in parquet.iter_batches(_lines_at_once(positions), [group], wanted, use_threads=False):
                yield [part.column(name) for name in wanted]

    return _typed(source, names, first.columns, parts)


def arrow_table(source: str, batches: Iterator[pa.RecordBatch]) -> Table | None:
    if (first := next((part for part in batches if len(part)), None)) is None:
        return None

    def parts(positions: Sequence[int]) -> Iterator[Sequence[pa.Array]]:
        step = _lines_at_once(positions)
        for whole in itertools.chain([first], batches):
            for start in range(0, len(whole), step):
                yield [whole.column(k).slice(start, step) for k in positions]

    return _typed(source, first.schema.names, first.columns, parts)


def ipc_batches(file: BinaryIO, is_stream: bool) -> Iterator[pa.RecordBatch]:
    reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
    for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
        # Arrow trusts a file's offsets, and so do the kernels.
        batch.validate(full=True)
        yield batch


def pandas_table(source: str, frame: Any) -> Table | None:
    """Convert only the columns in use, a batch at a time. A named index counts as columns."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def cut(start: int, length: int, positions: Sequence[int]) -> list[pa.Array]:
        return [_from_pandas(frame.iloc[start : start + length, k]) for k in positions]

    def parts(positions: Sequence[int]) -> Iterator[Sequence[pa.Array]]:
        step = _lines_at_once(positions)
        return (cut(start, step, positions) for start in range(0, len(frame), step))

    names = [str(name) for name in frame.columns]
    return _typed(source, names, cut(0, SAMPLE_LINES, range(len(names))), parts) if len(frame) else None


def _from_pandas(series: Any) -> pa.Array:
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return as_id_array(series, "")
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _unpacked(column: pa.Array) -> pa.Array:
    """Arrow cannot select from the string views that Polars gives."""
    if pa.types.is_dictionary(column.type):
        return _unpacked(column.dictionary).take(column.indices)
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def _lines_at_once(positions: Sequence[int]) -> int:
    return max(min(BATCH_LINES, _BATCH_CELLS // len(positions)), 1)


def _typed(
    source: str,
    names: Sequence[str],
    first: Sequence[pa.Array],
    parts: Callable[[Sequence[int]], Iterator[Sequence[pa.Array]]],
) -> Table:
    def numbered(positions: Sequence[int]) -> Parts:
        start = 1
        for part in parts(positions):
            yield list(map(_unpacked, part)), Faults(lambda k, start=start: f"{source}, row {start + k}")  # type: ignore[misc]
            start += len(part[0])

    sample = [_spelled(column[:SAMPLE_LINES]) for column in first]
    return Table(source, names, sample, numbered)


def _spelled(cells: pa.Array) -> list[str]:
    # Python's own types cannot hold nanoseconds.
    if getattr(cells.type, "unit", None) == "ns":
        kind = (
            pa.timestamp
            if pa.types.is_timestamp(cells.type)
            else pa.time64
            if pa.types.is_time(cells.type)
            else pa.duration
        )
        cells = cells.cast(kind("us"), safe=False)
    return ["" if cell is None else str(cell) for cell in cells.to_pylist()]
