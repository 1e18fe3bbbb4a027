"""Finding the files that a path stands for."""

import logging
import os
import re
from collections.abc import Iterable
from typing import Any

from sparsemc.errors import InputError
from sparsemc.ingestion.roles import known_role
from sparsemc.matrix import matrix
from sparsemc.store.files import matching, members
from sparsemc.store.formats import HOME, STORE
from sparsemc.store.locations import Location, Remote, locate

log = logging.getLogger(__name__)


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
        _check_partitions(path, inside)
        return [found for member in inside for found in expand(member)]
    if path.exists():
        return [path]
    matches = [match for match in matching(path) if _is_bystander(path) or not _is_bystander(match)]
    if not matches:
        raise InputError(f"{path} does not exist.")
    return [found for match in _in_natural_order(matches) for found in expand(match)]


def _check_partitions(folder: Location, inside: list[Location]) -> None:
    """Hive and Spark keep a column in the names of folders, such as `date=2024-01-01`, and not in the files."""
    first = next((member for member in inside if "=" in member.name and member.is_dir()), None)
    if first is None:
        return
    key = first.name.partition("=")[0]
    if known_role(key) in ("row", "col", "value"):
        raise InputError(
            f"{folder} is partitioned by {key}, and folders' names are not read. Save the data with that column "
            f"in the files. If it is there already, name them with a pattern such as '{folder}/*/*'."
        )
    if "=" not in folder.name:
        log.info("%s is partitioned by %s. Only the columns in its files are read.", folder, key)
