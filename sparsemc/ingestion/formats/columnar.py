"""Files of typed columns: Parquet and Arrow IPC. Only the columns in use are decoded."""

import dataclasses
import functools
import io
import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparsemc.execution.memory import require
from sparsemc.execution.runtime import current_runtime
from sparsemc.ingestion.formats.frames import arrow_table
from sparsemc.ingestion.slices import FileSlice
from sparsemc.ingestion.tables import (
    SAMPLE_LINES,
    Columns,
    Parts,
    Table,
    index_first,
    piece_lines,
    typed_table,
)

_SAMPLE_BYTES = 8 << 20
_COMPRESSED_FRAMES = (b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd")
# The compressed batch, and what it unpacks to.
_USUAL_EXPANSION = 4


def parquet_table(source: str, file: BinaryIO, file_slice: FileSlice, is_wide: bool) -> Table | None:
    parquet = opened_parquet(file)
    schema, lines = parquet.schema_arrow, parquet.metadata.num_rows
    if not lines:
        return None
    # A table's file may lack a column that was added since, or have it under an earlier name.
    names, stored, member = schema.names, schema.names, file_slice.member
    if member:
        in_partition = {name for name, _ in file_slice.partition}
        found = dict(
            zip((column.name for column in member.columns), member.stored_names(schema), strict=True)
        )
        names = [name for name in found if found[name] or name not in in_partition]
        stored = [found[name] for name in names]

    def read(names: Sequence[str | None], step: int, groups: list[int] | None) -> Iterator[Columns]:
        wanted = [name for name in names if name is not None]
        for part in parquet.iter_batches(step, groups, wanted or schema.names[:1], use_threads=False):
            yield [pa.nulls(len(part)) if name is None else part.column(name) for name in names]

    def first(k: int) -> pa.Array:
        cells, size = [], 0
        for (column,) in read([stored[k]], 500, None):
            cells.append(column)
            size += column.nbytes
            if 500 * len(cells) >= SAMPLE_LINES or size > _SAMPLE_BYTES:
                break
        return pa.concat_arrays(cells)

    def pieces(positions: Sequence[int]) -> Iterator[Columns]:
        names = [stored[k] for k in positions]
        step = piece_lines((schema.field(name).type for name in names if name is not None), positions)
        # A reader for each row group: one for all would keep what it has read.
        for group in range(parquet.num_row_groups):
            yield from read(names, step, [group])

    table = typed_table(source, names, lines, first, pieces)
    if member:
        return _without_rows(table, np.frombuffer(member.deleted, np.int64)) if member.deleted else table
    return index_first(table, schema, is_wide)


def opened_parquet(file: BinaryIO) -> pq.ParquetFile:
    open_with = functools.partial(
        pq.ParquetFile,
        file,
        buffer_size=1 << 20,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # nanoseconds end in 2262
    )
    try:
        return open_with()
    except pa.ArrowNotImplementedError:
        # Polars notes its 128-bit integers in a schema that Arrow cannot parse. Parquet's own will do.
        file.seek(-8, io.SEEK_END)
        file.seek(-8 - int.from_bytes(file.read(4), "little"), io.SEEK_END)
        footer = file.read().replace(b"ARROW:schema", b"ARROW:unused")
        return open_with(metadata=pq.read_metadata(io.BytesIO(b"PAR1" + footer)))


def _without_rows(table: Table, deleted: np.ndarray) -> Table:
    def parts(positions: Sequence[int]) -> Parts:
        start = 0
        for columns, faults in table.parts(positions):
            stop = start + len(columns[0])
            inside = deleted[slice(*np.searchsorted(deleted, [start, stop]))]
            kept = np.delete(np.arange(stop - start), inside - start)
            yield [column.take(kept) for column in columns], faults.of_lines(kept)
            start = stop

    return dataclasses.replace(table, parts=parts)


def ipc_table(source: str, file: BinaryIO, is_stream: bool, is_wide: bool) -> Table | None:
    """A batch can be of any size. On a disk it is mapped, and its pages are let go once they are read."""
    content: Any = file
    let_go: Callable[[], None] = lambda: None  # noqa: E731
    if isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable():
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        content, let_go = pa.BufferReader(pa.py_buffer(mapped)), lambda: mapped.madvise(mmap.MADV_DONTNEED)
        for message in pa.ipc.MessageReader.open_stream(pa.py_buffer(mapped)[0 if is_stream else 8 :]):
            # A compressed body begins with a length, and then a frame.
            if message.body and message.body[8:12].to_pybytes() in _COMPRESSED_FRAMES:
                _require_batch(source, _USUAL_EXPANSION * message.body.size)
            let_go()
    reader = pa.ipc.open_stream(content) if is_stream else pa.ipc.open_file(content)

    def batches() -> Iterator[pa.RecordBatch]:
        before = pa.total_allocated_bytes()
        for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
            decoded = batch.nbytes if content is file else pa.total_allocated_bytes() - before
            _require_batch(source, min(batch.nbytes, decoded))
            yield batch

    table = arrow_table(source, batches(), let_go)
    return table and index_first(table, reader.schema, is_wide)


def _require_batch(source: str, size: int) -> None:
    require(size, current_runtime().memory, f"A batch of {source}", ", or save it as Parquet")
