"""A wide table in text."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from sparsemc.errors import InputError
from sparsemc.ingestion.fields import Readable, split_stream
from sparsemc.ingestion.formats.text import check_widths, read_head, without_comments
from sparsemc.ingestion.infer.cells import is_number
from sparsemc.ingestion.infer.header import is_wide_header
from sparsemc.ingestion.infer.layout import Layout, find_dialect
from sparsemc.ingestion.infer.lines import Line, sample_lines
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import Parts, Sample, Table
from sparsemc.kernels.fields import LINE, REMARK

MOST_COLUMNS = 100_000


@dataclass(frozen=True, kw_only=True)
class TextTable(Table):
    separator: str


def text_table(source: str, stream: Readable, reading: Reading, is_sheet: bool) -> TextTable | None:
    head, whole = read_head(stream)
    dialect = find_dialect(head, whole, reading)
    if not (lines := _without_preamble(sample_lines(head, whole, dialect, MOST_COLUMNS + 1))):
        return None
    first, *rest = lines
    has_header = is_wide_header(source, first, rest, reading) if reading.header is None else reading.header
    width = first.fields if has_header else max(first.fields, *(line.filled for line in lines[:30]))
    if width > MOST_COLUMNS:
        raise InputError(
            f"{source} has over {MOST_COLUMNS:,} columns, which is the limit. Give it a line for each entry."
        )
    names, body = (first.cells[:width], rest) if has_header else ([str(k + 1) for k in range(width)], lines)
    if any("\ufffd" in name for name in names):
        raise InputError(
            f"{source}, line {first.number}: the header is not UTF-8. Name the file's --encoding, such as cp1252."
        )
    # R leaves the column of labels without a name.
    if (
        has_header
        and all(line.fields == first.fields + 1 for line in body)
        and any(line.filled > width for line in body)
    ):
        names, width = ["", *names], width + 1
    layout = Layout(dialect, None, width, first.number - (not has_header))
    # A header may end in separators, which most lines need not repeat.
    needed = width - (first.fields - first.filled) * has_header

    def parts(positions: Sequence[int]) -> Parts:
        for records in split_stream(source, head, stream, dialect, keep_blank=True):
            records = without_comments(records.select(records.table[:, LINE] > layout.data_after), width)
            yield (
                [records.column(k) for k in positions],
                check_widths(source, records, layout, 1 if is_sheet else needed),
            )

    sample = Sample(lambda k: [line.cells[k] if k < len(line.cells) else "" for line in body], False)
    return TextTable(
        source=source,
        names=names,
        sample=sample,
        parts=parts,
        has_header=has_header,
        separator=dialect.separator,
    )


def _without_preamble(lines: list[Line]) -> list[Line]:
    """Drop comments, and titles, which have one cell. A comment that fits the numbers below it is their header."""
    body = [line for line in lines if line.mark != REMARK]
    width = max((line.filled for line in body[:30]), default=0)
    while len(body) > 1 and body[0].filled == 1 < width and not is_number(body[0].cells[0]):
        del body[0]
    above = next((line for line in lines if body and line.number == body[0].number - 1), None)
    if (
        above
        and above.mark == REMARK
        and above.filled == body[0].fields > 1
        and any(map(is_number, body[0].cells))
    ):
        return [
            dataclasses.replace(above, cells=[above.cells[0].removeprefix("# "), *above.cells[1:]]),
            *body,
        ]
    return body
