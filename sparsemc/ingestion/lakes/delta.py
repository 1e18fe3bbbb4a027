"""The data files of a Delta table's current version."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.ingestion.lakes.storage import locate_uri, storage_options
from sparsemc.ingestion.slices import Column, FileSlice, Member
from sparsemc.store.files import members
from sparsemc.store.locations import Location

# The reader features that leave a table's rows to its Parquet files, its deletion vectors and its column mapping.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}


def delta_files(root: Location) -> list[FileSlice]:
    from deltalake import DeltaTable

    options = storage_options(root)
    if options.get("endpoint", "").startswith("http:"):
        options["allow_http"] = "true"
    table = DeltaTable(str(root.absolute()), storage_options=options)
    features = set(table.protocol().reader_features or ())
    if unknown := features - _KNOWN_FEATURES:
        raise InputError(
            f"{root} uses the Delta feature {min(unknown)}. Export its current version as Parquet."
        )
    metadata, columns = table.metadata(), _columns(table)
    deleted = _deletion_vectors(table) if "deletionVectors" in features else {}
    actions = pa.table(table.get_add_actions(flatten=False))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    files = []
    for action in actions.select(["path", *["partition"] * bool(metadata.partition_columns)]).to_pylist():
        path = _file_at(root, action["path"])
        member = Member(str(root.absolute()), str(metadata.id), columns, deleted.pop(path.resolve(), b""))
        files.append(FileSlice(path, partition=tuple(action.get("partition", {}).items()), member=member))
    if deleted:
        raise InputError(f"{root} marks rows as deleted in {min(deleted)}, which is not among its files.")
    return files


def _columns(table: Any) -> tuple[Column, ...]:
    """Return the columns that are in the files, as opposed to their folders' names."""
    metadata = table.metadata()
    is_by_id = metadata.configuration.get("delta.columnMapping.mode") == "id"
    return tuple(
        Column(
            field["name"],
            (field["metadata"].get("delta.columnMapping.physicalName", field["name"]),),
            field["metadata"].get("delta.columnMapping.id") if is_by_id else None,
        )
        for field in json.loads(table.schema().to_json())["fields"]
        if field["name"] not in metadata.partition_columns
    )


def _deletion_vectors(table: Any) -> dict[Location, bytes]:
    """Return each file's deleted rows. Partitions may have files of one name, so the whole path is the key."""
    return {
        locate_uri(unquote(uri.as_py())).resolve(): np.flatnonzero(
            ~kept.values.to_numpy(zero_copy_only=False)
        ).tobytes()
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _file_at(root: Location, uri: str) -> Location:
    return locate_uri(unquote(uri)) if ":/" in uri else root / unquote(uri)


def added_files(root: Location) -> Iterator[tuple[Location, bool]]:
    """Yield the files that the log's commits add, the latest first, each with whether its commit removed none."""
    commits = (file for file in members(root / "_delta_log") if file.name.removesuffix(".json").isdecimal())
    for commit in sorted(commits, key=lambda file: file.name, reverse=True):
        actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line.strip()]
        is_append = not any("remove" in action for action in actions)
        yield from ((_file_at(root, one["add"]["path"]), is_append) for one in actions if "add" in one)
