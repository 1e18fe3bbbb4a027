"""Text that names a row or a column once for many entries, as public sets often do."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.ingestion.batch import Faults, flags
from sparsemc.ingestion.fields import Readable, Records, Splitter, line_numbers, split_stream
from sparsemc.ingestion.formats.text import (
    check_widths,
    first_cells,
    read_head,
    records_to_read,
    without_comments,
)
from sparsemc.ingestion.infer.layout import Layout, find_dialect, usual_width
from sparsemc.ingestion.infer.names import known_role
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import Parts, Sample, Table, spelled
from sparsemc.kernels.fields import FIELDS, FILLED, FIRST_FIELD, LINE, MARK, REMARK


def lists_table(
    source: str, stream: Readable, reading: Reading, later: tuple[Readable, int] | None
) -> Table | None:
    """Each line has a row's id, perhaps with a colon after it, and then the ids of its columns.

    Where it has their count instead, the rows' ids are the lines' numbers, from 0.
    """
    head, whole = read_head(stream)
    dialect = find_dialect(head, whole, reading)
    first = _without_remarks(Splitter(dialect).split(head, whole)[0])
    header_line = 0
    if len(first):
        is_named = all(map(known_role, first.select(slice(1)).cells(2)[0]))
        header_line = first.table[0, LINE] * (is_named if reading.header is None else reading.header)

    counts = (first.table[:, FILLED] - 1).astype(str).tolist()
    is_counted = len(counts) > 10 and spelled(first.column(0)) == counts

    def parts(positions: Sequence[int]) -> Parts:
        for records in records_to_read(source, head, stream, dialect, later):
            records = _without_remarks(records.select(records.table[:, LINE] > header_line))
            pairs, owners = _pairs(records)
            lines = line_numbers(records)
            if is_counted:
                pairs[0] = pa.array(lines[owners] - 1).cast(pa.large_string())
            faults = Faults(lambda k, lines=lines: f"{source}, line {lines[k]}")  # type: ignore[misc]
            yield [pairs[k] for k in positions], faults.of_lines(owners)

    sample = Sample(lambda k: spelled(_pairs(first.select(slice(50)))[0][k]), False)
    return Table(source=source, names=["row", "col"], sample=sample, parts=parts)


def _without_remarks(records: Records) -> Records:
    return records.select(records.table[:, MARK] != REMARK)


def _pairs(records: Records) -> tuple[list[pa.Array], np.ndarray]:
    """Return the row ids and the column ids, and the record that each pair is from."""
    counts = records.table[:, FILLED] - 1
    owners = np.repeat(np.arange(len(records)), counts)
    fields = records.table[owners]
    fields[:, FIRST_FIELD] += 1 + np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    fields[:, FIELDS] = 1
    rows = pc.replace_substring_regex(records.column(0), ":$", "")
    return [rows.take(owners), records.with_table(fields).column(0)], owners


def blocks_table(
    source: str, stream: Readable, reading: Reading, later: tuple[Readable, int] | None
) -> Table | None:
    """A line such as `17:` gives the column id of the lines below it. They have the row id, and any more."""
    head, whole = read_head(stream)
    dialect = find_dialect(head, whole, reading)
    first = _without_remarks(Splitter(dialect).split(head, whole)[0])
    first = first.select(~_are_headings(first))
    if not len(first):
        return None
    width = usual_width(first)
    layout = Layout(dialect, None, width, 0)

    def entries() -> Iterator[tuple[Records, pa.Array]]:
        latest = pa.nulls(1, pa.large_string())
        # Lines that a file grew by need the heading above them, so it is read from its start.
        for records in split_stream(source, head, stream, dialect):
            records = without_comments(records, width)
            is_heading = _are_headings(records)
            headings = pc.utf8_slice_codeunits(records.select(is_heading).column(0), 0, -1)
            headings = pa.concat_arrays([latest, headings])
            latest = headings[-1:]
            wanted = ~is_heading & (records.table[:, LINE] >= (later[1] if later else 0))
            yield records.select(wanted), headings.take(np.cumsum(is_heading)[wanted])

    def parts(positions: Sequence[int]) -> Parts:
        for records, headings in entries():
            columns = [headings if k == width else records.column(k) for k in positions]
            yield columns, check_widths(source, records, layout, width)

    cells = first_cells(first, whole)
    # The ids in the headings are left out of the sample: a few blocks would make any value look fixed.
    sample = Sample(lambda k: cells[k] if k < width else list(map(str, range(len(cells[0])))), cells.is_whole)
    names = [""] * width + ["col"]
    return Table(source=source, names=names, sample=sample, parts=parts, has_header=False, outside=1)


def _are_headings(records: Records) -> np.ndarray:
    alone = records.table[:, FILLED] == 1
    alone[alone] = flags(pc.ends_with(records.select(alone).column(0), ":"))
    return np.asarray(alone)
