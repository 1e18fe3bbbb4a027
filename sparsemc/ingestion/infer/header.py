"""Deciding which line of a text file is its header, if any is."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from sparsemc.errors import InputError
from sparsemc.ingestion.infer.cells import BLANKS, is_number, mostly_numbers
from sparsemc.ingestion.infer.lines import TITLE_LINES, Line, bare_cells, known_roles, usual_fields
from sparsemc.ingestion.infer.names import is_index_name, is_label_name, known_role
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.times import is_date
from sparsemc.kernels.fields import PLAIN, REMARK

_YEARS = range(1800, 2200)
_INFINITIES = ("inf", "-inf", "infinity")


def find_header(source: str, lines: list[Line], body: list[Line], reading: Reading) -> Line | None:
    width = usual_fields(body, filled=True)
    told = reading.row, reading.col, reading.value, reading.time, reading.event
    asked = {name.casefold() for name in told if isinstance(name, str) and not name.isdecimal()}
    for at, line in enumerate(lines[:TITLE_LINES]):
        cells = bare_cells(line)
        has_numbers = any(map(is_number, cells))
        # A commented header is the last comment, and fits the data.
        if line.mark == REMARK and (len(cells) != width or _is_header_after(lines[at + 1 :])):
            continue
        if asked and asked <= {cell.casefold() for cell in cells}:
            return line
        if len(known_roles(line)) >= 2 and not has_numbers and line.filled >= width - 1:
            return line
        if {"row", "col"} <= known_roles(line) and not has_numbers and line is body[0]:
            return line
        is_data = line.mark == PLAIN and line.filled >= max(width, 2) and any(map(is_number, cells[:4]))
        if is_data and not (line is body[0] and _is_title(source, line, body[1:])):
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


def _is_title(source: str, first: Line, rest: Sequence[Line]) -> bool:
    """Say whether a line that might be data, as `Sales,2026` might, is a title right above the header."""
    if len(rest) < 2 or not {"row", "col"} <= known_roles(rest[0]) or any(map(is_number, rest[0].cells)):
        return False
    # Ids of one pattern, such as u17, show that the line is unlike the data. Names show nothing.
    patterns = {outline(line.cells[0]) for line in rest[1:]}
    if len(patterns) > 1 or outline(first.cells[0]) in patterns or "9" not in min(patterns):
        raise InputError(
            f"{source}, line {rest[0].number}: this looks like the header, but the line above it may be data. "
            "Delete that line if it is a title, or else move the header above it."
        )
    return True


def _is_header_after(lines: Sequence[Line]) -> bool:
    return bool(lines) and (lines[0].mark == REMARK or len(known_roles(lines[0])) >= 2)


def _differs_from_data(source: str, first: Line, rest: Sequence[Line]) -> bool:
    """Say whether a line with no known names is a header. In doubt it is data, and is checked as data."""
    cells = bare_cells(first)
    below = [[line.cells[k] for line in rest if k < len(line.cells)] for k in range(len(cells))]
    if cells[1:] == [str(k) for k in range(len(cells) - 1)] and not cells[0]:
        return True
    if cells == [str(k) for k in range(len(cells))] and rest and not all(map(mostly_numbers, below[:2])):
        raise _in_doubt(source, first)
    if any(is_number(cell) or is_date(cell) for cell in cells):
        return False
    if any(outline(cell) in map(outline, column) for cell, column in zip(cells[:2], below, strict=False)):
        return False
    over_numbers = [
        cell
        for cell, column in zip(cells, below, strict=True)
        if mostly_numbers(column) or any(map(is_date, column))
    ]
    if over_numbers:
        return any(_is_word(cell, _INFINITIES) for cell in over_numbers)
    digits_below = bool(rest) and all(re.search(r"\d", cell) for column in below[:2] for cell in column)
    return digits_below and not any(re.search(r"\d", cell) for cell in cells)


def outline(cell: str) -> str:
    return re.sub(r"\d+", "9", cell)


def header_names(header: Line, body: Sequence[Line]) -> list[str]:
    names = bare_cells(header)
    # R leaves the column of row numbers without a name.
    numbered = [line.cells[0] for line in body] == [str(k + 1) for k in range(len(body))]
    if (
        len(body) > 1
        and numbered
        and usual_fields(body, filled=True) == len(names) + 1
        and not is_index_name(names[0])
    ):
        return ["", *names]
    # One name may stand for a run of last fields. A single field too many is more likely a decimal comma.
    surplus = usual_fields(body, filled=True) - len(names)
    if surplus > 1 and not known_role(names[-1]) and all(is_number(line.cells[-1]) for line in body):
        return [*names, *[names[-1]] * surplus]
    return names


def is_wide_header(source: str, first: Line, rest: Sequence[Line], reading: Reading) -> bool:
    """Say whether the first line of a wide table is its header, in which numbers too may be names."""
    cells = first.cells[: first.filled]
    is_text = [_is_word(cell, reading.na_values) for cell in cells]
    has_numbers = [
        any(is_number(line.cells[k]) for line in rest if k < line.fields) for k in range(len(cells))
    ]
    if any(text and numbers for text, numbers in zip(is_text, has_numbers, strict=True)) or all(is_text[1:]):
        return True
    names = [cell for k, cell in enumerate(cells) if k and not is_text[k]]
    if (
        not all(map(is_number, names))
        or len(set(names)) < len(names)
        or any(line.filled > len(cells) for line in rest)
    ):
        return False
    # Numbers that name columns, such as years or wavelengths, are in order.
    numbers = np.array(
        [float(name) if name.isascii() and name.replace(".", "", 1).isdecimal() else np.nan for name in names]
    )
    is_ordered = np.all(np.diff(numbers) > 0) or np.all(np.diff(numbers) < 0)
    is_named = is_label_name(cells[0]) or (
        is_ordered and all(number in _YEARS for number in numbers.tolist())
    )
    if is_named and not is_number(cells[0]) and all(line.cells[0] for line in rest):
        return True
    if is_ordered and len(names) > 1:
        raise _in_doubt(source, first)
    return False


def _is_word(cell: str, blanks: Iterable[str]) -> bool:
    """Above numbers, a word can only be a name."""
    return not is_number(cell) and cell.lower() not in (*BLANKS, *(word.lower() for word in blanks))


def _in_doubt(source: str, line: Line) -> InputError:
    return InputError(
        f"{source}, line {line.number}: this may be a header or data. Pass `--header` or --no-header."
    )
