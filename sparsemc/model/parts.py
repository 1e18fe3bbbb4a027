"""Trees of dataclasses, arrays and row-side state, written as Zarr groups. No class is named on disk."""

import dataclasses
import types
import typing
import uuid
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.cache import LOCAL_CACHE, Lease
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.block import Block, StoredBlock, write_block
from sparsemc.matrix.ids import Ids, read_ids, write_ids
from sparsemc.matrix.passes import Held, Piece, each, run_pass
from sparsemc.matrix.state import RowState, StoredArray
from sparsemc.matrix.view import View
from sparsemc.store.arrays import read_array, read_attributes, write_array, write_group

Tree = TypeVar("Tree")


def write_parts(path: Path, tree: Any, attributes: dict[str, Any] | None = None) -> None:
    """Write each field as a member of a group, or as an attribute where JSON can hold it."""
    path.mkdir(exist_ok=True)
    members, plain = {}, {}
    for field in dataclasses.fields(tree):
        part = getattr(tree, field.name)
        if isinstance(part, np.ndarray | RowState | View | Ids) or dataclasses.is_dataclass(part):
            members[field.name] = _write_member(path / field.name, part)
        else:
            plain[field.name] = part
    write_group(path, attributes={**(attributes or {}), **plain, "members": members})


def _write_member(path: Path, part: Any) -> dict[str, Any]:
    if isinstance(part, np.ndarray):
        write_array(path, part)
        return {"holds": "array", "length": len(part)}
    if isinstance(part, Ids):
        write_ids(path, part.text)
        return {"holds": "ids", "length": len(part), "type": part.type}
    if not isinstance(part, RowState | View):
        write_parts(path, part)
        return {"holds": "group"}
    write_group(path)
    # A reader that loads blocks late must miss them, not find another model's, once this one is replaced.
    prefix = uuid.uuid4().hex[:8]
    paths = each([path / f"{prefix}-{k:06}" for k in range(len(part.pieces))])
    record = {"prefix": prefix, "bounds": part.bounds.tolist(), "shape": list(part.shape)}
    if isinstance(part, RowState):
        run_pass(write_array, paths, part)
        return {"holds": "rows", **record, "dtype": part.dtype.name}
    return {"holds": "pattern", **record, "entries": run_pass(_write_pattern, paths, part, part.shape[1])}


def _write_pattern(path: Path, block: Block, cols: int) -> int:
    write_block(path, Block(block.indptr, block.indices, np.ones(len(block.indices), np.int8)), cols)
    return len(block.indices)


def read_parts(path: Path, kind: type[Tree]) -> Tree:
    """Read what `write_parts` wrote. A field that was not written takes its default."""
    attributes, hints = read_attributes(path), typing.get_type_hints(kind)
    parts = {name: attributes[name] for name in hints if name in attributes}
    for name, record in attributes["members"].items():
        parts[name] = _read_member(path / name, record, hints[name])
    return kind(**parts)


def _read_member(path: Path, record: dict[str, Any], hint: Any) -> Any:
    if record["holds"] == "array":
        return read_array(path, record["length"])
    if record["holds"] == "ids":
        return read_ids([(path, record["length"])], record["type"])
    if record["holds"] == "group":
        return read_parts(path, typing.get_args(hint)[0] if isinstance(hint, types.UnionType) else hint)
    bounds, shape, lease = np.array(record["bounds"]), record["shape"], Lease()
    blocks = [(path / f"{record['prefix']}-{k:06}", int(rows), k) for k, rows in enumerate(np.diff(bounds))]
    if record["holds"] == "rows":
        size = np.prod(shape) * np.dtype(record["dtype"]).itemsize
        arrays = [StoredArray(home, rows, lease.family, k) for home, rows, k in blocks]
        return RowState(_loaded_if_small(arrays, size), bounds, tuple(shape[1:]), record["dtype"], lease)
    entries: Array = np.array(record["entries"])
    stored = [StoredBlock(home, rows, shape[1], int(entries[k]), lease.family, k) for home, rows, k in blocks]
    return View(_loaded_if_small(stored, 5 * entries.sum()), bounds, shape[1], entries, lease)


def _loaded_if_small(pieces: typing.Sequence[Piece], size: float) -> typing.Sequence[Piece]:
    """What is in memory outlives its folder, which a later run may replace."""
    if size > current_runtime().executor.state_limit():
        return pieces
    return [Held(piece.load(LOCAL_CACHE)) for piece in pieces]
