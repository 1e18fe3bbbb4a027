"""Splitting a stream of delimited text into records, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.kernels.fields import FIELDS, FIRST_FIELD, LINE, PADDING, gather_field, split_fields
from sparsemc.matrix.strings import text_array

CHUNK_BYTES = 2 << 20
LONGEST_RECORD = 8 << 20
SPACES = " "


ESCAPE_ADVICE = (
    "a backslash stands before a quote. Pass `--escape` if it escapes the quote, as Spark writes it, and "
    "--no-escape if it is just text."
)


@dataclass(frozen=True)
class Dialect:
    """With `escape`, a backslash inside quotes protects a quote or a backslash. None is for not known."""

    separator: str
    escape: bool | None = False


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Records:
    """Lines of text and where their fields are. `table` has a row for each: see `kernels/fields.py`."""

    text: Array
    spans: Array
    table: Array
    escape: bool

    def __len__(self) -> int:
        return len(self.table)

    def select(self, which: Array | slice) -> "Records":
        return self.with_table(self.table[which])

    def with_table(self, table: Array) -> "Records":
        return Records(self.text, self.spans, table, self.escape)

    def column(self, position: int) -> pa.Array:
        """Return one field of each record. It is not yet known to be valid UTF-8."""
        return text_array(*gather_field(self.text, self.spans, self.table, position, self.escape))

    def as_written(self, k: int) -> str:
        first, count = self.table[k, FIRST_FIELD], self.table[k, FIELDS]
        (start, opened), (_, stop) = self.spans[first], self.spans[first + count - 1]
        # A quoted field has its stop negated.
        return bytes(self.text[start - (opened < 0) : abs(stop) + (stop < 0)]).decode(errors="replace")

    def cells(self, most_columns: int) -> list[list[str]]:
        """Return the records as Python strings, which suits a sample only."""
        counts = np.minimum(self.table[:, FIELDS], most_columns)
        columns = [self.column(k).cast(pa.large_binary()).to_pylist() for k in range(counts.max(initial=0))]
        return [
            [columns[k][at].decode(errors="replace") for k in range(count)] for at, count in enumerate(counts)
        ]


class Splitter:
    """Splits with buffers that it reuses, so its records last only until the next call."""

    def __init__(self, dialect: Dialect, line: int = 1, keep_blank: bool = False) -> None:
        separator, self._escape = dialect.separator, bool(dialect.escape)
        self._separator = np.frombuffer(b"" if separator == SPACES else separator.encode(), np.uint8)
        self._room, self._keep_blank = -1, keep_blank
        self.line = line

    def split(self, chunk: bytes, final: bool) -> tuple[Records, int]:
        """Return the whole records in `chunk`, and how many bytes they take."""
        size = len(chunk)
        if size > self._room:
            self._room = size + size // 4
            self._text = np.empty(self._room + PADDING, np.uint8)
            self._table = np.empty((self._room // 2 + 1, 5), np.int64)
            self._spans = np.empty((self._room + 2, 2), np.int32)
        self._text[:size] = np.frombuffer(chunk, np.uint8)
        self._text[size : size + PADDING] = ord("\n")
        dialect = self._separator, self._escape, self._keep_blank
        found, used, self.line = split_fields(
            self._text, size, final, *dialect, self.line, self._table, self._spans
        )
        return Records(self._text[: size + PADDING], self._spans, self._table[:found], self._escape), used


def split_stream(
    source: str, head: bytes, stream: Readable, dialect: Dialect, line: int = 1, *, keep_blank: bool = False
) -> Iterator[Records]:
    """Yield the records of `head`, which has been read already, and of the rest of the stream."""
    splitter, pending = Splitter(dialect, line, keep_blank), head
    while True:
        more = stream.read(CHUNK_BYTES)
        pending += more
        if b"\0" in pending:
            line = splitter.line + pending.count(b"\n", 0, pending.index(b"\0"))
            raise InputError(
                f"{source}, line {line}: a zero byte, so this is not text, or is damaged. If it is UTF-16, "
                "pass `--encoding utf-16-le`."
            )
        records, used = splitter.split(pending, final=not more)
        if len(records):
            yield records
        pending = pending[used:]
        if len(pending) > LONGEST_RECORD:
            raise InputError(
                f"{source}, line {splitter.line}: the line is over {LONGEST_RECORD >> 20} MiB, which is the "
                "limit. Is a quote left open?"
            )
        if not more:
            if b'\\"' in pending and dialect.escape is None:
                raise InputError(f"{source}, line {splitter.line}: {ESCAPE_ADVICE}")
            if pending:
                raise InputError(f"{source}, line {splitter.line}: a quote is opened and never closed.")
            return


def line_numbers(records: Records) -> Array:
    return records.table[:, LINE].copy()
