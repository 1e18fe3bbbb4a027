"""The hashes under which a ledger knows paths. A path may hold an id, as in `user_id=7`, so it is never a key."""

import re
from pathlib import PurePosixPath

from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.listing import partition_of

# Spark names a file part-00000-UUID, sometimes with a task id before the UUID, and PyArrow names it HEX-0.
_WRITE_ID = re.compile(
    r"part-\d+-(tid-\d+-)?(?P<spark>[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})|(?P<arrow>[0-9a-f]{32})-\d+\."
)


def path_key(path: str) -> str:
    return fingerprint(path, lasting=True)


def is_of_dataset(path: str) -> bool:
    """Say whether a file is one of those that Spark, Dask or Hive write together, and overwrite together."""
    name = PurePosixPath(path)
    return "=" in name.parent.name or bool(re.match(r"part[-._]|\d{6}_\d", name.name))


def dataset_key(path: str) -> str:
    """Return the key of what is rewritten with a file: its folder if it is of a dataset, and else itself."""
    return path_key(path.rpartition("/")[0] if is_of_dataset(path) else path)


def write_id(path: str) -> str | None:
    """Return the UUID that Spark, or PyArrow, puts in the names of all the files of one write."""
    found = _WRITE_ID.match(PurePosixPath(path).name)
    return found and (found["spark"] or found["arrow"])


def partition_key(path: str) -> str:
    return fingerprint(partition, lasting=True) if (partition := partition_of(path)) else ""


def member_key(dataset: str, path_in_table: str) -> str:
    """Return the key of a table's file, which stays when the table is moved."""
    return fingerprint(dataset, path_in_table, lasting=True)


def table_keys(path: str, table_id: str) -> dict[str, str]:
    return {
        "id": table_id and path_key(table_id),
        "path": path_key(path),
        "name": path_key(PurePosixPath(path).name),
    }
