"""The formats of input files, each known by its first bytes."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sparsemc.ingestion.formats.archives import SheetText, is_workbook, load_arrays
from sparsemc.ingestion.formats.columnar import ipc_table, parquet_table
from sparsemc.ingestion.formats.grouped_text import blocks_table, lists_table
from sparsemc.ingestion.formats.json_lines import json_table
from sparsemc.ingestion.formats.market import read_market
from sparsemc.ingestion.formats.orc import orc_table
from sparsemc.ingestion.formats.text import entries_table
from sparsemc.ingestion.formats.wide_text import text_table
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import ByteRange, FileSlice

_LAYOUTS = {"entries": entries_table, "lists": lists_table, "blocks": blocks_table}


@dataclass(frozen=True)
class Source:
    """An open file.

    Attributes:
        later: Of a file that has grown, the part to read, and the number of its first line.
        file_slice: Its path and partition, and what any Delta or Iceberg table says of it.
    """

    name: str
    content: Any
    reading: Reading
    later: tuple[ByteRange, int] | None
    file_slice: FileSlice


@dataclass(frozen=True)
class Format:
    """`read` returns a `Table`, batches, a matrix, or None if the file is empty.

    Attributes:
        seeks: Whether the reader jumps about, which it cannot in a pipe or a compressed file.
        can_grow: Whether lines may be added to such a file.
    """

    read: Callable[[Source], Any]
    seeks: bool = False
    can_grow: bool = False


def _read_delimited(file: Source, is_sheet: bool = False) -> Any:
    if file.reading.wide:
        return text_table(file.name, file.content, file.reading, is_sheet)
    return _LAYOUTS[file.reading.layout or "entries"](file.name, file.content, file.reading, file.later)


def _read_arrays(file: Source) -> Any:
    return load_arrays(file.name, file.content)


def _read_zip(file: Source) -> Any:
    if not is_workbook(file.name, file.content):
        return _read_arrays(file)
    text = SheetText(file.name, file.content, file.reading.sheet)
    reading = dataclasses.replace(file.reading, sep=",", escape=False)
    return _read_delimited(dataclasses.replace(file, content=text, reading=reading), is_sheet=True)


PARQUET = Format(
    lambda file: parquet_table(file.name, file.content, file.file_slice, file.reading.wide), seeks=True
)
BINARY_FORMATS = {
    rb"PAR1": PARQUET,
    rb"ARROW1": Format(lambda file: ipc_table(file.name, file.content, False, file.reading.wide), seeks=True),
    rb"\xff{4}": Format(lambda file: ipc_table(file.name, file.content, True, file.reading.wide)),
    # Text may begin with those letters too.
    rb"(?s)ORC.{0,60}[\x00-\x08]": Format(
        lambda file: orc_table(file.name, file.content, file.file_slice.path), seeks=True
    ),
    rb"PK\x03\x04": Format(_read_zip, seeks=True),
    rb"\x93NUMPY": Format(_read_arrays, seeks=True),
}
# These are matched once the text is UTF-8.
TEXT_FORMATS = {
    rb"(\xef\xbb\xbf)?\s*\{\s*\"": Format(
        lambda file: json_table(file.name, file.content, file.later, file.reading.wide), can_grow=True
    ),
    rb"(?i)(\xef\xbb\xbf)?%%MatrixMarket": Format(
        lambda file: read_market(file.name, file.content, file.reading)
    ),
}
DELIMITED = Format(_read_delimited, can_grow=True)
