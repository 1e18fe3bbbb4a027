"""Small files that are plainly alike, as one table. Looking each over by itself would take longer than reading it."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.formats.columnar import opened_parquet
from sparsemc.ingestion.formats.files import opened
from sparsemc.ingestion.formats.frames import arrow_table
from sparsemc.ingestion.formats.registry import DELIMITED, PARQUET
from sparsemc.ingestion.formats.text import entries_table
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import FileSlice
from sparsemc.ingestion.spelling import has_both_spellings
from sparsemc.ingestion.tables import Table, index_first

SMALL_BYTES, _JOINED_BYTES, _SMALL_LINES = 1 << 20, 8 << 20, 100_000
# In seconds. A date such as 20240501, if it is read as an epoch time, lands decades from the others.
_LONGEST_SPAN = 1e9
_FIRST_LINE = re.compile(rb"[^\r\n]*")
_NUMBER_OR_KEY = re.compile(rb"[0-9a-f-]{8,}|-?[0-9][0-9.]*")


@dataclass(frozen=True)
class _Small:
    """`content` is text or an Arrow table. Files with the same `form` may be joined."""

    content: Any
    form: tuple[Any, ...]
    size: int


def _read_small(file: FileSlice, reading: Reading) -> _Small | None:
    try:
        with opened(file.path, reading.encoding) as stream:
            if stream.format is PARQUET:
                return _of_parquet(stream.content.read(), file)
            text = stream.content.read(SMALL_BYTES + 1) if stream.format is DELIMITED else b""
    except InputError:
        return None
    # An open quote would run on into the next file.
    if not 0 < len(text) <= SMALL_BYTES or text.count(b'"') % 2:
        return None
    form = file.partition, _NUMBER_OR_KEY.sub(b"0", _first_line(text))
    return _Small(text if text.endswith(b"\n") else text + b"\n", form, len(text))


def _of_parquet(content: bytes, file: FileSlice) -> _Small | None:
    parquet = opened_parquet(io.BytesIO(content))
    if parquet.metadata.num_rows > _SMALL_LINES:
        return None
    table = parquet.read(use_threads=False)
    return _Small(table, (file.partition, table.schema), table.nbytes)


def _first_line(text: bytes) -> bytes:
    return _FIRST_LINE.match(text)[0]  # type: ignore[index]


def alike(files: Iterable[FileSlice], reading: Reading) -> list[Any]:
    """Return the contents of as many of the first files as may be joined."""
    run: list[_Small] = []
    size = 0
    for file in files:
        small = _read_small(file, reading)
        if small is None or (run and small.form != run[0].form):
            break
        run.append(small)
        if (size := size + small.size) >= _JOINED_BYTES:
            break
    return [small.content for small in run]


def joined_table(first: FileSlice, contents: list[Any], reading: Reading) -> Table | None:
    """Return None if they are not alike after all."""
    name = f"{first.name} with the next {len(contents) - 1:,} files"
    if isinstance(contents[0], pa.Table):
        table = arrow_table(name, iter(pa.concat_tables(contents).combine_chunks().to_batches()))
        table = table and index_first(table, contents[0].schema, is_wide=False)
    else:
        text = _joined_text(contents, entries_table(name, io.BytesIO(contents[0]), reading))
        table = entries_table(name, io.BytesIO(text), reading)
    return table.with_constants(first.partition) if table and first.partition else table


def read_as_if_apart(batches: Sequence[Batch]) -> bool:
    """One file's lines must not settle how another's numbers, times or ids are read."""
    times = np.concatenate([np.empty(0), *(batch.time for batch in batches if batch.time is not None)])
    times = times[~np.isnan(times)]
    has_far_times = len(times) > 0 and np.ptp(times) > _LONGEST_SPAN
    return not (has_far_times or any(batch.is_inferred for batch in batches) or has_both_spellings(batches))


def _joined_text(texts: list[bytes], of_first: Table | None) -> bytes:
    """Return nothing unless any header is the first line of each, with no title above it."""
    if of_first is None:
        return b""
    if not of_first.has_header:
        return b"".join(texts)
    header, *others = set(map(_first_line, texts))
    if others or not all(name.encode() in header for name in of_first.names):
        return b""
    return b"".join([texts[0], *(text[len(header) :] for text in texts[1:])])
