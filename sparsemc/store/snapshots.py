"""A store's numbered manifests, and the transaction that adds one."""

import contextlib
import dataclasses
import itertools
import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Literal, Self, TypeAlias

from sparsemc.errors import DamagedError, InputError, SparsemcError
from sparsemc.store.arrays import group_metadata, read_attributes
from sparsemc.store.exclusive import write_if_absent
from sparsemc.store.files import (
    TEMPORARY_PREFIX,
    flush,
    is_vacant,
    making_folder,
    members,
    remove,
    write_whole,
)
from sparsemc.store.formats import STORE
from sparsemc.store.locations import Location
from sparsemc.store.locks import Lock

Kind: TypeAlias = Literal["values", "counts", "events"]
RepeatRule: TypeAlias = Literal["last", "sum", "mean", "error"]
IdType: TypeAlias = Literal["string", "int64", "uint64"]

# A failure to tidy up must not hide how a job ended: one that committed and then failed would be run again.
_UNTIDY = (OSError, SparsemcError)


@dataclass(frozen=True)
class Segment:
    """A stretch of the log, and how many ids it introduced. If `retired`, only its ids count.

    Attributes:
        event_types: What the numbers in its array `event` stand for.
        part: The name of the part of a nightly home's ledger that brought it. What follows is for homes too.
        number: With a line's index, it makes the line's number, which never changes.
        indexed_lines: If some lines are gone, how many there were. An array `index` then has the others' indices.
        is_dropped: Its lines do not count, and are kept for a rollback. They share a `number` with those that do.
        order: Its place in the log, which decides between repeats of a cell.
        batch: Shared by the segments that were taken together, and higher for later ones.
        times: The earliest and the latest, if any is known.
        time_step: What they are all multiples of: a day, a second, or 0.001. It is 0 until it is measured.
    """

    name: str
    source: str
    lines: int
    new_rows: int
    new_cols: int
    has_value: bool
    has_time: bool
    part: str = ""
    retired: bool = False
    event_types: tuple[str, ...] = ()
    has_event_id: bool = False
    number: int = 0
    indexed_lines: int = 0
    is_dropped: bool = False
    order: int = 0
    batch: int = 0
    times: tuple[float, ...] = ()
    time_step: float = 0

    def __post_init__(self) -> None:
        for name in ("event_types", "times"):
            object.__setattr__(self, name, tuple(getattr(self, name)))  # JSON gives a list

    @property
    def array_names(self) -> list[str]:
        optional = {"value": self.has_value, "time": self.has_time, "event": bool(self.event_types)}
        optional |= {"event_id": self.has_event_id, "index": bool(self.indexed_lines)}
        return ["row", "col", *(name for name, is_there in optional.items() if is_there)]


@dataclass(frozen=True)
class BlockRecord:
    name: str
    rows: int
    entries: int
    largest: float
    has_time: bool


@dataclass(frozen=True)
class Snapshot:
    number: int
    kind: Kind
    repeat_rule: RepeatRule
    row_type: IdType
    col_type: IdType
    segments: tuple[Segment, ...]
    blocks: tuple[BlockRecord, ...]
    wide: bool  # it came as a table with blanks, not as a log
    skipped: int = 0  # the bad lines of the ingest that made it
    since: float | None = None  # the blocks leave out lines of an earlier time
    ledger: dict[str, Any] | None = None  # a nightly home's, which so changes in one step with the data
    event_weights: dict[str, float] = dataclasses.field(default_factory=dict)  # those that the blocks add up
    columns: dict[str, Any] | None = None  # which of the input's columns had which role
    is_unordered: bool = False  # some lines came from a Delta or Iceberg table, whose order means nothing
    files: dict[str, int] = dataclasses.field(
        default_factory=dict
    )  # digests of those ingested, with their bytes

    @property
    def sorting_rule(self) -> RepeatRule | Literal["latest"]:
        """How a cell's lines are merged. "latest" is "last" by time alone."""
        return "latest" if self.repeat_rule == "last" and self.is_unordered else self.repeat_rule

    @property
    def shape(self) -> tuple[int, int]:
        return sum(s.new_rows for s in self.segments), sum(s.new_cols for s in self.segments)


def manifests(root: Location) -> list[Location]:
    """Return each snapshot's `zarr.json`, oldest first."""
    names = sorted(member.name for member in members(root / "snapshots") if member.name.isdecimal())
    found = [root / "snapshots" / name / "zarr.json" for name in names]
    # A writer that died may have made the last folder and no more.
    return found[:-1] if found and not found[-1].is_file() else found


def read_snapshot(manifest: Location) -> Snapshot:
    fields = read_attributes(manifest.parent)
    fields["segments"] = tuple(Segment(**segment) for segment in fields["segments"])
    fields["blocks"] = tuple(BlockRecord(**block) for block in fields["blocks"])
    return Snapshot(**fields)


def latest_snapshot(root: Location) -> Snapshot | None:
    STORE.read_root(root)
    return read_snapshot(found[-1]) if (found := manifests(root)) else None


def manifest_of(root: Location, number: int) -> Location:
    return root / "snapshots" / f"{number:08}" / "zarr.json"


def unfinished_segments(folder: Location) -> set[str]:
    """Return the names of the segments that an unfinished ingest has noted in this folder."""
    notes = (json.loads(note.read_bytes()) for note in members(folder) if note.suffix == ".json")
    return {segment["name"] for note in notes for segment in note["segments"]}


@contextlib.contextmanager
def opening_store(root: Location) -> Iterator[None]:
    """Make sure that `root` is a store. One made here is taken back if nothing is then written to it."""
    new = is_vacant(root)
    if not new and not STORE.is_at(root):
        raise InputError(
            f"{root} exists and is not a sparsemc store, so it is left alone. Choose another path."
        )
    with making_folder(root):
        try:
            with Lock(root):
                for folder, attributes in (
                    (root, STORE.tag),
                    *((root / member, {}) for member in STORE.members),
                ):
                    if not (folder / "zarr.json").is_file() and not manifests(root):
                        write_whole(folder / "zarr.json", group_metadata(attributes))
                flush(root)
                yield
        finally:
            # Another writer may have begun to use it meanwhile.
            with contextlib.suppress(*_UNTIDY), Lock(root, exclusive=True, wait=False) as alone:
                inside = (path.name for member in STORE.members for path in members(root / member))
                if new and alone.taken and all(name == "zarr.json" for name in inside):
                    for member in (*STORE.members, "zarr.json"):
                        remove(root / member)


class Transaction:
    """Names what one writer adds to a store. Unless it commits, that is removed, but for what a rerun can use.

    `unfinished` is a folder for notes of progress, which the same `job` finds again.
    """

    def __init__(self, root: Location, job: str) -> None:
        self.root, self.prefix = root, uuid.uuid4().hex[:16]
        self.unfinished = root / f"{TEMPORARY_PREFIX}ingest-{job}"
        self._committed = self._lost_race = False
        self._reshaped = False
        self._names = itertools.count()
        self._discarded: set[str] = set()

    def name(self, index: int) -> str:
        return f"{self.prefix}-{index:06}"

    def new_name(self) -> str:
        """Return a name for a segment, or the start of several, that no other call has given."""
        return f"{self.prefix}-s{next(self._names)}"

    def discard(self, segments: Iterable[Segment]) -> None:
        """Remove these once the snapshot is committed."""
        self._discarded |= {segment.name for segment in segments}

    def commit(self, snapshot: Snapshot) -> None:
        """Publish a snapshot whose segments and blocks are flushed, unless its number is taken."""
        for member in ("segments", "blocks"):
            flush(self.root / member)
        if STORE.read_root(self.root)["version"] < STORE.version:
            # So that an earlier release says "upgrade", and does not misread the new manifest.
            write_whole(self.root / "zarr.json", group_metadata(STORE.tag))
        # Before the manifest, so that a job stopped here has added nothing and can be run again.
        self._reshaped = True
        self._reshape_blocks(snapshot)
        try:
            # Set first: if we are interrupted, leaving the data behind is the safe mistake.
            self._committed = True
            write_if_absent(
                manifest_of(self.root, snapshot.number), group_metadata(dataclasses.asdict(snapshot))
            )
        except FileExistsError:
            self._committed, self._lost_race = False, True
            raise SparsemcError(
                f"Another writer changed {self.root} meanwhile, so this job changed nothing. Run it again."
            ) from None

    def _reshape_blocks(self, snapshot: Snapshot) -> None:
        """Give the blocks that are used again the snapshot's number of columns, for anndata. No array changes."""
        cols = snapshot.shape[1]
        for block in snapshot.blocks:
            if block.name.startswith(self.prefix):
                continue
            path = self.root / "blocks" / block.name
            shape = [block.rows, cols]
            # A writer that has won the race may have removed it, and the manifest will tell.
            with contextlib.suppress(DamagedError):
                attributes = read_attributes(path)
                if attributes["shape"] != shape:
                    write_whole(path / "zarr.json", group_metadata(attributes | {"shape": shape}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        with contextlib.suppress(*_UNTIDY):
            self._tidy_up(error)

    def _tidy_up(self, error: BaseException | None) -> None:
        resumable = error is not None and not isinstance(error, InputError) and not self._lost_race
        spared = unfinished_segments(self.unfinished) if resumable else set()
        if not spared:
            remove(self.unfinished)
        if error and self._committed:
            return
        # A twin of this job may have taken up our segments, and won.
        latest = latest_snapshot(self.root)
        spared |= {
            part.name for parts in ((latest.segments, latest.blocks) if latest else ()) for part in parts
        }
        for path in members(self.root / "segments") + members(self.root / "blocks"):
            ours = path.name.startswith(self.prefix) and not self._committed
            if (ours or (self._committed and path.name in self._discarded)) and path.name not in spared:
                remove(path)
        if latest and self._reshaped and not self._committed:
            self._reshape_blocks(latest)
