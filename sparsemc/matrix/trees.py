"""Trees of arrays, ids, views and row-side state, written as Zarr groups."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparsemc.execution.cache import Cache, Lease
from sparsemc.execution.memory import Holding
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.block import Block, StoredBlock, write_block
from sparsemc.matrix.ids import Ids, read_ids, write_ids
from sparsemc.matrix.passes import Held, Piece, each, run_pass
from sparsemc.matrix.state import RowState, StoredArray
from sparsemc.matrix.view import View
from sparsemc.store.arrays import read_array, read_attributes, write_array, write_group
from sparsemc.store.locations import Location


class Group(dict[str, Any]):
    """Its arrays, ids, views, row-side state and groups are members. All else is an attribute, in JSON."""


def write_tree(path: Location, group: Group) -> None:
    path.mkdir(exist_ok=True)
    members, plain = {}, {}
    for name, value in group.items():
        if isinstance(value, np.ndarray | RowState | View | Ids | Group):
            members[name] = _write_member(path / name, value)
        else:
            plain[name] = value.item() if isinstance(value, np.generic) else value
    write_group(path, attributes={**plain, "members": members})


def _write_member(path: Location, part: Any) -> dict[str, Any]:
    if isinstance(part, np.ndarray):
        write_array(path, part)
        return {"holds": "array", "length": len(part)}
    if isinstance(part, Ids):
        write_ids(path, part.text)
        return {"holds": "ids", "length": len(part), "type": part.type}
    if not isinstance(part, RowState | View):
        write_tree(path, part)
        return {"holds": "group"}
    write_group(path)
    paths = each([path / f"{k:06}" for k in range(len(part.pieces))])
    record = {"bounds": part.bounds.tolist(), "shape": list(part.shape)}
    if isinstance(part, RowState):
        run_pass(write_array, paths, part)
        return {"holds": "rows", **record, "dtype": part.dtype.name}
    entries = run_pass(_write_pattern, paths, part.without_values(), part.shape[1])
    return {"holds": "pattern", **record, "entries": entries}


def _write_pattern(path: Location, block: Block, cols: int) -> int:
    write_block(path, Block(block.indptr, block.indices, np.ones(len(block.indices), np.int8)), cols)
    return len(block.indices)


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
    bounds, shape, lease = np.array(record["bounds"]), record["shape"], Lease()
    pieces: Sequence[Piece] = _pieces(path, record, lease.family)
    is_state = record["holds"] == "rows"
    size = math.prod(shape) * np.dtype(record["dtype"]).itemsize if is_state else 5 * sum(record["entries"])
    owner: object = lease
    # What is in memory outlives its folder, which a later run may replace.
    if size <= current_runtime().executor.state_limit():
        pieces, owner = [Held(piece.load(Cache())) for piece in pieces], Holding(size)
    if is_state:
        return RowState(pieces, bounds, tuple(shape[1:]), record["dtype"], owner)
    return View(pieces, bounds, shape[1], np.array(record["entries"]), owner)


def _pieces(path: Location, record: dict[str, Any], family: str) -> list[StoredArray | StoredBlock]:
    return [
        StoredArray(path / f"{k:06}", rows, family, k)
        if record["holds"] == "rows"
        else StoredBlock(path / f"{k:06}", rows, record["shape"][1], record["entries"][k], family, k)
        for k, rows in enumerate(np.diff(record["bounds"]).tolist())
    ]


def stored_pieces(path: Location) -> Iterator[StoredBlock | tuple[Location, int]]:
    """Yield each block of a written tree, and each array with its length. Ids are read, and so checked, here."""
    for name, record in read_attributes(path)["members"].items():
        if record["holds"] == "group":
            yield from stored_pieces(path / name)
        elif record["holds"] == "array":
            yield path / name, record["length"]
        elif record["holds"] == "ids":
            _read_member(path / name, record)
        else:
            for piece in _pieces(path / name, record, ""):
                yield piece if isinstance(piece, StoredBlock) else (piece.path, piece.length)
