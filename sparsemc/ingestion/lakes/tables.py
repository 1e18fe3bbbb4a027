"""The data files of a Delta or Iceberg table's current version. Its folder also holds those of earlier ones."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparsemc.errors import InputError, SparsemcError
from sparsemc.ingestion.slices import Column, FileSlice, Member
from sparsemc.store.files import members
from sparsemc.store.locations import Location, Remote, locate
from sparsemc.store.s3_settings import current_settings

_DELTA_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_METADATA = re.compile(r"v?(\d+)[-.].*metadata\.json(\.gz)?")
_ICEBERG_OPTIONS = {
    "endpoint": "s3.endpoint",
    "region": "s3.region",
    "access_key_id": "s3.access-key-id",
    "secret_access_key": "s3.secret-access-key",
    "session_token": "s3.session-token",
}


def table_format(folder: Location, inside: list[Location]) -> str | None:
    """Return the format of the table that a folder with these members is, if it is one."""
    names = {member.name for member in inside}
    if "_delta_log" in names:
        return "Delta"
    if ".hoodie" in names:
        return "Hudi"
    return "Iceberg" if "metadata" in names and _iceberg_versions(folder) else None


def is_iceberg_metadata(file: Location) -> bool:
    return file.parent.name == "metadata" and bool(_METADATA.fullmatch(file.name))


def table_files(path: Location, form: str) -> list[FileSlice]:
    """Return the files in the order in which they were added. Iceberg's `path` may be a file of metadata."""
    if form == "Hudi":
        raise InputError(
            f"{path} is a Hudi table, whose folder also holds replaced rows. Export its current version as Parquet."
        )
    with _explained(path, form):
        return _delta_files(path) if form == "Delta" else _iceberg_files(path)


@contextlib.contextmanager
def _explained(path: Location, form: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        extra = "deltalake" if form == "Delta" else "pyiceberg"
        raise InputError(
            f"{path} is a table in the {form} format, whose folder also holds removed rows. To read its "
            f"current version, run: pip install 'sparsemc[{extra}]'"
        ) from None
    except SparsemcError:
        raise
    except Exception as error:  # each layer of these libraries has its own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot read the {form} table {path}: {reason}.") from None


def _storage_options(path: Location) -> dict[str, str]:
    if not isinstance(path, Remote):
        return {}
    settings = current_settings()
    options = {
        "endpoint": settings.endpoint,
        "region": settings.region or "us-east-1",
        **dict(settings.credentials),
    }
    return {name: option for name, option in options.items() if option}


def _delta_files(root: Location) -> list[FileSlice]:
    from deltalake import DeltaTable

    options = _storage_options(root)
    if options.get("endpoint", "").startswith("http:"):
        options["allow_http"] = "true"
    table = DeltaTable(str(root.absolute()), storage_options=options)
    features = set(table.protocol().reader_features or ())
    if unknown := features - _DELTA_FEATURES:
        raise InputError(
            f"{root} uses the Delta feature {min(unknown)}. Export its current version as Parquet."
        )
    partitioned = table.metadata().partition_columns
    columns = tuple(
        Column(field["name"], field["metadata"].get("delta.columnMapping.physicalName", field["name"]))
        for field in json.loads(table.schema().to_json())["fields"]
        if field["name"] not in partitioned
    )
    deleted = _deletion_vectors(table) if "deletionVectors" in features else {}
    actions = pa.table(table.get_add_actions(flatten=False))
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    files = []
    for action in actions.select(["path", *["partition"] * bool(partitioned)]).to_pylist():
        path = _located(action["path"]) if ":/" in action["path"] else root / unquote(action["path"])
        member = Member(str(root.absolute()), columns, deleted.pop(path.name, b""))
        files.append(FileSlice(path, partition=tuple(action.get("partition", {}).items()), member=member))
    if deleted:
        raise InputError(f"{root} marks rows as deleted in {min(deleted)}, which is not among its files.")
    return files


def _deletion_vectors(table: Any) -> dict[str, bytes]:
    """Return the deleted rows under the name of their file, which is unique in a table."""
    return {
        _located(uri.as_py()).name: np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False)).tobytes()
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for uri, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _located(uri: str, *, is_quoted: bool = True) -> Location:
    return locate(re.sub(r"^file:(//)?", "", unquote(uri) if is_quoted else uri))


def _iceberg_versions(root: Location) -> list[tuple[int, Location]]:
    matches = ((_METADATA.fullmatch(file.name), file) for file in members(root / "metadata"))
    return [(int(match[1]), file) for match, file in matches if match]


def _current_metadata(root: Location) -> Location:
    """Only a catalogue knows which of two writers won, so a tie is a stop."""
    versions = _iceberg_versions(root)
    highest = max(number for number, _ in versions)
    latest = [file for number, file in versions if number == highest]
    if len(latest) > 1:
        raise InputError(
            f"{root} has {len(latest)} versions numbered {highest}. Give the metadata file that your catalogue "
            f"names, such as {latest[0]}."
        )
    return latest[0]


def _iceberg_files(path: Location) -> list[FileSlice]:
    from pyiceberg.table import StaticTable

    metadata = path if is_iceberg_metadata(path) else _current_metadata(path)
    options = {_ICEBERG_OPTIONS[name]: option for name, option in _storage_options(path).items()}
    table = StaticTable.from_metadata(str(metadata.absolute()), options)
    columns = tuple(Column(field.name, field.name, field.field_id) for field in table.schema().fields)
    snapshot = table.current_snapshot()
    added = {
        entry.data_file.file_path: entry.sequence_number or 0
        for manifest in (snapshot.manifests(table.io) if snapshot else ())
        for entry in manifest.fetch_manifest_entry(table.io)
    }

    @functools.lru_cache(16)
    def deletes(uri: str) -> pa.Table:
        with _located(uri, is_quoted=False).open("rb") as file:
            return pq.read_table(file, columns=["file_path", "pos"])

    files = []
    for task in sorted(table.scan().plan_files(), key=lambda t: (added[t.file.file_path], t.file.file_path)):
        if others := {file.file_format.name for file in (task.file, *task.delete_files)} - {"PARQUET"}:
            raise InputError(f"{path} has {min(others)} files. Export its current version as Parquet.")
        is_own = pc.field("file_path") == task.file.file_path
        rows = [deletes(file.file_path).filter(is_own)["pos"].to_numpy() for file in task.delete_files]
        deleted = np.unique(np.concatenate([np.empty(0, np.int64), *rows])).tobytes()
        member = Member(str(metadata.parent.parent.absolute()), columns, deleted)
        files.append(FileSlice(_located(task.file.file_path, is_quoted=False), member=member))
    return files
