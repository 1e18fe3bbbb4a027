"""Finding the files that a path stands for, and reading each in its format."""

import contextlib
import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.excerpts import Excerpt, Stretch
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.streams import opened
from sparsemc.ingestion.tables import read_parquet
from sparsemc.ingestion.text import read_text
from sparsemc.matrix import matrix
from sparsemc.store.files import members
from sparsemc.store.formats import HOME, STORE
from sparsemc.store.locations import Location, Remote, locate


def read_file(excerpt: Excerpt, reading: Reading, choices: ColumnChoices) -> Iterator[tuple[Batch, int]]:
    """Yield each batch, with how much of the file has been read."""
    name = str(excerpt.path)
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(opened(excerpt.path, reading.encoding))
        if stream.is_parquet:
            batches = read_parquet(name, stream.content, reading, choices)
        elif excerpt.stop is None:
            batches = read_text(name, stream.content, reading, choices)
        else:
            head, later = Stretch(stream.content, 0, excerpt.stop), None
            if excerpt.start:
                stream = stack.enter_context(opened(excerpt.path, reading.encoding))
                later = Stretch(stream.content, excerpt.start, excerpt.stop), excerpt.first_line
            batches = read_text(name, head, reading, choices, later)
        for batch in batches:
            yield batch, stream.position()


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
        # Spark and Hadoop leave _SUCCESS and .crc files beside the data.
        inside = _in_natural_order(m for m in members(path) if m.name[0] not in "._" and not HOME.is_at(m))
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
