"""The observed matrix: a view, with its ids and what its values mean."""

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.cache import Lease
from sparsemc.kernels.graph import count_occurrences
from sparsemc.matrix.block import Block, StoredBlock
from sparsemc.matrix.ids import Ids, read_ids
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.reductions import Total
from sparsemc.matrix.view import View
from sparsemc.store.snapshots import Kind, Snapshot, latest_snapshot

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Found = TypeVar("Found")


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """One snapshot of a store, or some of its entries."""

    path: Path
    snapshot: Snapshot
    row_ids: Ids
    col_ids: Ids
    view: View

    @property
    def shape(self) -> tuple[int, int]:
        return self.view.shape

    @property
    def kind(self) -> Kind:
        return self.snapshot.kind

    @property
    def largest(self) -> float:
        """A bound on the size of the values."""
        return max(block.largest for block in self.snapshot.blocks)

    @functools.cached_property
    def degrees(self) -> tuple[Array, Array]:
        """How many entries each row has, and each column."""
        cols = Total(self.shape[1], dtype=np.int64)
        return np.concatenate(run_pass(_count_entries, self.view, cols)), cols.value

    @property
    def entries(self) -> int:
        return int(self.degrees[0].sum())

    def through(self, view: View) -> "Matrix":
        return dataclasses.replace(self, view=view)

    def summary(self) -> dict[str, Any]:
        """Return the counts of the whole snapshot. `duplicates` is the lines that repeat a cell."""
        entries = int(self.view.stored_entries.sum())
        return {
            "rows": self.shape[0],
            "cols": self.shape[1],
            "entries": entries,
            "duplicates": sum(segment.lines for segment in self.snapshot.segments) - entries,
            "snapshot": self.snapshot.number,
            "kind": self.kind,
        }

    def to_scipy(self) -> "csr_array":
        """Gather all the entries in memory. Stored zeros are observations."""
        from scipy.sparse import csr_array

        blocks = [block for _, block in self.view.blocks()]
        indptr = np.concatenate([[0], *(block.degrees for block in blocks)]).cumsum()
        indices = np.concatenate([block.indices.view(np.int32) for block in blocks])
        return csr_array((np.concatenate([b.data for b in blocks], dtype=float), indices, indptr), self.shape)

    def __repr__(self) -> str:
        return "Matrix({rows:,} × {cols:,}, {entries:,} entries, {kind}, snapshot {snapshot})".format(
            **self.summary()
        )


def per_matrix(measure: Callable[[Matrix], Found]) -> Callable[[Matrix], Found]:
    """Remember a measurement for as long as its matrix lives. The result must not refer to the matrix."""
    found: weakref.WeakKeyDictionary[Matrix, Found] = weakref.WeakKeyDictionary()

    @functools.wraps(measure)
    def remembered(data: Matrix) -> Found:
        if data not in found:
            found[data] = measure(data)
        return found[data]

    return remembered


def _count_entries(block: Block, cols: Array) -> Array:
    count_occurrences(block.indices, cols)
    return block.degrees


def stored_view(root: Path, snapshot: Snapshot, owner: object = None) -> View:
    lease, cols, records = Lease(), snapshot.shape[1], snapshot.blocks
    pieces = [
        StoredBlock(root / "blocks" / record.name, record.rows, cols, record.entries, lease.family, k)
        for k, record in enumerate(records)
    ]
    bounds = np.cumsum([0, *(record.rows for record in records)])
    return View(pieces, bounds, cols, np.array([record.entries for record in records]), (lease, owner))


def open(store: str | os.PathLike[str]) -> Matrix:
    """Open the latest snapshot of a store. Later appends do not change what it holds."""
    root = Path(store).absolute()
    snapshot = latest_snapshot(root)
    if snapshot is None:
        raise InputError(f"The store {store} holds no data: its first ingest did not finish. Run it again.")
    segments = [(root / "segments" / segment.name, segment) for segment in snapshot.segments]
    row_ids = read_ids([(path / "row_ids", s.new_rows) for path, s in segments], snapshot.row_type)
    col_ids = read_ids([(path / "col_ids", s.new_cols) for path, s in segments], snapshot.col_type)
    return Matrix(root, snapshot, row_ids, col_ids, stored_view(root, snapshot))
