"""Reading delimited text."""

import codecs
import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch, Faults, flags
from sparsemc.ingestion.cleaning import Cleaner
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.fields import LONGEST_RECORD, Readable, Records, line_numbers, split_stream
from sparsemc.ingestion.layout import Layout, find_layout
from sparsemc.ingestion.reading import Reading
from sparsemc.kernels.fields import FIELDS, FILLED, HASH, LINE, MARK, REMARK

log = logging.getLogger(__name__)

_HEAD_BYTES = 256 << 10


def read_text(
    source: str,
    stream: Readable,
    reading: Reading,
    choices: ColumnChoices,
    later: tuple[Readable, int] | None = None,
) -> Iterator[Batch]:
    """Read a stream of UTF-8. Given `later` lines and the first one's number, read those in the stream's layout."""
    head, whole = read_head(stream)
    layout = find_layout(source, head, whole, reading)
    if layout is None:
        if next(split_stream(source, head, stream, ","), None) is not None and not whole:
            raise InputError(f"{source}: no data in its first {len(head):,} bytes. Is a quote left open?")
        return
    if b"\0" in head:
        next(split_stream(source, head, stream, layout.separator))
    roles = choices.choose(source, layout.names, layout.sample)
    cleaner, needed = Cleaner(source, roles, reading), max(roles.positions.values()) + 1
    comments = 0
    head, (stream, line) = (b"", later) if later else (head, (stream, 1))
    for records in split_stream(source, head, stream, layout.separator, line):
        if records.table[0, LINE] <= layout.data_after:
            records = records.select(records.table[:, LINE] > layout.data_after)
        data = without_comments(records, layout.width)
        comments += len(records) - len(data)
        columns = {role: data.column(position) for role, position in roles.positions.items()}
        if layout.names and (again := _repeats_header(columns, roles.positions, layout.names)).any():
            data = data.select(~again)
            columns = {role: cells.filter(~again) for role, cells in columns.items()}
        yield cleaner.clean(columns, check_widths(source, data, layout, needed))
    cleaner.finish()
    if comments:
        log.info("%s: skipped %s comment lines.", source, f"{comments:,}")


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
    misfit = (
        (records.table[:, FIELDS] < width)
        | (records.table[:, FILLED] > width)
        | (records.table[:, FILLED] < 2)
    )
    return records.select(~((marks == REMARK) | ((marks == HASH) & misfit)))


def _repeats_header(columns: dict[str, pa.Array], positions: dict[str, int], names: list[str]) -> np.ndarray:
    """Find the headers inside files that were joined end to end. Each may bring its byte-order mark."""
    last = max(positions, key=positions.__getitem__)
    again = flags(pc.equal(columns[last], names[positions[last]]))
    if again.any():
        for role, position in positions.items():
            name = names[position]
            spellings = pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'], pa.large_string())
            again = again & flags(pc.is_in(columns[role], spellings))
    return again


def check_widths(source: str, records: Records, layout: Layout, needed: int) -> Faults:
    lines, fields = line_numbers(records), records.table[:, FIELDS].copy()
    faults = Faults(lambda k: f"{source}, line {lines[k]}", records.as_written)
    faults.note(
        fields < needed,
        lambda k: f"{fields[k]} of {layout.width} fields. Complete or remove the line, or check --sep.",
    )
    faults.note(
        records.table[:, FILLED] > layout.width,
        lambda k: (
            f"{fields[k]} fields where {layout.width} are expected. Put quotes around any field that "
            f"holds {layout.separator!r}, or check --sep."
        ),
    )
    return faults
