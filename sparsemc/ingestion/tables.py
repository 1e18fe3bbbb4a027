"""Reading typed tables: Parquet, Arrow and data frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from sparsemc.ingestion.batch import Batch, Faults
from sparsemc.ingestion.cleaning import Cleaner
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.reading import Reading
from sparsemc.matrix.ids import as_id_array

BATCH_LINES = 1 << 18
_SAMPLE_LINES = 300


def read_parquet(source: str, file: BinaryIO, reading: Reading, choices: ColumnChoices) -> Iterator[Batch]:
    parquet = pq.ParquetFile(file, buffer_size=1 << 20, page_checksum_verification=True)
    first = next(parquet.iter_batches(_SAMPLE_LINES, use_threads=False), None)
    if first is not None:
        names = first.schema.names

        def parts(positions: Sequence[int]) -> Iterator[Sequence[pa.Array]]:
            wanted = [names[k] for k in positions]
            # A reader for each row group: one for all would keep what it has read.
            for group in range(parquet.num_row_groups):
                for part in parquet.iter_batches(BATCH_LINES, [group], wanted, use_threads=False):
                    yield [part.column(name) for name in wanted]

        yield from _read_columns(source, names, first.columns, parts, reading, choices)


def read_arrow(source: str, table: Any, reading: Reading, choices: ColumnChoices) -> Iterator[Batch]:
    """Read anything that gives an Arrow stream."""
    stream = iter(pa.RecordBatchReader.from_stream(table))
    first = next((part for part in stream if len(part)), None)
    if first is not None:

        def parts(positions: Sequence[int]) -> Iterator[Sequence[pa.Array]]:
            for whole in _starting_with(first, stream):
                for start in range(0, len(whole), BATCH_LINES):
                    yield [whole.column(k).slice(start, BATCH_LINES) for k in positions]

        yield from _read_columns(source, first.schema.names, first.columns, parts, reading, choices)


def read_pandas(source: str, frame: Any, reading: Reading, choices: ColumnChoices) -> Iterator[Batch]:
    """Convert only the columns in use, a batch at a time. A named index counts as columns."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def cut(start: int, length: int, positions: Iterable[int]) -> list[pa.Array]:
        return [_from_pandas(frame.iloc[start : start + length, k]) for k in positions]

    def parts(positions: Sequence[int]) -> Iterator[Sequence[pa.Array]]:
        return (cut(start, BATCH_LINES, positions) for start in range(0, len(frame), BATCH_LINES))

    if len(frame):
        first = cut(0, _SAMPLE_LINES, range(frame.shape[1]))
        yield from _read_columns(
            source, [str(name) for name in frame.columns], first, parts, reading, choices
        )


def _from_pandas(series: Any) -> pa.Array:
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return as_id_array(series, "")
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _starting_with(first: pa.RecordBatch, rest: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield first
    yield from rest


def _read_columns(
    source: str,
    names: Sequence[str],
    first: Sequence[pa.Array],
    parts: Callable[[Sequence[int]], Iterator[Sequence[pa.Array]]],
    reading: Reading,
    choices: ColumnChoices,
) -> Iterator[Batch]:
    sample = [
        [
            "" if cell is None else str(int(cell) if isinstance(cell, bool) else cell)
            for cell in column[:_SAMPLE_LINES].to_pylist()
        ]
        for column in first
    ]
    roles = choices.choose(source, names, sample)
    cleaner, start = Cleaner(source, roles, reading), 1
    for part in parts(list(roles.positions.values())):
        faults = Faults(lambda k, start=start: f"{source}, row {start + k}")  # type: ignore[misc]
        yield cleaner.clean(dict(zip(roles.positions, part, strict=True)), faults)
        start += len(part[0])
    cleaner.finish()
