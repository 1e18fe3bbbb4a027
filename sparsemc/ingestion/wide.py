"""Tables with blanks, which have a column for each of the matrix's."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.bad_lines import BadLines
from sparsemc.ingestion.batch import Batch, Faults, flags, shown
from sparsemc.ingestion.cleaning import check_values, checked_ids
from sparsemc.ingestion.fields import Readable, split_stream
from sparsemc.ingestion.layout import Layout, Line, find_separator, sample_lines
from sparsemc.ingestion.numbers import NumberReader, plain_numbers
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.roles import find_column, is_label_name, is_number
from sparsemc.ingestion.tables import Parts, Table
from sparsemc.ingestion.text import check_widths, read_head, without_comments
from sparsemc.kernels.fields import LINE, REMARK
from sparsemc.matrix.ids import StringTable, text_buffers

log = logging.getLogger(__name__)

MOST_COLUMNS = 100_000
_TOTALS = pa.array(["total", "totals", "grand total", "subtotal"], pa.large_string())
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")


@dataclass(frozen=True)
class TextTable(Table):
    separator: str
    has_header: bool


def text_table(source: str, stream: Readable, reading: Reading) -> TextTable | None:
    head, whole = read_head(stream)
    separator = find_separator(head, whole, reading)
    lines = [line for line in sample_lines(head, whole, separator, MOST_COLUMNS + 1) if line.mark != REMARK]
    if not lines:
        return None
    width = max(line.filled for line in lines[:30])
    # A title has one cell, and a header is filled in to the end.
    first, *rest = itertools.dropwhile(
        lambda line: line.filled == 1 < width and line is not lines[-1] and not is_number(line.cells[0]),
        lines,
    )
    has_header = _is_header(source, first, rest, reading) if reading.header is None else reading.header
    width = first.filled if has_header else max(width, first.fields)
    if width > MOST_COLUMNS:
        raise InputError(
            f"{source} has over {MOST_COLUMNS:,} columns, which is the limit. Give it a line for each entry."
        )
    names = first.cells[:width] if has_header else [str(k + 1) for k in range(width)]
    body = rest if has_header else [first, *rest]
    # R leaves the column of labels without a name.
    if (
        has_header
        and body
        and all(line.fields == width + 1 for line in body)
        and any(line.filled > width for line in body)
        and first.fields == width
    ):
        names, width = ["", *names], width + 1
    layout = Layout(separator, names, width, first.number - (not has_header), [])

    # Where rows have no labels, a line of mere separators is a row of blanks. Elsewhere it is only a gap.
    keep_blank = any(not line.cells[0] or is_number(line.cells[0]) for line in body) and not is_label_name(
        names[0]
    )

    def parts(positions: Sequence[int]) -> Parts:
        for records in split_stream(source, head, stream, separator, keep_blank=keep_blank):
            records = without_comments(records.select(records.table[:, LINE] > layout.data_after), width)
            yield [records.column(k) for k in positions], check_widths(source, records, layout, 1)

    sample = [[line.cells[k] if k < len(line.cells) else "" for line in body] for k in range(width)]
    return TextTable(source, names, sample, parts, separator, has_header)


def _is_header(source: str, first: Line, rest: Sequence[Line], reading: Reading) -> bool:
    corner, *names = first.cells[: first.filled]
    blanks = {*_BLANKS, *(word.lower() for word in reading.na_values)}
    is_text = [not is_number(cell) and cell.lower() not in blanks for cell in (corner, *names)]
    has_numbers = [
        any(is_number(line.cells[k]) for line in rest if k < line.fields) for k in range(len(is_text))
    ]
    if any(text and numbers for text, numbers in zip(is_text, has_numbers, strict=True)) or all(is_text[1:]):
        return True
    if (
        len(set(names)) < len(names)
        or not all(name.isdecimal() for name in names)
        or first.filled < first.fields
    ):
        return False
    labelled = all(line.cells[0] for line in rest)
    are_years = all(1800 < int(name) < 2200 for name in names if len(name) < 9) and names == sorted(names)
    if labelled and not is_number(corner) and (is_label_name(corner) or are_years):
        return True
    if [int(name[:18]) for name in names] == sorted(int(name[:18]) for name in names) and len(names) > 1:
        raise InputError(
            f"{source}, line {first.number}: this may be a header or data. Pass --header or --no-header."
        )
    return False


@dataclass(frozen=True)
class Slab:
    """Some rows of a table: all its columns as they came, and `values` of those that are the matrix's, or NaN."""

    columns: Sequence[pa.Array]
    row_ids: pa.Array
    values: Array
    faults: Faults
    skipped: int


class WideReader:
    """A column with text and no numbers is carried along. The rows' ids are one such column, or their numbers."""

    def __init__(self, table: Table, reading: Reading) -> None:
        self.table, self.numbers, self._reading = table, NumberReader(reading.decimal), reading
        self._blanks = [*_BLANKS, *(word.lower() for word in reading.na_values)]
        texts = [k for k, cells in enumerate(table.sample) if self._is_text(cells)]
        self._label: int | None = None
        if reading.row is None:
            texts = [0] * (is_label_name(table.names[0]) and len(table.names) > 1) + texts
            self._label = next((k for k in texts if self._can_label(table.sample[k], is_first=k == 0)), None)
        elif reading.row not in (None, 0, "0"):
            self._label = find_column(table.source, "row", reading.row or 1, table.names, len(table.names))
        self.positions = sorted({*range(len(table.names))} - {*texts, self._label})
        names = [table.names[k] for k in self.positions]
        if not names or len(set(names)) < len(names):
            problem = (
                f"two columns named {shown(Counter(names).most_common(1)[0][0])}. Rename one"
                if names
                else "no column of numbers. Check --sep"
            )
            raise InputError(f"{table.source} has {problem}.")
        self.col_ids = checked_ids(
            pa.array(names), table.source, "column", faults := Faults(lambda k: f"{table.source}, header")
        )
        faults.stop_at_first()
        ids = "their numbers" if self._label is None else f"column {self._label + 1}"
        others = len(table.names) - len(names) - (self._label is not None)
        log.info(
            "%s: the rows' ids are %s; %d columns hold values, and %d others text.",
            table.source,
            ids,
            len(names),
            others,
        )

    def slabs(self) -> Iterator[Slab]:
        bad, labels, done = BadLines(self.table.source, self._reading), StringTable(), 0
        for columns, faults in self.table.parts(range(len(self.table.names))):
            if not (count := len(columns[0])):
                continue
            ids = pa.array(np.arange(done + 1, done + count + 1))
            if self._label is not None:
                ids = checked_ids(columns[self._label], self.table.source, "row", faults)
                _note_repeats(ids, labels, faults)
                totals = flags(pc.is_in(pc.ascii_lower(ids.cast(pa.large_string())), _TOTALS))
                faults.note(
                    totals,
                    lambda k: "a row of totals is no observation. Remove it, or rename it if it is one.",
                )
            values = self._values([columns[k] for k in self.positions], faults)
            sound, done = bad.sound(faults, columns), done + count
            yield Slab(
                [column.filter(sound) for column in columns],
                ids.filter(sound),
                values[sound],
                faults,
                count - int(sound.sum()),
            )
        bad.save()

    def batches(self) -> Iterator[Batch]:
        source = self.table.source
        for slab in self.slabs():
            row, col = np.nonzero(~np.isnan(slab.values))
            cells = slab.row_ids.take(row), self.col_ids.take(col), slab.values[row, col]
            yield Batch(
                source,
                lambda k: source,
                *cells,
                kind="values",
                declared=(slab.row_ids, self.col_ids),
                skipped=slab.skipped,
            )

    def _can_label(self, cells: Sequence[str], is_first: bool) -> bool:
        """A later column with gaps is more likely to hold notes."""
        filled = [cell for cell in cells if cell]
        return len(set(filled)) == len(filled) and (is_first or len(filled) == len(cells))

    def _is_text(self, cells: Sequence[str]) -> bool:
        return not any(map(is_number, cells)) and any(cell.lower() not in self._blanks for cell in cells)

    def _values(self, columns: list[pa.Array], faults: Faults) -> Array:
        """All the cells are read at once, so that any of them can settle the decimal mark."""
        count, names = len(columns[0]), self.col_ids
        text = pa.concat_arrays([column.cast(pa.large_string()).fill_null("") for column in columns])
        blank = flags(pc.is_in(pc.ascii_lower(text), pa.array(self._blanks, pa.large_string())))
        of_cells = Faults(lambda k: f"{faults.place(k % count)}, column {shown(names[k // count])}")
        values = self.numbers.read(pc.if_else(blank, "0", text), of_cells)
        blank = blank | np.isin(values, plain_numbers(pa.array(self._reading.na_values, pa.large_string())))
        check_values(np.where(blank, 0, values), of_cells, text)
        faults.stop_at_first(of_file_only=self._reading.on_bad_lines == "skip")
        of_cells.stop_at_first(of_file_only=self._reading.on_bad_lines == "skip")
        reasons = {k % count: reason for k, reason in of_cells.reasons().items()}
        faults.note(np.isin(np.arange(count), list(reasons)), reasons.__getitem__)
        return np.where(blank, np.nan, values).reshape(len(columns), count).T


def _note_repeats(ids: pa.Array, labels: StringTable, faults: Faults) -> None:
    before, positions = (
        labels.count,
        labels.positions(*text_buffers(ids.cast(pa.large_string()).fill_null("")), add=True),
    )
    highest = np.maximum.accumulate(np.append(before - 1, positions))[:-1]
    faults.note(
        positions <= highest,
        lambda k: f"the row id {shown(ids[k])} comes twice. Rename it, or number the rows with --row 0.",
    )
