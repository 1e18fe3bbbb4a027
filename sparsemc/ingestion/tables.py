"""A table, whatever it is stored as: names, first cells, and columns that come a part at a time."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparsemc.ingestion.batch import Faults
from sparsemc.matrix.ids import plain_column

SAMPLE_LINES = 5000
BATCH_LINES = 1 << 18
# Text of unknown length is taken this many lines at a time, which even the longest ids keep small.
TEXT_LINES = 1 << 13
_BATCH_CELLS = 1 << 21
_BATCH_BYTES = 8 << 20

Columns = Sequence[pa.Array]
Parts = Iterator[tuple[Columns, Faults]]


class Sample:
    """Each column's first cells, as text. They are read when asked for, so an unused column can do no harm."""

    def __init__(self, read: Callable[[int], Sequence[str]], is_whole: bool) -> None:
        self._read = functools.cache(read)
        self.is_whole = is_whole

    def __getitem__(self, position: int) -> Sequence[str]:
        return self._read(position)


@dataclass(frozen=True, kw_only=True)
class Table:
    """`parts` yields the columns at some positions, once. The last `outside` columns are not in the file.

    `index` names those that were a frame's index.
    """

    source: str
    names: Sequence[str]
    sample: Sample
    parts: Callable[[Sequence[int]], Parts]
    has_header: bool = True
    outside: int = 0
    index: Sequence[str] = ()

    @property
    def own_columns(self) -> int:
        return len(self.names) - self.outside

    def reordered(self, order: Sequence[int]) -> "Table":
        return dataclasses.replace(
            self,
            names=[self.names[k] for k in order],
            sample=Sample(lambda k: self.sample[order[k]], self.sample.is_whole),
            parts=lambda positions: self.parts([order[k] for k in positions]),
        )

    def with_constants(self, constants: Sequence[tuple[str, Any]]) -> "Table":
        """Add columns that have one value in all lines, unless the table has them already."""
        own, width = {name.casefold() for name in self.names}, len(self.names)
        added = [(name, value) for name, value in constants if name.casefold() not in own]

        def sample(k: int) -> Sequence[str]:
            if k < width:
                return self.sample[k]
            return spelled(pa.repeat(added[k - width][1], len(self.sample[0])))

        def parts(positions: Sequence[int]) -> Parts:
            inner = [k for k in positions if k < width] or [0]
            for columns, faults in self.parts(inner):
                found = dict(zip(inner, columns, strict=True))
                lines = len(columns[0])
                yield (
                    [found[k] if k < width else pa.repeat(added[k - width][1], lines) for k in positions],
                    faults,
                )

        return dataclasses.replace(
            self,
            names=[*self.names, *(name for name, _ in added)],
            sample=Sample(sample, self.sample.is_whole),
            parts=parts,
            outside=self.outside + len(added),
        )


def typed_table(
    source: str,
    names: Sequence[str],
    lines: int,
    first: Callable[[int], pa.Array],
    pieces: Callable[[Sequence[int]], Iterable[Columns]],
) -> Table:
    """Make a table of at least so many `lines`, from a column's `first` cells and from `pieces` of any size."""

    def parts(positions: Sequence[int]) -> Parts:
        start = 1
        for part in _joined(pieces(positions), lines_at_once(positions)):
            yield part, Faults(lambda k, start=start: f"{source}, row {start + k}")  # type: ignore[misc]
            start += len(part[0])

    def sample(k: int) -> list[str]:
        try:
            return spelled(first(k)[:SAMPLE_LINES])
        except pa.ArrowException:  # lists, or a type that Arrow lacks: no id, value or time
            return [""] * min(lines, SAMPLE_LINES)

    return Table(source=source, names=names, sample=Sample(sample, lines < SAMPLE_LINES), parts=parts)


def lines_at_once(positions: Sequence[int]) -> int:
    return max(min(BATCH_LINES, _BATCH_CELLS // len(positions)), 1)


def piece_lines(types: Iterable[pa.DataType], positions: Sequence[int]) -> int:
    """Return how many lines of these types can be decoded without knowing their size."""
    most = lines_at_once(positions)
    return most if all(map(pa.types.is_primitive, types)) else min(most, TEXT_LINES)


def _joined(pieces: Iterable[Columns], most_lines: int) -> Iterator[Columns]:
    """Join small pieces, up to a number of lines or of bytes."""
    held: list[Columns] = []
    lines = size = 0
    for piece in itertools.chain(pieces, [None]):
        columns = [plain_column(column) for column in piece or ()]
        # A frame's column of Python objects may change its type.
        is_unlike = bool(held) and [column.type for column in columns] != [column.type for column in held[0]]
        if held and (is_unlike or lines + len(columns[0]) > most_lines or size >= _BATCH_BYTES):
            yield [pa.concat_arrays(part) if len(part) > 1 else part[0] for part in zip(*held, strict=True)]
            held, lines, size = [], 0, 0
        if columns and len(columns[0]):
            held.append(columns)
            lines += len(columns[0])
            size += sum(column.nbytes for column in columns)


def spelled(cells: pa.Array) -> list[str]:
    text = plain_column(cells).cast(pa.large_string()).cast(pa.large_binary())
    return [cell[:100].decode(errors="replace") for cell in text.fill_null(b"").to_pylist()]


def index_first(table: Table, schema: pa.Schema, is_wide: bool) -> Table:
    """pandas saves its index after the columns. Put it back in front, unless the table will be written again."""
    saved = (schema.pandas_metadata or {}).get("index_columns", ())
    index = [list(table.names).index(name) for name in saved if name in table.names]
    if is_wide:
        return dataclasses.replace(table, index=[table.names[k] for k in index])
    return table.reordered([*index, *(k for k in range(len(table.names)) if k not in index)])
