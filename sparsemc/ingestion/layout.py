"""Working out a text file's separator, header and width from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.errors import InputError
from sparsemc.ingestion.fields import SPACES, Dialect, Records, Splitter
from sparsemc.ingestion.infer.cells import is_number, mostly_numbers
from sparsemc.ingestion.infer.names import is_index_name, known_role
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.times import is_date
from sparsemc.kernels.fields import FIELDS, FILLED, LINE, MARK, PLAIN, REMARK

# In order of preference.
_SEPARATORS = ("\t", "::", ";", "|", ",", SPACES)
_SAMPLE_LINES = 300
_SAMPLE_COLUMNS = 1000
_TITLE_LINES = 30
_NO_VALUE = {"", "na", "n/a", "nan", "null", "none", "inf", "-inf", "infinity", "?", "-", "#n/a"}


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]
    fields: int
    filled: int
    mark: int


@dataclass(frozen=True)
class Layout:
    """The data start after line `data_after`."""

    dialect: Dialect
    names: list[str] | None
    width: int
    data_after: int

    @property
    def named_width(self) -> int:
        """The width without the last columns, if the header leaves those unnamed."""
        named = [k + 1 for k, name in enumerate(self.names or ()) if name]
        return max(*named, 2) if named else self.width


def find_layout(source: str, head: bytes, whole: bool, reading: Reading) -> Layout | None:
    """Return the layout that `head` shows, or None if it has no lines."""
    dialect = find_dialect(head, whole, reading)
    lines = sample_lines(head, whole, dialect)
    body = [line for line in lines if line.mark != REMARK]
    if not body:
        return None
    if reading.layout is None:
        _check_not_grouped(source, body)
    header = None if reading.header is False else _find_header(source, lines, body, reading)
    data_after = header.number if header else _separator_hint(body)
    body = [line for line in body if line.number > data_after]
    names = None
    if header:
        names = _names(header, body)
        width = len(names)
    else:
        width = max(_usual_fields(body, filled=True), min(_usual_fields(body), 3))
    return Layout(dialect, names, width, data_after)


def find_dialect(head: bytes, whole: bool, reading: Reading) -> Dialect:
    # Where quotes are escaped by doubling them, no letter or space can follow a single one.
    escape = True if reading.escape is None and re.search(rb'\\"[\w.!?)-]', head) else reading.escape
    named = {"\\t": "\t", "tab": "\t", "space": SPACES}.get(reading.sep or "", reading.sep)
    return Dialect(named or _choose_separator(head, whole, escape), escape)


def usual_width(records: Records) -> int:
    return int(np.bincount(records.table[:, FILLED]).argmax())


def _check_not_grouped(source: str, body: Sequence[Line]) -> None:
    """Stop at the layouts whose lines, if the odd ones were skipped, would pass for entries."""
    headings = [line for line in body if line.filled == 1 and re.fullmatch(r"\S*\d\S*:", line.cells[0])]
    if headings[:1] == body[:1] and len(body) > 1 and len(_known_roles(body[1])) < 2:
        raise InputError(
            f"{source}, line {body[0].number}: {body[0].cells[0]!r} looks like a column id that heads a block of "
            "lines. Pass --layout blocks, or else --layout entries."
        )
    widths = Counter(line.filled for line in body)
    odd = 1 - max(widths.values()) / len(body)
    outlines = {_outline(cell) for line in body[1:] for cell in line.cells[1 : line.filled]}
    if (
        len(widths) > 2
        and len(body) > 3
        and (odd > 0.2 if len(outlines) == 1 else odd > 0.6 and len(widths) > 4)
    ):
        raise InputError(
            f"{source}: its lines have from {min(widths)} to {max(widths)} fields. Pass --layout lists if each is a "
            "row id, or a count, and then the ids of its columns. Or else pass --layout entries."
        )


def sample_lines(
    head: bytes, whole: bool, dialect: Dialect, most_columns: int = _SAMPLE_COLUMNS
) -> list[Line]:
    records = Splitter(dialect).split(head, whole)[0].select(slice(_SAMPLE_LINES))
    facts = records.table[:, [LINE, FIELDS, FILLED, MARK]].tolist()
    cells = records.cells(most_columns)
    return [Line(number, own, *rest) for (number, *rest), own in zip(facts, cells, strict=True)]


def _usual_fields(lines: Sequence[Line], filled: bool = False) -> int:
    plain = [line for line in lines if line.mark == PLAIN] or lines
    counts = Counter(line.fields for line in plain)
    usual = max(counts, key=lambda fields: (counts[fields], fields > 1), default=0)
    return max((line.filled for line in plain if line.fields == usual), default=0) if filled else usual


def _separator_hint(body: Sequence[Line]) -> int:
    """Return the number of Excel's `sep=;` line, or 0."""
    return body[0].number if body[0].cells[0].lower().startswith("sep=") and body[0].filled == 1 else 0


def _choose_separator(head: bytes, whole: bool, escape: bool | None) -> str:
    scores: dict[str, tuple[bool, bool, int, float]] = {}
    for separator in _SEPARATORS:
        if separator != SPACES and separator.encode() not in head:
            continue
        lines = [
            line for line in sample_lines(head, whole, Dialect(separator, escape)) if line.mark != REMARK
        ]
        width = _usual_fields(lines)
        usual = [line for line in lines if line.fields == width]
        if width < 2 or (separator == SPACES and _splits_other_fields(usual, scores)):
            continue
        known = max(len(_known_roles(line)) for line in lines[:_TITLE_LINES])
        numbers = sum(
            mostly_numbers(column) for column in list(zip(*(line.cells for line in usual), strict=True))[:4]
        )
        share = len(usual) / len(lines)
        scores[separator] = (share >= 0.5, known >= 2, numbers, round(share, 1))
    return max(scores, key=scores.__getitem__, default=",")


def _splits_other_fields(by_spaces: Sequence[Line], scores: dict[str, tuple[bool, bool, int, float]]) -> bool:
    """Say whether the spaces are only those inside the fields of another separator."""
    rivals = [separator for separator, score in scores.items() if score[0]]
    commas_are_decimal = all(is_number(cell) for line in by_spaces for cell in line.cells if "," in cell)
    return bool(rivals) and not (rivals == [","] and commas_are_decimal and by_spaces[0].fields > 2)


def _bare(line: Line) -> list[str]:
    """Return the cells without the comment mark that some programs put before a header."""
    if line.mark == PLAIN or (line.cells[0] == "#" and line.mark != REMARK):
        return line.cells
    first = line.cells[0].lstrip("#% ")
    return [first] * bool(first) + line.cells[1:]


def _known_roles(line: Line) -> set[str]:
    return {role for cell in _bare(line) if len(cell.split()) <= 3 and (role := known_role(cell))}


def _find_header(source: str, lines: list[Line], body: list[Line], reading: Reading) -> Line | None:
    width = _usual_fields(body, filled=True)
    asked = {
        name.casefold()
        for name in (reading.row, reading.col, reading.value, reading.time, reading.event)
        if isinstance(name, str) and not name.isdecimal()
    }
    for at, line in enumerate(lines[:_TITLE_LINES]):
        cells = _bare(line)
        has_numbers = any(map(is_number, cells))
        # A commented header is the last comment, and fits the data.
        if line.mark == REMARK and (len(cells) != width or _is_header_after(lines[at + 1 :])):
            continue
        if asked and asked <= {cell.casefold() for cell in cells}:
            return line
        if len(_known_roles(line)) >= 2 and not has_numbers and line.filled >= width - 1:
            return line
        if {"row", "col"} <= _known_roles(line) and not has_numbers and line is body[0]:
            return line
        if line.mark == PLAIN and line.filled >= max(width, 2) and any(map(is_number, cells[:4])):
            break
    start = next(
        (k for k, line in enumerate(body) if line.filled >= min(width, 2) and line.fields >= width - 1), 0
    )
    while start + 1 < len(body) and body[start].mark != PLAIN and body[start].fields != width:
        start += 1
    first, rest = body[start], body[start + 1 :]
    if reading.header or _differs_from_data(source, first, rest):
        return first
    if len(rest) > 1 and first.filled < width and _differs_from_data(source, rest[0], rest[1:]):
        return rest[0]
    return None


def _is_header_after(lines: Sequence[Line]) -> bool:
    return bool(lines) and (lines[0].mark == REMARK or len(_known_roles(lines[0])) >= 2)


def _differs_from_data(source: str, first: Line, rest: Sequence[Line]) -> bool:
    """Say whether a line with no known names is a header. In doubt it is data, and is checked as data."""
    cells = _bare(first)
    below = [[line.cells[k] for line in rest if k < len(line.cells)] for k in range(len(cells))]
    if cells[1:] == [str(k) for k in range(len(cells) - 1)] and not cells[0]:
        return True
    if cells == [str(k) for k in range(len(cells))] and rest and not all(map(mostly_numbers, below[:2])):
        raise InputError(
            f"{source}, line {first.number}: this may be a header or data. Pass --header or --no-header."
        )
    if any(is_number(cell) or is_date(cell) for cell in cells):
        return False
    if any(_outline(cell) in map(_outline, column) for cell, column in zip(cells[:2], below, strict=False)):
        return False
    over_numbers = [
        cell
        for cell, column in zip(cells, below, strict=True)
        if mostly_numbers(column) or any(map(is_date, column))
    ]
    if over_numbers:
        return any(cell.lower() not in _NO_VALUE for cell in over_numbers)
    digits_below = bool(rest) and all(re.search(r"\d", cell) for column in below[:2] for cell in column)
    return digits_below and not any(re.search(r"\d", cell) for cell in cells)


def _outline(cell: str) -> str:
    return re.sub(r"\d+", "9", cell)


def _names(header: Line, body: Sequence[Line]) -> list[str]:
    names = _bare(header)
    # R leaves the column of row numbers without a name.
    numbered = [line.cells[0] for line in body] == [str(k + 1) for k in range(len(body))]
    if (
        len(body) > 1
        and numbered
        and _usual_fields(body, filled=True) == len(names) + 1
        and not is_index_name(names[0])
    ):
        return ["", *names]
    # One name may stand for a run of last fields. A single field too many is more likely a decimal comma.
    surplus = _usual_fields(body, filled=True) - len(names)
    if surplus > 1 and not known_role(names[-1]) and all(is_number(line.cells[-1]) for line in body):
        return [*names, *[names[-1]] * surplus]
    return names
