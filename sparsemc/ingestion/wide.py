"""Tables with blanks, which have a column for each of the matrix's."""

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
from sparsemc.ingestion.formats.wide_text import TextTable
from sparsemc.ingestion.infer.cells import BLANKS, mostly_numbers
from sparsemc.ingestion.infer.names import is_label_name
from sparsemc.ingestion.infer.roles import find_column
from sparsemc.ingestion.numbers import NumberReader
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import Table
from sparsemc.matrix.strings import StringTable, text_buffers

log = logging.getLogger(__name__)

_DECIDING_ROWS = 300
_TWICE = "the row id {} comes twice. Rename it, or number the rows with `--row 0`."
TOTALS = pa.array(["total", "totals", "grand total", "subtotal"], pa.large_string())


@dataclass(frozen=True)
class RowChunk:
    """Some rows of a table: all its columns as they came, and `values` of those that are the matrix's, or NaN."""

    columns: Sequence[pa.Array]
    row_ids: pa.Array
    values: Array
    skipped: int


class WideReader:
    """A column with text and no numbers is carried along. The rows' ids are one such column, or their numbers."""

    def __init__(self, table: Table, reading: Reading) -> None:
        self.table, self.numbers, self._reading = table, NumberReader(reading.decimal), reading
        self._blanks = [*BLANKS, *(word.lower() for word in reading.na_values)]
        sample = [table.sample[k][:_DECIDING_ROWS] for k in range(len(table.names))]
        texts = [k for k, cells in enumerate(sample) if self._is_text(cells)]
        texts = list(dict.fromkeys([*map(list(table.names).index, table.index), *texts]))
        self._label: int | None = None
        if reading.row is None:
            named = [
                k for k, name in enumerate(table.names) if _names_labels(name, sample[k], is_first=k == 0)
            ]
            texts = texts[: len(table.index)] + named * (len(table.names) > 1) + texts
            self._label = next((k for k in texts if self._can_label(sample[k], is_first=k == 0)), None)
        elif reading.row not in (0, "0", ""):
            self._label = find_column(table.source, "row", reading.row, table.names)
        # A header that ends in separators leaves its last columns without names. They are carried along too.
        width = max((k + 1 for k, name in enumerate(table.names) if name), default=0)
        texts += [k for k in range(width, len(table.names)) if any(sample[k])]
        self.positions = sorted({*range(width)} - {*texts, self._label})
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
        log.info("%s: the rows' ids are %s, and %d columns hold values.", table.source, ids, len(names))
        if others := [shown(table.names[k]) for k in sorted({*texts} - {self._label})]:
            listed = ", ".join(others[:10]) + ", ..." * (len(others) > 10)
            log.warning("%s: columns of text are not fitted: %s.", table.source, listed)

    def chunks(self) -> Iterator[RowChunk]:
        bad, labels, done = BadLines(self.table.source, self._reading), StringTable(), 0
        for columns, faults in self.table.parts(range(len(self.table.names))):
            if self._label is not None and isinstance(self.table, TextTable):
                # Among rows with labels, a line of mere separators is only a gap.
                kept = np.flatnonzero(
                    np.any([np.diff(text_buffers(column)[0]) > 0 for column in columns], axis=0)
                )
                columns, faults = [column.take(kept) for column in columns], faults.of_lines(kept)
            if not (count := len(columns[0])):
                continue
            ids = pa.array(np.arange(done + 1, done + count + 1))
            if self._label is not None:
                ids = checked_ids(columns[self._label], self.table.source, "row", faults)
                note_repeats(ids, labels, faults, _TWICE)
                totals = flags(pc.is_in(pc.ascii_lower(ids.cast(pa.large_string())), TOTALS))
                faults.note(
                    totals,
                    lambda k: "a row of totals is no observation. Remove it, or rename it if it is one.",
                )
            values = self._values([columns[k] for k in self.positions], faults)
            sound, done = bad.sound(faults, columns), done + count
            sound_columns = [column.filter(sound) for column in columns]
            yield RowChunk(sound_columns, ids.filter(sound), values[sound], count - int(sound.sum()))
        bad.save()

    def batches(self) -> Iterator[Batch]:
        source = self.table.source
        for chunk in self.chunks():
            row, col = np.nonzero(~np.isnan(chunk.values))
            cells = chunk.row_ids.take(row), self.col_ids.take(col), chunk.values[row, col]
            yield Batch(
                source,
                lambda k: source,
                *cells,
                kind="values",
                declared=(chunk.row_ids, self.col_ids),
                skipped=chunk.skipped,
            )

    def _can_label(self, cells: Sequence[str], is_first: bool) -> bool:
        """A later column with gaps is more likely to hold notes."""
        filled = [cell for cell in cells if cell]
        return 0 < len(set(filled)) == len(filled) and (is_first or len(filled) == len(cells))

    def _is_text(self, cells: Sequence[str]) -> bool:
        filled = [cell for cell in cells if cell.lower() not in self._blanks]
        return bool(filled) and not mostly_numbers(filled)

    def _values(self, columns: list[pa.Array], faults: Faults) -> Array:
        """All the cells are read at once, so that any of them can settle the decimal mark."""
        count, names = len(columns[0]), self.col_ids
        text = pa.concat_arrays([column.cast(pa.large_string()).fill_null("") for column in columns])
        blank = flags(pc.is_in(pc.ascii_lower(text), pa.array(self._blanks, pa.large_string())))
        of_cells = Faults(lambda k: f"{faults.place(k % count)}, column {shown(names[k // count])}")
        values = self.numbers.read(pc.if_else(blank, "0", text), of_cells)
        blank = blank | np.isin(values, self._reading.na_numbers)
        check_values(np.where(blank, 0, values), of_cells, text)
        faults.stop_at_first(of_file_only=self._reading.on_bad_lines == "skip")
        of_cells.stop_at_first(of_file_only=self._reading.on_bad_lines == "skip")
        reasons = {k % count: reason for k, reason in of_cells.reasons().items()}
        faults.note(np.isin(np.arange(count), list(reasons)), reasons.__getitem__)
        return np.where(blank, np.nan, values).reshape(len(columns), count).T


def _names_labels(name: str, cells: Sequence[str], is_first: bool) -> bool:
    """A measure such as spend_per_customer has a name like a label's, but fractions or blanks."""
    if name.lower() in ("rownames", "__index_level_0__"):
        return True
    is_like = is_label_name(name) if is_first else name.lower() == "id"
    return is_like and all(cell.lstrip("-").removesuffix(".0").isdecimal() for cell in cells)


def note_repeats(ids: pa.Array, labels: StringTable, faults: Faults, message: str) -> None:
    before = labels.count
    positions = labels.positions(*text_buffers(ids.cast(pa.large_string()).fill_null("")), add=True)
    highest = np.maximum.accumulate(np.append(before - 1, positions))[:-1]
    faults.note(positions <= highest, lambda k: message.format(shown(ids[k])))
