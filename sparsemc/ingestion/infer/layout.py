"""Working out a text file's separator, header and width from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.errors import InputError
from sparsemc.ingestion.fields import SPACES, Dialect, Records
from sparsemc.ingestion.infer.cells import is_number, mostly_numbers
from sparsemc.ingestion.infer.header import find_header, header_names, outline
from sparsemc.ingestion.infer.lines import TITLE_LINES, Line, known_roles, sample_lines, usual_fields
from sparsemc.ingestion.reading import Reading
from sparsemc.kernels.fields import FILLED, REMARK

# In order of preference.
_SEPARATORS = ("\t", "::", ";", "|", ",", SPACES)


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
    header = None if reading.header is False else find_header(source, lines, body, reading)
    data_after = header.number if header else _separator_hint(body)
    body = [line for line in body if line.number > data_after]
    names = None
    if header:
        names = header_names(header, body)
        width = len(names)
    else:
        width = max(usual_fields(body, filled=True), min(usual_fields(body), 3))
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
    if headings[:1] == body[:1] and len(body) > 1 and len(known_roles(body[1])) < 2:
        raise InputError(
            f"{source}, line {body[0].number}: {body[0].cells[0]!r} looks like a column id that heads a block of "
            "lines. Pass `--layout blocks`, or else `--layout entries`."
        )
    widths = Counter(line.filled for line in body)
    odd = 1 - max(widths.values()) / len(body)
    outlines = {outline(cell) for line in body[1:] for cell in line.cells[1 : line.filled]}
    if (
        len(widths) > 2
        and len(body) > 3
        and (odd > 0.2 if len(outlines) == 1 else odd > 0.6 and len(widths) > 4)
    ):
        raise InputError(
            f"{source}: its lines have from {min(widths)} to {max(widths)} fields. Pass `--layout lists` if each is a "
            "row id, or a count, and then the ids of its columns. Or else pass `--layout entries`."
        )


def _separator_hint(body: Sequence[Line]) -> int:
    """Return the number of Excel's `sep=;` line, or 0."""
    return body[0].number if body[0].cells[0].lower().startswith("sep=") and body[0].filled == 1 else 0


def _choose_separator(head: bytes, whole: bool, escape: bool | None) -> str:
    scores: dict[str, tuple[bool, bool, int, float, bool]] = {}
    for separator in _SEPARATORS:
        if separator != SPACES and separator.encode() not in head:
            continue
        lines = [
            line for line in sample_lines(head, whole, Dialect(separator, escape)) if line.mark != REMARK
        ]
        width = usual_fields(lines)
        usual = [line for line in lines if line.fields == width]
        if width < 2 or (separator == SPACES and _splits_other_fields(usual, scores)):
            continue
        known = max(len(known_roles(line)) for line in lines[:TITLE_LINES])
        numbers = sum(
            mostly_numbers(column) for column in list(zip(*(line.cells for line in usual), strict=True))[:4]
        )
        share = len(usual) / len(lines)
        scores[separator] = (share >= 0.5, known >= 2, numbers, round(share, 1), lines[0].fields == width)
    return max(scores, key=scores.__getitem__, default=",")


def _splits_other_fields(
    by_spaces: Sequence[Line], scores: dict[str, tuple[bool, bool, int, float, bool]]
) -> bool:
    """Say whether the spaces are only those inside the fields of another separator."""
    rivals = [separator for separator, score in scores.items() if score[0]]
    commas_are_decimal = all(is_number(cell) for line in by_spaces for cell in line.cells if "," in cell)
    return bool(rivals) and not (rivals == [","] and commas_are_decimal and by_spaces[0].fields > 2)
