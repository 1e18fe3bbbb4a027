"""Delimited text with an entry on each line, as a table."""

import codecs
import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Faults, flags
from sparsemc.ingestion.fields import (
    ESCAPE_ADVICE,
    LONGEST_RECORD,
    Dialect,
    Readable,
    Records,
    Splitter,
    line_numbers,
    split_stream,
)
from sparsemc.ingestion.infer.layout import Layout, find_layout
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import SAMPLE_LINES, Parts, Sample, Table, spelled
from sparsemc.kernels.fields import FIELDS, FILLED, HASH, LINE, MARK, REMARK

log = logging.getLogger(__name__)

_HEAD_BYTES = 256 << 10


def entries_table(
    source: str, stream: Readable, reading: Reading, later: tuple[Readable, int] | None = None
) -> Table | None:
    """Read a stream of UTF-8. Given `later` lines and the first one's number, read those in the stream's layout."""
    head, whole = read_head(stream)
    if b"\0" in head:
        next(split_stream(source, head, stream, Dialect(",")))
    layout = find_layout(source, head, whole, reading)
    if layout is None:
        if next(split_stream(source, head, stream, Dialect(",")), None) is not None and not whole:
            raise InputError(f"{source}: no data in its first {len(head):,} bytes. Is a quote left open?")
        return None

    def parts(positions: Sequence[int]) -> Parts:
        comments = 0
        for records in records_to_read(source, head, stream, layout.dialect, later):
            if records.table[0, LINE] <= layout.data_after:
                records = records.select(records.table[:, LINE] > layout.data_after)
            data = without_comments(records, layout.width)
            comments += len(records) - len(data)
            columns = [data.column(k) for k in positions]
            if layout.names and (again := _repeats_header(columns, positions, layout.names)).any():
                data = data.select(~again)
                columns = [cells.filter(~again) for cells in columns]
            yield columns, check_widths(source, data, layout, max(positions) + 1)
        if comments:
            log.info("%s: skipped %s comment lines.", source, f"{comments:,}")

    first = Splitter(layout.dialect).split(head, whole)[0]
    first = without_comments(first.select(first.table[:, LINE] > layout.data_after), layout.width)
    if whole and not len(first) and not later:
        for _ in split_stream(source, head, stream, layout.dialect):  # a quote may be left open
            pass
        return None
    return Table(
        source=source,
        names=layout.names or [""] * layout.width,
        sample=first_cells(first, whole),
        parts=parts,
        has_header=bool(layout.names),
    )


def records_to_read(
    source: str, head: bytes, stream: Readable, dialect: Dialect, later: tuple[Readable, int] | None
) -> Iterator[Records]:
    if later:
        return split_stream(source, b"", later[0], dialect, later[1])
    return split_stream(source, head, stream, dialect)


def first_cells(records: Records, whole: bool) -> Sample:
    first = records.select(slice(SAMPLE_LINES))
    return Sample(lambda k: spelled(first.column(k)), whole and len(first) == len(records))


def read_head(stream: Readable) -> tuple[bytes, bool]:
    """Return enough text to see the layout in, and whether that is all of it."""
    head = b""
    while more := stream.read(_HEAD_BYTES):
        head += more
        if len(head) >= _HEAD_BYTES and (
            max(head.count(b"\n"), head.count(b"\r")) > 50 or len(head) > LONGEST_RECORD
        ):
            break
    return head.removeprefix(codecs.BOM_UTF8), not more


def without_comments(records: Records, width: int) -> Records:
    """Drop lines that start with "# ", and those that start with "#" and do not fit: an id may be a hashtag."""
    marks = records.table[:, MARK]
    if not marks.any():
        return records
    fields, filled = records.table[:, [FIELDS, FILLED]].T
    misfit = (fields < width) | (filled > width) | (filled < 2)
    return records.select(~((marks == REMARK) | ((marks == HASH) & misfit)))


def _repeats_header(columns: Sequence[pa.Array], positions: Sequence[int], names: list[str]) -> np.ndarray:
    """Find the headers inside files that were joined end to end. Each may bring its byte-order mark."""
    last = int(np.argmax(positions))
    again = flags(pc.equal(columns[last], names[positions[last]]))
    if again.any():
        for cells, position in zip(columns, positions, strict=True):
            name = names[position]
            spellings = pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'], pa.large_string())
            again = again & flags(pc.is_in(cells, spellings))
    return again


def check_widths(source: str, records: Records, layout: Layout, needed: int) -> Faults:
    lines, fields = line_numbers(records), records.table[:, FIELDS].copy()
    faults = Faults(lambda k: f"{source}, line {lines[k]}", records.as_written)
    # A header may end in a separator, and so have a last column without a name.
    too_wide = (fields > layout.width) & (records.table[:, FILLED] > layout.named_width)
    if layout.dialect.escape is None and (records.text == ord("\\")).any():
        faults.note(_escaped_quotes(records, too_wide), lambda k: ESCAPE_ADVICE, of_file=True)
    faults.note(
        fields < needed,
        lambda k: f"{fields[k]} of {layout.width} fields. Complete or remove the line, or check --sep.",
    )
    faults.note(
        too_wide,
        lambda k: (
            f"{fields[k]} fields where {layout.width} are expected. Put quotes around any field that "
            f"holds {layout.dialect.separator!r}, or check --sep."
        ),
    )
    return faults


def _escaped_quotes(records: Records, too_wide: np.ndarray) -> np.ndarray:
    """Mark the lines that a backslash before a quote may have cut wrongly: too wide, or run into the next."""
    lines = records.table[:, LINE]
    marked = too_wide | np.append(np.diff(lines) > 1, True)
    for k in np.flatnonzero(marked).tolist():
        written = records.as_written(k)
        marked[k] = '\\"' in written and (too_wide[k] or '\\""' in written.partition("\n")[0] != written)
    return np.asarray(marked)
