"""Finding the files that a path stands for."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from sparsemc.errors import InputError
from sparsemc.ingestion.lakes.iceberg import is_iceberg_metadata
from sparsemc.ingestion.lakes.tables import table_files, table_format
from sparsemc.ingestion.slices import FileSlice
from sparsemc.matrix import matrix
from sparsemc.store.files import matching, members
from sparsemc.store.formats import HOME, STORE
from sparsemc.store.locations import Location, Remote, locate

_PARTITION = re.compile(r"([^=]+)=(.*)")


def expand(source: Any) -> list[Any]:
    """Return the stores that a path stands for, and its files as `FileSlice`s. Anything else stands for itself."""
    if not isinstance(source, str | os.PathLike | Remote):
        return [source]
    path = locate(source)
    if path.is_file() and is_iceberg_metadata(path):
        return table_files(path, "Iceberg")
    if path.name == "data" and path.is_dir() and _format_of(path.parent) == "Iceberg":
        return table_files(path.parent, "Iceberg")
    if path.exists():
        if path.is_dir():
            _check_outside_tables([path])
        return _contents(path)
    matches = [match for match in matching(path) if _is_bystander(path) or not _is_bystander(match)]
    if not matches:
        raise InputError(f"{path} does not exist.")
    _check_outside_tables(matches)
    return [found for match in _in_natural_order(matches) for found in _contents(match)]


def _contents(path: Location) -> list[Any]:
    if path.is_file() or not path.is_dir():
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        return [FileSlice(path, partition=partition_of(str(path.absolute())))]
    if STORE.is_at(path):
        return [matrix.open(path)]
    inside = members(path)
    if form := table_format(path, inside):
        return table_files(path, form)
    if any(member.name == "zarr.json" for member in inside):
        raise InputError(f"{path} is a Zarr folder, but not a sparsemc store.")
    inside = _in_natural_order(m for m in inside if not _is_bystander(m))
    partition = partition_of(str(path.absolute() / "file"))
    found: list[Any] = []
    for member in inside:
        if member.is_file():
            found.append(FileSlice(member, partition=partition))
        elif not HOME.is_at(member):
            found += _contents(member)
    return found


def _is_bystander(member: Location) -> bool:
    """Spark leaves _SUCCESS and .crc files beside the data, Excel leaves locks, and we leave skipped lines."""
    return member.name.startswith((".", "_", "~$")) or member.name.endswith((".bad-lines", "_$folder$"))


def _in_natural_order(paths: Iterable[Location]) -> list[Location]:
    """Sort so that part-2 comes before part-10: order decides which repeat is the latest."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(path)))


def partition_of(file: str) -> tuple[tuple[str, Any], ...]:
    """Hive and Spark keep a column in the names of folders, such as `date=2024-01-01`, and not in the files."""
    folders = PurePosixPath(file).parts[:-1]
    found = {unquote(match[1]): unquote(match[2]) for match in map(_PARTITION.fullmatch, folders) if match}
    return tuple((name, _typed(value)) for name, value in found.items())


def _typed(value: str) -> str | int | None:
    if value == "__HIVE_DEFAULT_PARTITION__":
        return None
    return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) else value


def _format_of(folder: Location) -> str | None:
    marks = [folder / name for name in ("_delta_log", ".hoodie", "metadata")]
    try:
        return table_format(folder, [mark for mark in marks if mark.is_dir()])
    except PermissionError:  # the user may read only what is below it
        return None


def _check_outside_tables(paths: list[Location]) -> None:
    """Refuse some of a table's folders or files, among which only its log can tell the current ones."""
    above = {path.absolute().parent for path in paths}
    while above:
        for folder in above:
            if form := _format_of(folder):
                raise InputError(
                    f"{paths[0]} is inside the {form} table {folder}, which also holds removed rows. "
                    "Give the table's own folder."
                )
        inner = [
            folder for folder in above if "=" in folder.name or folder.name == "data" or len(folder.name) == 2
        ]
        above = {folder.parent for folder in inner}
