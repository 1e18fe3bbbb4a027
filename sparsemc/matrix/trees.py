"""Trees of arrays, ids, views and state, written as Zarr groups."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.cache import Cache, Lease
from sparsemc.execution.memory import Holding
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.block import Block, StoredBlock, write_block
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import Ids, read_ids, write_ids
from sparsemc.matrix.passes import each, run_pass
from sparsemc.matrix.pieces import Held, Piece, StoredArray
from sparsemc.matrix.state import ColumnState, RowState, slice_bounds, slice_length
from sparsemc.matrix.view import View
from sparsemc.store.arrays import (
    read_array,
    read_attributes,
    write_array,
    write_chunk,
    write_group,
    write_metadata,
)
from sparsemc.store.files import flush_tree
from sparsemc.store.locations import Location, write_parts
from sparsemc.store.mapping import Mapped, mapped_file
from sparsemc.store.tables import check_parquet

# In bytes. What is in memory travels with every task that needs it.
_SMALL = 4 << 20
_ENTRY_BYTES = 16


class Group(dict[str, Any]):
    """Its arrays, ids, views, state, tables and groups are members. All else is an attribute, in JSON."""


def write_tree(path: Location, group: Group) -> None:
    path.mkdir(exist_ok=True)
    members, plain = {}, {}
    for name, value in group.items():
        if isinstance(value, np.ndarray | RowState | View | Ids | FeatureTable | Group):
            members[name] = _write_member(path / name, value)
        else:
            plain[name] = value.item() if isinstance(value, np.generic) else value
    write_group(path, attributes={**plain, "members": members})


def _write_member(path: Location, part: Any) -> dict[str, Any]:
    if isinstance(part, np.ndarray):
        write_array(path, part)
        return {"holds": "array", "length": len(part)}
    if isinstance(part, ColumnState):
        # One array, whose chunks are the slices.
        chunk_rows = min(slice_length(len(part)), max(len(part), 1))
        path.mkdir(exist_ok=True)
        run_pass(write_chunk, path, each(range(len(part.pieces))), part, chunk_rows)
        write_metadata(path, part.shape, part.dtype, chunk_rows)
        return {"holds": "columns", "shape": list(part.shape), "dtype": part.dtype.name}
    if isinstance(part, Ids):
        write_ids(path, part.text)
        return {"holds": "ids", "length": len(part), "type": part.type}
    if isinstance(part, FeatureTable):
        write_parts(_table_file(path), part.content)
        return {"holds": "table", "bytes": part.content.size}
    if not isinstance(part, RowState | View):
        write_tree(path, part)
        return {"holds": "group"}
    write_group(path)
    paths = each([path / f"{k:06}" for k in range(len(part.pieces))])
    record = {"bounds": part.bounds.tolist(), "shape": list(part.shape)}
    if isinstance(part, RowState):
        run_pass(write_array, paths, part)
        return {"holds": "rows", **record, "dtype": part.dtype.name}
    entries, beside = zip(*run_pass(_write_entries, paths, part, part.shape[1]), strict=True)
    return {"holds": "entries", **record, "entries": entries, "beside": beside}


def _table_file(path: Location) -> Location:
    return path.parent / f"{path.name}.parquet"


def _write_entries(path: Location, block: Block, cols: int) -> tuple[int, list[str]]:
    write_block(path, block, cols)
    # A worker on another machine must flush its own.
    flush_tree(path)
    return len(block.indices), sorted(block.beside)


def read_tree(path: Location) -> Group:
    group = Group(read_attributes(path))
    for name, record in group.pop("members").items():
        group[name] = _read_member(path / name, record)
    return group


def _read_member(path: Location, record: dict[str, Any]) -> Any:
    if record["holds"] == "array":
        return read_array(path, record["length"])
    if record["holds"] == "ids":
        return read_ids([(path, record["length"])], record["type"])
    if record["holds"] == "group":
        return read_tree(path)
    if record["holds"] == "table":
        if not _table_file(path).is_file() or _table_file(path).stat().st_size != record["bytes"]:
            check_parquet(_table_file(path))
        return FeatureTable(mapped_file(_table_file(path)))
    bounds, shape, lease = _bounds(record), record["shape"], Lease()
    pieces: Sequence[Piece] = _pieces(path, record, lease.family)
    is_state = record["holds"] in ("rows", "columns")
    size = (
        math.prod(shape) * np.dtype(record["dtype"]).itemsize
        if is_state
        else _ENTRY_BYTES * sum(record["entries"])
    )
    owner: object = lease
    # What is in memory, or mapped, outlives its folder, which a later run may replace.
    executor = current_runtime().executor
    fits = size <= (_SMALL if executor.is_remote else executor.state_limit())
    if fits and record["holds"] == "columns":
        whole = read_array(path, shape[0])
        parts = [Held(part) for part in np.split(whole, bounds[1:-1])]
        return ColumnState(parts, bounds, tuple(shape[1:]), record["dtype"], Holding(size), whole)
    # A request needs one block of the rows, so the rest are left as they are on the disk.
    if (size > _SMALL or not fits) and (mapped := Mapped.of(path)):
        pieces = _pieces(mapped, record, lease.family)  # type: ignore[arg-type]
    elif fits:
        pieces, owner = [Held(piece.load(Cache())) for piece in pieces], Holding(size)
    if is_state:
        return (RowState if record["holds"] == "rows" else ColumnState)(
            pieces, bounds, tuple(shape[1:]), record["dtype"], owner
        )
    return View(pieces, bounds, shape[1], np.array(record["entries"]), owner)


def _bounds(record: dict[str, Any]) -> Array:
    return slice_bounds(record["shape"][0]) if record["holds"] == "columns" else np.array(record["bounds"])


def _pieces(path: Location, record: dict[str, Any], family: str) -> list[StoredArray | StoredBlock]:
    if record["holds"] == "columns":
        parts = itertools.pairwise(_bounds(record).tolist())
        return [StoredArray(path, record["shape"][0], family, k, part) for k, part in enumerate(parts)]
    beside = record.get("beside") or [()] * len(record["bounds"])
    return [
        StoredArray(path / f"{k:06}", rows, family, k)
        if record["holds"] == "rows"
        else StoredBlock(
            path / f"{k:06}", rows, record["shape"][1], record["entries"][k], family, k, tuple(beside[k])
        )
        for k, rows in enumerate(np.diff(record["bounds"]).tolist())
    ]


def stored_pieces(path: Location) -> Iterator[StoredBlock | StoredArray]:
    """Yield each block and each array of a written tree. Ids and tables are read, and so checked, here."""
    for name, record in read_attributes(path)["members"].items():
        if record["holds"] == "group":
            yield from stored_pieces(path / name)
        elif record["holds"] == "array":
            yield StoredArray(path / name, record["length"], "", 0)
        elif record["holds"] == "ids":
            _read_member(path / name, record)
        elif record["holds"] == "table":
            check_parquet(_table_file(path / name))
        else:
            yield from _pieces(path / name, record, "")
