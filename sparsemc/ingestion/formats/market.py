"""Reading Matrix Market files. Ids are the file's own numbers, from 1, and the shape is kept."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.bad_lines import BadLines
from sparsemc.ingestion.batch import Batch, Faults, flags
from sparsemc.ingestion.cleaning import check_values
from sparsemc.ingestion.fields import SPACES, Dialect, Readable, Records, line_numbers, split_stream
from sparsemc.ingestion.formats.text import read_head
from sparsemc.ingestion.matrices import check_no_columns_named, declaration
from sparsemc.ingestion.numbers import plain_numbers
from sparsemc.ingestion.reading import Reading
from sparsemc.kernels.fields import FILLED, LINE, MARK, PLAIN
from sparsemc.store.snapshots import Kind

_FIELDS = ("real", "double", "integer", "unsigned-integer", "pattern")
# What an entry is multiplied by across the diagonal.
_MIRRORS = {"general": 0, "symmetric": 1, "skew-symmetric": -1, "hermitian": 1}


@dataclasses.dataclass(frozen=True)
class _Header:
    is_array: bool
    has_values: bool
    mirror: int
    shape: tuple[int, int] = (0, 0)
    entries: int = 0

    def array_cells(self, numbers: Array) -> tuple[Array, Array]:
        """An array is listed column by column: all of it, or only what is below the diagonal or on it."""
        (rows, cols), skipped = self.shape, int(self.mirror < 0)
        firsts = np.arange(cols) + skipped if self.mirror else np.zeros(cols, int)
        starts = np.cumsum(rows - firsts) - (rows - firsts)
        col = np.searchsorted(starts, numbers, "right") - 1
        return numbers - starts[col] + firsts[col] + 1, col + 1


def read_market(source: str, stream: Readable, reading: Reading) -> Iterator[Batch]:
    check_no_columns_named(source, reading)
    head, bad, done = read_head(stream)[0], BadLines(source, reading), 0
    header = _banner(source, head)
    for records in split_stream(source, head, stream, Dialect(SPACES)):
        records = records.select(records.table[:, MARK] == PLAIN)
        if len(records) and not header.shape[0]:
            header, records = _sized(source, header, records), records.select(slice(1, None))
            yield declaration(source, header.shape, first=1)
        if done + len(records) > header.entries:
            line = records.table[header.entries - done, LINE]
            raise InputError(
                f"{source}, line {line}: there are more entries than the {header.entries:,} that it declares."
            )
        if len(records):
            yield from _entries(source, header, records, done, bad, reading)
            done += len(records)
    if not header.shape[0] or done < header.entries:
        raise InputError(
            f"{source} is cut short: it has {done:,} of the {header.entries:,} entries that it declares."
        )
    bad.save()


def _banner(source: str, head: bytes) -> _Header:
    words = head[:200].splitlines()[0].decode(errors="replace").lower().split()[1:]
    if "complex" in words:
        raise InputError(f"{source} holds complex values. sparsemc completes real matrices only.")
    allowed = ("matrix",), ("coordinate", "array"), _FIELDS, _MIRRORS
    if (
        len(words) != 4
        or any(w not in own for w, own in zip(words, allowed, strict=True))
        or words[1:3] == ["array", "pattern"]
    ):
        raise InputError(
            f"{source}, line 1: it should be like %%MatrixMarket matrix coordinate real general."
        )
    return _Header(words[1] == "array", words[2] != "pattern", _MIRRORS[words[3]])


def _sized(source: str, header: _Header, records: Records) -> _Header:
    cells = records.select(slice(1)).cells(4)[0][: records.table[0, FILLED]]
    sizes = [int(cell) for cell in cells if cell.isascii() and cell.isdecimal() and len(cell) < 19]
    if (
        not len(cells) == len(sizes) == 3 - header.is_array
        or not all(sizes[:2])
        or (header.mirror and sizes[0] != sizes[1])
    ):
        raise InputError(
            f"{source}, line {records.table[0, LINE]}: this should give the matrix's shape, and any count of entries."
        )
    whole = sizes[0] * (sizes[0] + header.mirror) // 2 if header.mirror else sizes[0] * sizes[1]
    return dataclasses.replace(
        header, shape=(sizes[0], sizes[1]), entries=whole if header.is_array else sizes[2]
    )


def _entries(
    source: str, header: _Header, records: Records, done: int, bad: BadLines, reading: Reading
) -> Iterator[Batch]:
    lines, width = line_numbers(records), 1 if header.is_array else 2 + header.has_values
    faults = Faults(lambda k: f"{source}, line {lines[k]}", records.as_written)
    columns = [records.column(k) for k in range(width)]
    faults.note(
        records.table[:, FILLED] != width, lambda k: f"it should have {width} fields. Fix or remove it."
    )
    row, col = (
        header.array_cells(done + np.arange(len(records)))
        if header.is_array
        else map(plain_numbers, columns[:2])
    )
    for side, length in zip((row, col), header.shape, strict=True):
        inside = (side >= 1) & (side <= length) & (side == np.floor(side))
        faults.note(
            ~inside,
            lambda k: "the cell is outside the shape {:,} × {:,}. Fix or remove it.".format(*header.shape),
        )
    value = plain_numbers(columns[-1]) if header.has_values and reading.value is not False else None
    observed = np.ones(len(records), bool)
    if value is not None:
        observed = ~flags(pc.is_in(columns[-1], pa.array(reading.na_values, pa.large_string())))
        observed &= ~np.isin(value, reading.na_numbers)
        check_values(np.where(observed, value, 0), faults, columns[-1])
    sound = bad.sound(faults, columns)
    ids = [pa.array(np.where(sound, side, 1).astype(np.int64)) for side in (row, col)]
    kind: Kind = "events" if value is None else "values"
    batch = Batch(source, faults.place, ids[0], ids[1], value, kind=kind, adds_up=True)
    yield dataclasses.replace(batch.where(sound & observed), skipped=int(np.count_nonzero(~sound)))
    if header.mirror:
        across = dataclasses.replace(
            batch, row=batch.col, col=batch.row, value=None if value is None else header.mirror * value
        )
        yield across.where(sound & observed & (row != col))
