"""Finding the files that a path stands for, and reading each in its format."""

import contextlib
import dataclasses
import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sparsemc.errors import InputError
from sparsemc.ingestion.archives import SheetText, is_workbook, load_arrays
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.excerpts import Excerpt, Stretch
from sparsemc.ingestion.json_lines import json_table
from sparsemc.ingestion.market import read_market
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.streams import Stream, opened
from sparsemc.ingestion.tables import arrow_table, ipc_batches, parquet_table
from sparsemc.ingestion.text import read_text
from sparsemc.ingestion.wide_text import text_table
from sparsemc.matrix import matrix
from sparsemc.store.files import members
from sparsemc.store.formats import HOME, STORE
from sparsemc.store.locations import Location, Remote, locate


@contextlib.contextmanager
def file_contents(excerpt: Excerpt, reading: Reading, choices: ColumnChoices) -> Iterator[tuple[Any, Stream]]:
    """Yield what a file holds, with its stream: batches, a `Table`, a matrix, or None if it is empty."""
    name = excerpt.name
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(opened(excerpt.path, reading.encoding, name))
        content, later = stream.content, None
        if stream.can_grow and excerpt.stop is not None:
            content = Stretch(content, 0, excerpt.stop)
            if excerpt.start:
                stream = stack.enter_context(opened(excerpt.path, reading.encoding, name))
                later = Stretch(stream.content, excerpt.start, excerpt.stop), excerpt.first_line
        form = stream.format
        if form == "zip" and is_workbook(name, content):
            form, content = "text", SheetText(name, content, reading.sheet)
            reading = dataclasses.replace(reading, sep=",")
        found: Any
        if form == "text":
            found = (
                text_table(name, content, reading, is_sheet=stream.format == "zip")
                if reading.wide
                else read_text(name, content, reading, choices, later)
            )
        elif form == "json":
            found = json_table(name, content, later, reading.wide)
        elif form == "market":
            found = read_market(name, content, reading)
        elif form == "parquet":
            found = parquet_table(name, content)
        elif form.startswith("arrow"):
            found = arrow_table(name, ipc_batches(content, form == "arrow stream"))
        else:
            found = load_arrays(name, content)
        yield found, stream


def _is_bystander(member: Location) -> bool:
    """Spark leaves _SUCCESS and .crc files beside the data, Excel leaves locks, and we leave skipped lines."""
    return member.name.startswith((".", "_", "~$")) or member.name.endswith((".bad-lines", "_$folder$"))


def _in_natural_order(paths: Iterable[Location]) -> list[Location]:
    """Sort so that part-2 comes before part-10: order decides which repeat is the latest."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(path)))


def expand(source: Any) -> list[Any]:
    """Return the files and stores that a path stands for. Anything else stands for itself."""
    if not isinstance(source, str | os.PathLike | Remote):
        return [source]
    path = locate(source)
    if path.is_file():
        return [path]
    if STORE.is_at(path):
        return [matrix.open(path)]
    if path.is_dir():
        if (path / "zarr.json").exists():
            raise InputError(f"{path} is a Zarr folder, but not a sparsemc store.")
        inside = _in_natural_order(m for m in members(path) if not _is_bystander(m) and not HOME.is_at(m))
        return [found for member in inside for found in expand(member)]
    if path.exists():
        return [path]
    if isinstance(path, Remote):
        matches = [member for member in members(path.parent) if fnmatch.fnmatchcase(member.name, path.name)]
    else:
        matches = [Path(match) for match in glob.iglob(str(path))]  # noqa: PTH207
    if not matches:
        raise InputError(f"{path} does not exist.")
    return [found for match in _in_natural_order(matches) for found in expand(match)]
