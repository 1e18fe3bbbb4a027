"""JSON Lines as a table. Numbers stay as they are spelled, so that no id loses digits."""

import codecs
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Faults
from sparsemc.ingestion.fields import CHUNK_BYTES, LONGEST_RECORD, Readable
from sparsemc.ingestion.tables import SAMPLE_LINES, Parts, Sample, Table

_LINES_FOR_KEYS = 300
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def json_table(
    source: str, stream: Readable, later: tuple[Readable, int] | None, uses_all: bool
) -> Table | None:
    """The columns are the keys of the first lines. Given `later` lines and the first one's number, those are read."""
    chunks = _chunks(source, stream, 1)
    if (first := next(chunks, None)) is None:
        return None
    objects = [found for _, line in first[:SAMPLE_LINES] if (found := _parsed(line)) is not None]
    if not objects:
        raise InputError(
            f"{source}, line {first[0][0]}: this is not JSON Lines, which has a whole object on each line."
        )
    names = list(dict.fromkeys(name for found in objects[:_LINES_FOR_KEYS] for name in found))

    def parts(positions: Sequence[int]) -> Parts:
        for lines in _chunks(source, *later) if later else itertools.chain([first], chunks):
            yield _part(source, lines, [names[k] for k in positions], uses_all)

    sample = Sample(lambda k: [_text(found.get(names[k]), uses_all) for found in objects], False)
    return Table(source=source, names=names, sample=sample, parts=parts)


def _part(
    source: str, lines: list[tuple[int, bytes]], names: list[str], uses_all: bool
) -> tuple[list[pa.Array], Faults]:
    objects = [_parsed(line) for _, line in lines]
    faults = Faults(lambda k: f"{source}, line {lines[k][0]}", lambda k: lines[k][1].decode(errors="replace"))
    faults.note(
        np.array([found is None for found in objects]),
        lambda k: "it is not a whole JSON object. Fix or remove it.",
    )
    if uses_all:
        known = set(names)
        late = np.array([not known.issuperset(found or ()) for found in objects])
        fault = f"it has a key that the first {_LINES_FOR_KEYS} lines lack. Give that, as null, on line 1."
        faults.note(late, lambda k: fault, of_file=True)
    return [
        pa.array([_text(found.get(name), uses_all) if found else "" for found in objects], pa.large_string())
        for name in names
    ], faults


def _chunks(source: str, stream: Readable, number: int) -> Iterator[list[tuple[int, bytes]]]:
    """Yield the lines that are not blank, with their numbers."""
    pending, more = b"", True
    while more:
        more = bool(read := stream.read(CHUNK_BYTES))
        text = pending + read
        lines = text.split(b"\n" if b"\n" in text else b"\r")
        if len(pending := lines.pop() if more else b"") > LONGEST_RECORD:
            raise InputError(
                f"{source}, line {number + len(lines)}: the line is over {LONGEST_RECORD >> 20} MiB, "
                "which is the limit."
            )
        if filled := [
            (k, line.removeprefix(codecs.BOM_UTF8)) for k, line in enumerate(lines, number) if line.strip()
        ]:
            yield filled
        number += len(lines)


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        found = _decode(line.decode())
    except (json.JSONDecodeError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _text(cell: Any, joins_lists: bool = False) -> str:
    """A list or an object is no id or number, and counts as blank. Among features, a list has its items."""
    if joins_lists and isinstance(cell, list):
        return "|".join(map(_text, cell))
    return cell if isinstance(cell, str) else str(cell) if isinstance(cell, bool) else ""
