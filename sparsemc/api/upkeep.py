"""Checking a store or model, and clearing out what it no longer needs."""

import json
from typing import Annotated

from sparsemc.api.model import model_root
from sparsemc.durations import as_seconds
from sparsemc.errors import DamagedError, InputError
from sparsemc.execution.progress import stage_of_passes
from sparsemc.matrix import matrix
from sparsemc.matrix.block import StoredBlock
from sparsemc.matrix.passes import each, run_pass
from sparsemc.matrix.pieces import StoredArray
from sparsemc.matrix.trees import stored_pieces
from sparsemc.nights.home import Home
from sparsemc.nights.screens import Screens
from sparsemc.options import DURATION, takes
from sparsemc.store.arrays import read_attributes
from sparsemc.store.files import remove, size_and_age
from sparsemc.store.formats import HOME, MODEL, STORE
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.locks import Lock
from sparsemc.store.pointer import check_pointer, has_pointer
from sparsemc.store.pruning import unneeded_in_model, unneeded_in_store
from sparsemc.store.tables import check_parquet
from sparsemc.store.versions import current_version
from sparsemc.summaries import Summary


def _root(path: Address) -> tuple[Location, bool]:
    """Return the folder, and whether it is a store rather than a model."""
    root = locate(path).absolute()
    if not STORE.is_at(root) and not MODEL.is_at(root := model_root(root)):
        raise InputError(f"{path} is neither a sparsemc store nor a model.")
    (STORE if STORE.is_at(root) else MODEL).read_root(root)
    return root, STORE.is_at(root)


@takes()
def verify(path: Address) -> Summary:
    """Read all of a model, a home or a store's latest snapshot. Raise `DamagedError` at the first damaged array.

    Args:
        path: A store, a model, a home, or a folder that `complete` wrote.
    """
    if HOME.is_at(locate(path)):
        return Summary(path=str(path), holds="home", parts=_verify_home(Home(path)), intact=True)
    root, is_store = _root(path)
    if is_store:
        data = matrix.open(root)
        snapshot, parts = data.snapshot, list[StoredBlock | StoredArray]()
        for segment in snapshot.segments:
            parts += [
                StoredArray(root / "segments" / segment.name / name, segment.lines, "", 0)
                for name in segment.array_names
            ]
        parts += [StoredBlock.whole(root, record, snapshot) for record in snapshot.blocks]
    else:
        parts = list(stored_pieces(current_version(root)))
    with stage_of_passes("Verifying", 1):
        run_pass(_read, each(parts))
    return Summary(path=str(path), holds="store" if is_store else "model", parts=len(parts), intact=True)


def _verify_home(home: Home) -> int:
    ledger = home.ledger
    runs = [home.folder(run) for run in ledger.kept]
    tables = [run / "top.parquet" for run in runs] + [
        home.root / "aside" / p.copy for p in ledger.parts if p.copy
    ]
    tables += [run / "similar.parquet" for run in runs if (run / "similar.parquet").is_file()]
    if home.snapshot is None and has_pointer(home.root):
        raise _lost(home.store)
    home.banned(ledger)
    for recorded in ledger.line_sets:
        home.lines(recorded)
    for folder in (home.folder(run) for run in ledger.runs if run.folder):
        _check_summary(folder)
    for run in runs:
        Screens.of_run(run)
        if not MODEL.is_at(run / "model"):
            raise _lost(run / "model")
    if runs:
        check_pointer(home.root)
    run_pass(check_parquet, each(tables))
    return len(tables) + sum(verify(folder).parts for folder in (home.store, *runs))


def _check_summary(run: Location) -> None:
    try:
        json.loads((run / "summary.json").read_bytes())
    except (FileNotFoundError, ValueError):
        raise _lost(run / "summary.json") from None
    if not (run / "report.html").is_file():
        raise _lost(run / "report.html")


def _lost(path: Location) -> DamagedError:
    return DamagedError(f"{path} is missing or damaged. Restore it from a backup.")


def _read(part: StoredBlock | StoredArray) -> None:
    if isinstance(part, StoredBlock):
        read_attributes(part.path)
    part.read()


@takes()
def prune(path: Address, *, older_than: Annotated[float, DURATION] = 86400, dry_run: bool = False) -> Summary:
    """Remove what crashed writers left, and blocks that appends have replaced.

    On a disk, it spares whatever a running reader or writer may need.

    Args:
        path: A store, a model, or a folder that `complete` wrote.
        older_than: Spare whatever was written or replaced more recently than this, such as 12h.
        dry_run: Only count.
    """
    (root, is_store), older_than = _root(path), as_seconds(older_than, "--older-than")
    # Held throughout, so that no writer takes up what is about to go.
    with Lock(root, exclusive=True, wait=False) as alone:
        unneeded = (unneeded_in_store if is_store else unneeded_in_model)(root, older_than, not alone.taken)
        size = sum(size_and_age(member)[0] for member in unneeded)
        for member in () if dry_run else unneeded:
            remove(member)
    return Summary(unneeded=len(unneeded), bytes=size, removed=not dry_run)
