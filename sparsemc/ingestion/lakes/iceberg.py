"""The data files of an Iceberg table's current version."""

import functools
import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparsemc.errors import InputError
from sparsemc.ingestion.lakes.storage import locate_uri, storage_options
from sparsemc.ingestion.slices import Column, FileSlice, Member
from sparsemc.store.files import members
from sparsemc.store.locations import Location

_METADATA = re.compile(r"v?(\d+)[-.].*metadata\.json(\.gz)?")
_OPTION_NAMES = {
    "endpoint": "s3.endpoint",
    "region": "s3.region",
    "access_key_id": "s3.access-key-id",
    "secret_access_key": "s3.secret-access-key",
    "session_token": "s3.session-token",
}


def is_iceberg_metadata(file: Location) -> bool:
    return file.parent.name == "metadata" and bool(_METADATA.fullmatch(file.name))


def iceberg_versions(root: Location) -> dict[Location, int]:
    """Return a table's metadata files, with their numbers."""
    matches = ((file, _METADATA.fullmatch(file.name)) for file in members(root / "metadata"))
    return {file: int(match[1]) for file, match in matches if match}


def iceberg_files(path: Location) -> list[FileSlice]:
    """Return the files in the order in which they were added. `path` is a table's folder or a metadata file."""
    metadata = path if is_iceberg_metadata(path) else _current_metadata(path)
    table = _opened(metadata)
    mapping = {field.field_id: tuple(field.names) for field in table.name_mapping() or ()}
    columns = tuple(
        Column(field.name, mapping.get(field.field_id) or (field.name,), field.field_id)
        for field in table.schema().fields
    )
    snapshot, appends = table.current_snapshot(), _appends(table)
    entries = {
        entry.data_file.file_path: entry
        for manifest in (snapshot.manifests(table.io) if snapshot else ())
        for entry in manifest.fetch_manifest_entry(table.io)
    }

    @functools.lru_cache(16)
    def deletes(uri: str) -> pa.Table:
        with locate_uri(uri).open("rb") as file:
            return pq.read_table(file, columns=["file_path", "pos"])

    def order(task: Any) -> tuple[int, str]:
        return entries[task.file.file_path].sequence_number or 0, task.file.file_path

    files, root = [], str(metadata.parent.parent.absolute())
    for task in sorted(table.scan().plan_files(), key=order):
        if others := {file.file_format.name for file in (task.file, *task.delete_files)} - {"PARQUET"}:
            raise InputError(f"{path} has {min(others)} files. Export its current version as Parquet.")
        is_own = pc.field("file_path") == (uri := task.file.file_path)
        rows = [deletes(file.file_path).filter(is_own)["pos"].to_numpy() for file in task.delete_files]
        deleted = np.unique(np.concatenate([np.empty(0, np.int64), *rows])).tobytes()
        is_appended = entries[uri].snapshot_id in appends
        member = Member(root, str(table.metadata.table_uuid), columns, deleted, is_appended)
        files.append(FileSlice(locate_uri(uri), partition=_partition(table, task.file), member=member))
    return files


def _opened(metadata: Location) -> Any:
    from pyiceberg.table import StaticTable

    options = {_OPTION_NAMES[name]: option for name, option in storage_options(metadata).items()}
    return StaticTable.from_metadata(str(metadata.absolute()), options)


def _current_metadata(root: Location) -> Location:
    """Return the highest-numbered version. Where another may be the current one, only a catalogue can tell."""
    versions = iceberg_versions(root)
    files_per_number = Counter(versions.values())
    lowest, highest = min(files_per_number), max(files_per_number)
    # A table that is created again counts from 0, so its numbers are the lowest, or are there twice.
    twice = max((number for number, files in files_per_number.items() if files > 1), default=None)
    tables = {
        file: _opened(file).metadata
        for file, number in versions.items()
        if number in (lowest, twice, highest)
    }
    latest = max(tables, key=lambda file: tables[file].last_updated_ms)
    if len({table.table_uuid for table in tables.values()}) > 1:
        raise InputError(
            f"{root} holds the metadata of several tables, as when one is dropped and created again. Remove the "
            f"dropped table's, or give the metadata file that your catalogue names, such as {latest}."
        )
    if twice == highest:
        raise InputError(
            f"{root} has {files_per_number[highest]} versions numbered {highest}. Give the metadata file that "
            f"your catalogue names, such as {latest}."
        )
    return max(versions, key=versions.__getitem__)


def _appends(table: Any) -> set[int]:
    """Return the snapshots that only add rows. pyiceberg's `overwrite` is a deletion and then an append."""
    snapshots = table.snapshots()
    operations = {one.snapshot_id: one.summary and one.summary.operation.value for one in snapshots}
    return {
        one.snapshot_id
        for one in snapshots
        if operations[one.snapshot_id] == "append"
        and operations.get(one.parent_snapshot_id) not in ("delete", "overwrite")
    }


def _partition(table: Any, file: Any) -> tuple[tuple[str, Any], ...]:
    """Return the columns that have one value in a file. One that was migrated from Hive does not store them."""
    from pyiceberg.io.pyarrow import schema_to_pyarrow
    from pyiceberg.transforms import IdentityTransform

    columns = {column.field_id: column for column in table.schema().fields}
    return tuple(
        (column.name, pa.scalar(file.partition[k], schema_to_pyarrow(column.field_type)).as_py())
        for k, field in enumerate(table.specs()[file.spec_id].fields)
        if isinstance(field.transform, IdentityTransform) and (column := columns.get(field.source_id))
    )
