"""A store's numbered manifests, and the transaction that adds one."""

import contextlib
import dataclasses
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Literal, Self, TypeAlias

import obstore
from obstore.exceptions import AlreadyExistsError
from obstore.store import LocalStore

from sparsemc.errors import InputError, SparsemcError
from sparsemc.store.arrays import group_metadata, read_attributes, write_group
from sparsemc.store.files import TEMPORARY_PREFIX, flush, is_vacant, making_folder, remove
from sparsemc.store.formats import STORE

Kind: TypeAlias = Literal["values", "counts", "events"]
RepeatRule: TypeAlias = Literal["last", "sum", "mean", "error"]
IdType: TypeAlias = Literal["string", "int64", "uint64"]


@dataclass(frozen=True)
class Segment:
    """A stretch of the log, and how many ids it introduced."""

    name: str
    source: str
    lines: int
    new_rows: int
    new_cols: int
    has_value: bool
    has_time: bool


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

    @property
    def shape(self) -> tuple[int, int]:
        return sum(s.new_rows for s in self.segments), sum(s.new_cols for s in self.segments)


def latest_snapshot(root: Path) -> Snapshot | None:
    STORE.read_root(root)
    numbers = [int(manifest.parent.name) for manifest in (root / "snapshots").glob("[0-9]*/zarr.json")]
    if not numbers:
        return None
    manifest = read_attributes(root / "snapshots" / f"{max(numbers):08}")
    manifest["segments"] = tuple(Segment(**segment) for segment in manifest["segments"])
    manifest["blocks"] = tuple(BlockRecord(**block) for block in manifest["blocks"])
    return Snapshot(**manifest)


@contextlib.contextmanager
def opening_store(root: Path) -> Iterator[None]:
    """Make sure that `root` is a store. One made here is taken back if nothing is then written to it."""
    if not is_vacant(root):
        if not STORE.is_at(root):
            raise InputError(
                f"{root} exists and is not a sparsemc store, so it is left alone. Choose another path."
            )
        yield
        return
    with making_folder(root):
        try:
            write_group(root, attributes=STORE.tag)
            for member in STORE.members:
                write_group(root / member)
            for path in (*root.glob("*/zarr.json"), root / "zarr.json", root, root.parent):
                flush(path)
            yield
        finally:
            # Another writer may have begun to use it meanwhile.
            if all(path.name == "zarr.json" for member in STORE.members for path in root.glob(f"{member}/*")):
                for member in (*STORE.members, "zarr.json"):
                    remove(root / member)


class Transaction:
    """Names what one writer adds to a store, and removes it all unless it is committed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = uuid.uuid4().hex[:16]
        self._committed = False

    def name(self, index: int) -> str:
        return f"{self._prefix}-{index:06}"

    def commit(self, snapshot: Snapshot) -> None:
        """Publish a snapshot whose segments and blocks are flushed, unless its number is taken."""
        staged, final = (
            f"snapshots/{TEMPORARY_PREFIX}{self._prefix}",
            f"snapshots/{snapshot.number:08}/zarr.json",
        )
        try:
            (self.root / staged).write_bytes(group_metadata(dataclasses.asdict(snapshot)))
            for member in (staged, "segments", "blocks"):
                flush(self.root / member)
            # Set first: if we are interrupted, leaving the data behind is the safe mistake.
            self._committed = True
            obstore.copy(LocalStore(self.root), staged, final, overwrite=False)
        except AlreadyExistsError:
            self._committed = False
            raise SparsemcError(
                f"Another writer changed {self.root} during this ingest, so nothing was added. Run it again."
            ) from None
        finally:
            remove(self.root / staged)
        flush((self.root / final).parent)
        flush(self.root / "snapshots")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self._committed:
            for path in list(self.root.glob(f"*/{self._prefix}-*")):
                remove(path)
