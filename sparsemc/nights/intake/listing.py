"""Tonight's input files, under the keys by which the ledger knows them."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Any

from sparsemc.errors import InputError
from sparsemc.ingestion.digests import path_in_table
from sparsemc.ingestion.listing import expand
from sparsemc.ingestion.slices import FileSlice
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.paths import dataset_key, member_key, path_key, table_keys
from sparsemc.nights.updates import stamp_of
from sparsemc.store.locations import locate


@dataclass(frozen=True)
class InputFile:
    """`key` and `dataset` are as a part's `file` and `dataset`."""

    file: FileSlice
    key: str
    dataset: str
    stamp: str


def input_files(inputs: Any) -> list[FileSlice]:
    found = [
        source for one in (inputs if isinstance(inputs, list | tuple) else [inputs]) for source in expand(one)
    ]
    for source in found:
        if not isinstance(source, FileSlice) or (
            isinstance(source.path, Path) and not S_ISREG(source.path.stat().st_mode)
        ):
            raise InputError(
                "nightly knows its input by content, so it reads only files, and no stores or pipes."
            )
    files = (dataclasses.replace(source, path=source.path.absolute()) for source in found)
    return list({file.path: file for file in files}.values())


def keyed(files: Sequence[FileSlice], ledger: Ledger) -> tuple[dict[str, InputFile], Ledger]:
    """Return the files by key, and the ledger with any new or moved tables noted."""
    ids = {file.member.table: file.member.table_id for file in files if file.member}
    tonight = {path: table_keys(path, table_id) for path, table_id in ids.items()}
    datasets, found = _table_datasets(tonight, ledger.tables), {}
    for file in files:
        dataset = datasets[file.member.table] if file.member else dataset_key(file.name)
        key = member_key(dataset, path_in_table(file)) if file.member else path_key(file.name)
        found[key] = InputFile(file, key, dataset, stamp_of(file))
    tables = ledger.tables | {dataset: tonight[path] for path, dataset in datasets.items()}
    return found, dataclasses.replace(ledger, tables=tables)


def is_gone(part: Part, listed: Collection[str]) -> bool:
    """Say whether a part's file was deleted. A night may be given only its new files, so it is looked for."""
    is_its_path = path_key(part.path) == part.file
    return part.file not in listed and not (is_its_path and locate(part.path).is_file())


def _table_datasets(tonight: dict[str, dict[str, str]], known: dict[str, dict[str, str]]) -> dict[str, str]:
    """A table is known by its id if it has moved, and by its path if it was created again.

    A ledger of format 2 has no ids, so there the name of the table's folder stands in.
    """
    datasets: dict[str, str] = {}
    for by in ("id", "path", "name"):
        free = {
            keys[by]: dataset
            for dataset, keys in known.items()
            if dataset not in datasets.values() and not (by == "name" and keys["id"])
        }
        datasets = {path: free[keys[by]] for path, keys in tonight.items() if keys[by] in free} | datasets
    return {path: datasets.get(path, keys["id"]) for path, keys in tonight.items()}
