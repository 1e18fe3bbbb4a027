"""A home on disk or S3, and the one step by which it changes.

The ledger is part of the store's manifest, so the data, the files met and the runs change together, and
of two writers only one can change them.
"""

import contextlib
import dataclasses
import functools
import uuid
from collections.abc import Iterator

import numpy as np

from sparsemc.errors import InputError, SparsemcError
from sparsemc.ingestion.slices import Banned
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import stored_ids
from sparsemc.matrix.trees import Group, read_tree, write_tree
from sparsemc.model.fitted import FittedModel
from sparsemc.model.io import read_model
from sparsemc.model.reshaping import logged_only
from sparsemc.nights import format_1, format_2
from sparsemc.nights.ledger import Choices, Ledger, Run
from sparsemc.nights.lines.sets import Holdings, Lines, as_bytes, as_text, from_text
from sparsemc.store.arrays import group_metadata
from sparsemc.store.files import (
    TEMPORARY_PREFIX,
    flush_tree,
    is_vacant,
    making_folder,
    members,
    remove,
    write_whole,
)
from sparsemc.store.formats import HOME, STORE
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.locks import Lock
from sparsemc.store.pointer import point_at
from sparsemc.store.pruning import empty_old_manifests
from sparsemc.store.snapshots import Snapshot, Transaction, latest_snapshot

_SWEPT = ("store/segments", "store/blocks", "runs", "aside", "forgotten", "lines")
# A set of lines that takes more bytes has a file of its own, which the ledger names after this mark.
_INLINE_BYTES, _IN_FILE = 200, "@"
# Older ones keep only their numbers, or their sizes would add up to the square of the home's age.
_WHOLE_MANIFESTS = 10


class Home:
    def __init__(self, path: Address) -> None:
        self.root = locate(path).absolute()
        HOME.read_root(self.root)
        self.store, self._last_read = self.root / "store", functools.lru_cache(1)(_as_fitted)
        self.snapshot = latest_snapshot(self.store) if STORE.is_at(self.store) else None
        self.ledger, self._line_sets = Ledger(), dict[str, Lines]()
        if self.snapshot and (fields := self.snapshot.ledger):
            fields = fields if "version" in fields else format_1.migrated(fields)
            if fields["version"] == 2:
                fields, self.snapshot = format_2.migrated(fields, self.snapshot)
            self.ledger = Ledger.from_json(fields)

    @property
    def ids(self) -> tuple[Ids, Ids]:
        """The rows' and the columns', as text."""
        return stored_ids(self.store, self.snapshot.segments if self.snapshot else (), ("string", "string"))

    def folder(self, run: Run) -> Location:
        return self.root / "runs" / run.folder

    def model(self, run: Run) -> FittedModel:
        """Return a run's model as it was fitted, in the store's positions and without the run's filters."""
        return self._last_read(self.folder(run))

    def is_stale(self, choices: Choices) -> bool:
        """Say whether the current run was made from other data or choices than these."""
        assert self.snapshot is not None
        run, weights = self.ledger.current, self.snapshot.event_weights
        if not run or run.choices != choices or self.has_news:
            return True
        in_use = {event for s in self.snapshot.segments if not s.retired for event in s.event_types}
        return any(run.event_weights.get(event, weights[event]) != weights[event] for event in in_use)

    @property
    def has_news(self) -> bool:
        """Whether other lines count than those that the current run was made from."""
        run = self.ledger.current
        return run is None or self.holdings().counted != self.holdings(run).counted

    def lines(self, recorded: str) -> Lines:
        """Read a set of lines that the ledger records. Forgotten lines, which are no longer stored, are left out."""
        return self.recorded_lines(recorded) & self.recorded_lines(self.ledger.stored)

    def recorded_lines(self, recorded: str) -> Lines:
        """Read such a set as it was recorded. It must not be changed."""
        if recorded not in self._line_sets:
            self._line_sets[recorded] = (
                Lines.deserialize(read_tree(self.root / "lines" / recorded[1:])["roaring"].tobytes())
                if recorded.startswith(_IN_FILE)
                else from_text(recorded)
            )
        return self._line_sets[recorded]

    def record(self, lines: Lines) -> str:
        """Return what stands for a set of lines in a ledger."""
        if len(content := as_bytes(lines)) <= _INLINE_BYTES:
            return as_text(lines)
        with self.adding("lines", "set") as path:
            write_tree(path, Group(roaring=np.frombuffer(content, np.uint8)))
        return _IN_FILE + path.name

    def holdings(self, run: Run | None = None) -> Holdings:
        """Return what a run held, or else what the home holds."""
        return Holdings(**{name: self.lines(one) for name, one in (run or self.ledger).holdings.items()})

    def banned(self, ledger: Ledger) -> Banned:
        if not ledger.forgotten:
            return Banned(np.empty(0, np.uint64), np.empty(0, np.uint64))
        return Banned(**read_tree(self.root / "forgotten" / ledger.forgotten))

    @contextlib.contextmanager
    def adding(self, under: str, label: str, suffix: str = "") -> Iterator[Location]:
        """Yield a new path to write at. It is part of the home only once a ledger names it."""
        (self.root / under).mkdir(exist_ok=True)
        path = self.root / under / f"{label}-{uuid.uuid4().hex[:8]}{suffix}"
        try:
            yield path
            flush_tree(path)
        except BaseException:
            remove(path)
            raise

    def transaction(self, job: str = "") -> Transaction:
        return Transaction(self.store, job or uuid.uuid4().hex[:16])

    def commit(
        self, ledger: Ledger, snapshot: Snapshot | None = None, transaction: Transaction | None = None
    ) -> None:
        """Record a ledger, with the data as they are or with those of a transaction's snapshot."""
        snapshot = snapshot or self.snapshot
        assert snapshot is not None
        ledger = dataclasses.replace(
            ledger, garbage=tuple(sorted(self._present() - _needed(ledger, snapshot)))
        )
        number = self.snapshot.number + 1 if self.snapshot else 1
        snapshot = dataclasses.replace(snapshot, number=number, ledger=dataclasses.asdict(ledger))
        (transaction or self.transaction()).commit(snapshot)
        self.snapshot, self.ledger = snapshot, ledger
        self.settle()

    def settle(self) -> None:
        """Finish the last change, which may have been interrupted: publish its run, and remove what it let go."""
        if self.snapshot is None:
            return
        seen = self
        while run := seen.ledger.current:
            point_at(self.root, run.number, run.folder)
            # Where there are no locks, another writer may have published meanwhile.
            if (seen := Home(self.root)).ledger.current == run:
                break
        # These were listed before the commit. So whoever else wrote any of them has lost the race.
        for name in self._present().intersection(self.ledger.garbage):
            remove(self.root / name)
        empty_old_manifests(
            self.store, max(self.snapshot.number - _WHOLE_MANIFESTS + 1, self.ledger.forgotten_at)
        )
        self._mark_groups()

    def _mark_groups(self) -> None:
        """Make Zarr groups of the folders above the models and the other arrays, so that plain Zarr finds them."""
        runs = [self.folder(run) for run in self.ledger.runs if run.folder]
        for folder in (self.root / "runs", *runs, self.root / "forgotten", self.root / "lines"):
            if not (folder / "zarr.json").is_file() and folder.is_dir():
                write_whole(folder / "zarr.json", group_metadata({}))

    def _present(self) -> set[str]:
        swept = {f"{folder}/{one.name}" for folder in _SWEPT for one in members(self.root / folder)}
        swept -= {f"{folder}/zarr.json" for folder in _SWEPT}
        left = (
            f"{folder}/{one.name}"
            for folder in ("store", "store/snapshots")
            for one in members(self.root / folder)
        )
        return swept | {path for path in left if f"/{TEMPORARY_PREFIX}" in path}


def _as_fitted(run: Location) -> FittedModel:
    return dataclasses.replace(logged_only(read_model(run / "model")), denied=None, allowed=None)


def _needed(ledger: Ledger, snapshot: Snapshot) -> set[str]:
    return {
        *(f"store/segments/{segment.name}" for segment in snapshot.segments),
        *(f"store/blocks/{block.name}" for block in snapshot.blocks),
        *(f"runs/{run.folder}" for run in ledger.runs),
        *(f"aside/{part.copy}" for part in ledger.parts),
        *(f"lines/{recorded[1:]}" for recorded in ledger.line_sets),
        f"forgotten/{ledger.forgotten}",
    }


@contextlib.contextmanager
def changing_home(path: Address, *, create: bool = False) -> Iterator[Home]:
    """Yield a home that nobody else on this disk is changing. One made here is taken back if it stays empty."""
    root = locate(path).absolute()
    if not create:
        HOME.read_root(root)
    elif not is_vacant(root) and not HOME.is_at(root):
        raise InputError(
            f"{root} exists and is not a sparsemc home, so it is left alone. Choose another path."
        )
    with making_folder(root), Lock(root, exclusive=True, wait=False) as lock:
        if not lock.taken:
            raise SparsemcError(f"Another sparsemc is changing {path}. Wait for it to finish.")
        if not HOME.is_at(root):
            write_whole(root / "zarr.json", group_metadata(HOME.tag))
        try:
            (home := Home(root)).settle()
            yield home
        finally:
            if [member.name for member in members(root)] == ["zarr.json"]:
                remove(root / "zarr.json")
