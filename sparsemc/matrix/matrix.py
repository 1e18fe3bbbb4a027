"""The observed matrix: a view, with its ids and what its values mean."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.cache import Lease
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.block import Block, StoredBlock
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import Ids, read_ids
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.view import View
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.locks import Lock
from sparsemc.store.snapshots import IdType, Kind, Segment, Snapshot, latest_snapshot, manifest_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Found = TypeVar("Found")


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """One snapshot of a store, or some of its entries.

    Attributes:
        timed: The view with times beside, if it has any.
        stored_blocks: The snapshot's blocks that its rows are, if not all.
        period: If it is merged from only some lines, they are those after the first time, until the second.
            Either may have a time for each row.
    """

    path: Location
    snapshot: Snapshot
    row_ids: Ids
    col_ids: Ids
    view: View
    timed: View | None = None
    stored_blocks: tuple[int, ...] | None = None
    period: tuple[Array | float, Array | float] | None = None
    row_features: FeatureTable | None = None
    col_features: FeatureTable | None = None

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
        return self.view.row_degrees(), column_sums(self.view.without_values())

    @property
    def entries(self) -> int:
        return int(self.degrees[0].sum())

    @property
    def is_whole(self) -> bool:
        """Whether it has all of its snapshot's lines."""
        return not self.period and self.entries == sum(block.entries for block in self.snapshot.blocks)

    @property
    def liked(self) -> "Matrix":
        """The entries that are a sign of liking: those above 0."""
        return self._positive or self

    @property
    def likes_any(self) -> bool:
        return self.value_range[1] > 0

    @functools.cached_property
    def value_range(self) -> tuple[float, float]:
        lows, highs = zip(*run_pass(_extremes, self.view), strict=True)
        return min(lows), max(highs)

    @functools.cached_property
    def _positive(self) -> "Matrix | None":
        return None if self.value_range[0] > 0 else self.where(_is_positive)

    def through(self, view: View) -> "Matrix":
        """Return the matrix that another view of the same rows shows. It has no times."""
        return dataclasses.replace(self, view=view, timed=None)

    def with_times(self, timed: View) -> "Matrix":
        """Return the matrix that another view of the same rows shows, with times beside."""
        return dataclasses.replace(self, view=timed.derive(_untimed), timed=timed)

    def with_values(self, view: View) -> "Matrix":
        """Return the matrix that a view of the same entries shows. It has no times."""
        changed = self.through(view)
        changed.__dict__["degrees"] = self.degrees
        return changed

    def with_features(self, rows: FeatureTable | None, cols: FeatureTable | None) -> "Matrix":
        if rows is self.row_features and cols is self.col_features:
            return self
        return dataclasses.replace(self, row_features=rows, col_features=cols)

    def where(self, choose: Callable[..., Array], *arguments: Any) -> "Matrix":
        """Return the entries for which `choose(block, *arguments)` is true, with arguments as in a pass."""
        timed = self.timed and self.timed.derive(_chosen, choose, *arguments, filters=True)
        view = self.view.derive(_chosen, choose, *arguments, filters=True)
        return dataclasses.replace(self, view=view, timed=timed)

    def sampled_blocks(self, entries: int) -> list[int]:
        """Return evenly spaced blocks with about this many entries between them, or all if the whole is near that."""
        count = len(self.view.pieces)
        wanted = math.ceil(count * entries / self.entries)
        return evenly_spaced(count if 2 * wanted > count else wanted, count)

    def sample(self, entries: int) -> "Matrix":
        return self.of_blocks(self.sampled_blocks(entries))

    def of_blocks(self, blocks: list[int]) -> "Matrix":
        bounds, count = self.view.bounds, len(self.view.pieces)
        if len(blocks) == count:
            return self
        rows = np.concatenate([np.arange(bounds[k], bounds[k + 1]) for k in blocks])
        row_ids = Ids(self.row_ids.text.take(rows), self.row_ids.type)
        timed = self.timed and self.timed.of_blocks(blocks)
        stored = tuple((self.stored_blocks or range(count))[k] for k in blocks)
        period: Any = self.period and tuple(
            end[rows] if isinstance(end, np.ndarray) else end for end in self.period
        )
        return dataclasses.replace(
            self,
            row_ids=row_ids,
            view=self.view.of_blocks(blocks),
            timed=timed,
            stored_blocks=stored,
            period=period,
        )

    def summary(self) -> dict[str, Any]:
        """Return the counts of the whole snapshot. `duplicates` is the lines that repeat a cell, unless in a window."""
        entries = sum(block.entries for block in self.snapshot.blocks)
        lines = sum(segment.lines for segment in self.snapshot.segments if not segment.retired)
        return {
            "rows": self.shape[0],
            "cols": self.shape[1],
            "entries": entries,
            "duplicates": lines - entries if self.snapshot.since is None else None,
            "skipped": self.snapshot.skipped,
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


def evenly_spaced(wanted: int, count: int) -> list[int]:
    return [(2 * k + 1) * count // (2 * wanted) for k in range(wanted)]


def per_matrix(measure: Callable[[Matrix], Found]) -> Callable[[Matrix], Found]:
    """Remember a measurement for as long as its matrix and the runtime last. It must not refer to the matrix."""

    @functools.wraps(measure)
    def remembered(data: Matrix) -> Found:
        kept = current_runtime().kept_for(data)
        if measure not in kept:
            kept[measure] = measure(data)
        found: Found = kept[measure]
        return found

    return remembered


def _chosen(block: Block, choose: Callable[..., Array], *arguments: Any) -> Block:
    return block.where(choose(block, *arguments))


def _is_positive(block: Block) -> Array:
    return np.asarray(block.data > 0)


def _extremes(block: Block) -> tuple[float, float]:
    return float(block.data.min(initial=np.inf)), float(block.data.max(initial=-np.inf))


def _untimed(block: Block) -> Block:
    return Block(*block.csr)


def stored_views(root: Location, snapshot: Snapshot, owner: object = None) -> tuple[View, View | None]:
    """Return a snapshot's blocks without their times, and with them if it has any."""
    # The lock tells `prune` that the snapshot is being read.
    owner = owner, Lock(manifest_of(root, snapshot.number))
    cols, records = snapshot.shape[1], snapshot.blocks
    bounds = np.cumsum([0, *(record.rows for record in records)])

    def view(timed: bool) -> View:
        lease = Lease()
        pieces = [
            StoredBlock(
                root / "blocks" / r.name,
                r.rows,
                cols,
                r.entries,
                lease.family,
                k,
                ("time",) * (timed and r.has_time),
            )
            for k, r in enumerate(records)
        ]
        return View(pieces, bounds, cols, np.array([record.entries for record in records]), (lease, owner))

    return view(False), view(True) if any(record.has_time for record in records) else None


def open(store: Address) -> Matrix:
    """Open the latest snapshot of a store. Later appends do not change what it holds."""
    root = locate(store).absolute()
    snapshot = latest_snapshot(root)
    if snapshot is None:
        raise InputError(f"The store {store} holds no data: its first ingest did not finish. Run it again.")
    return open_snapshot(root, snapshot)


def open_snapshot(root: Location, snapshot: Snapshot) -> Matrix:
    ids = stored_ids(root, snapshot.segments, (snapshot.row_type, snapshot.col_type))
    return Matrix(root, snapshot, *ids, *stored_views(root, snapshot))


def stored_ids(root: Location, segments: Sequence[Segment], types: tuple[IdType, IdType]) -> tuple[Ids, Ids]:
    rows = read_ids([(root / "segments" / s.name / "row_ids", s.new_rows) for s in segments], types[0])
    return rows, read_ids([(root / "segments" / s.name / "col_ids", s.new_cols) for s in segments], types[1])
