"""Setting parts aside, as Parquet files that people can open, for a refusal or a rollback, and releasing them."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath

import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.build.segments import segment_arrays
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import FileSlice
from sparsemc.matrix.ids import Ids, spelling_runs
from sparsemc.matrix.matrix import stored_ids
from sparsemc.nights.arrivals import Arrival, scan
from sparsemc.nights.contents import arranged
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger, Part, Run
from sparsemc.nights.surveys import by_part
from sparsemc.store.locations import Address, locate
from sparsemc.store.snapshots import Segment
from sparsemc.store.tables import TableFile


def set_aside(home: Home, part: Part, segments: Sequence[Segment], ids: tuple[Ids, Ids], reason: str) -> Part:
    """Copy a part's entries out of its segments, since the user's file may not last."""

    def tables() -> Iterator[pa.Table]:
        for segment in segments:
            arrays = segment_arrays(home.store, segment)
            for run in spelling_runs(segment.lines, *ids):
                yield _as_table(
                    {name: array[run] for name, array in arrays.items()}, ids, segment.event_types
                )

    with home.adding("aside", part.name, ".parquet") as path:
        TableFile(path, [], overwrite=False).write(tables())
    return dataclasses.replace(part, status="aside", reason=reason, copy=path.name, run=None, accepted=False)


def _as_table(arrays: dict[str, Array], ids: tuple[Ids, Ids], event_types: tuple[str, ...]) -> pa.Table:
    columns = {name: pa.array(array, from_pandas=True) for name, array in arrays.items()}
    columns |= {name: side.text.take(arrays[name]) for name, side in zip(("row", "col"), ids, strict=True)}
    if event_types:
        columns["event"] = pa.array(event_types).take(arrays["event"])
        # Beside types of event, only a count is read as the value.
        columns = {"count" if name == "value" else name: cells for name, cells in columns.items()}
    return pa.table(columns)


def waiting_arrivals(home: Home, ledger: Ledger) -> list[Arrival]:
    return [
        Arrival(part, FileSlice(home.root / "aside" / part.copy, part.name, reading=Reading()))
        for part in ledger.parts
        if part.status == "waiting"
    ]


def accepting(
    ledger: Ledger, files: Address | Sequence[Address], arrivals: list[Arrival], encoding: str | None
) -> tuple[Ledger, list[Arrival]]:
    """Release the parts of these files, each known by its path, its name, its copy or its content."""
    parts, chosen = [*ledger.parts, *(arrival.part for arrival in arrivals)], set[str]()
    for file in [files] if isinstance(files, str) or not isinstance(files, Sequence) else files:
        path = locate(file).absolute()
        content = scan(FileSlice(path), encoding, ()) if path.is_file() else None
        digest = content.end.digest if content and not isinstance(content, InputError) else None
        named = [p for p in parts if p.path == str(path) or p.digest == digest or p.copy == path.name]
        named = named or [part for part in parts if PurePosixPath(part.path).name == str(file)]
        if not named:
            raise InputError(
                f"No file {file} was set aside to --accept. `sparsemc history` lists those that were."
            )
        if broken := next((part for part in named if part.status == "unreadable"), None):
            raise InputError(f"{file} cannot be read, so --accept cannot take it. {broken.reason}")
        # Of the days of a file that is rewritten daily, only the one that it now holds, or else the last.
        aside = [part for part in named if part.status != "taken" or part in parts[len(ledger.parts) :]]
        # One accepted already counts, so that a retry does not go on to release the day before.
        candidates = sorted(
            [*aside, *(part for part in named if part.accepted)],
            key=lambda part: (part.digest == digest, part.sequence),
        )
        chosen |= {part.name for part in aside if part.origin == candidates[-1].origin}
    released = [
        dataclasses.replace(p, status="waiting", accepted=True) for p in ledger.parts if p.name in chosen
    ]
    return ledger.with_parts(released, in_place=True), [
        dataclasses.replace(a, part=dataclasses.replace(a.part, accepted=a.part.name in chosen))
        for a in arrivals
    ]


def go_back(home: Home, ledger: Ledger, to: Run, reason: Callable[[Part], str | None]) -> list[Part]:
    """Commit the ledger with the store as a run had it, and return the parts set aside.

    A later part for which there is no `reason` waits to be taken again.
    """
    old = home.snapshot
    assert old is not None
    segments, ids = by_part(old.segments), stored_ids(home.store, old.segments, (old.row_type, old.col_type))
    later = []
    for part in ledger.parts:
        if part.status == "taken" and part.name in segments and (part.run is None or part.run > to.number):
            copied = set_aside(home, part, segments[part.name], ids, reason(part) or "")
            later.append(copied if copied.reason else dataclasses.replace(copied, status="waiting"))
    # A table's removals are found again, on the next night.
    kept = (p for p in ledger.parts if p.lines or not p.replaces or (p.run or 0) <= to.number)
    ledger = dataclasses.replace(ledger, parts=tuple(kept)).with_parts(later, in_place=True)
    model = home.model(to)
    with home.transaction() as transaction:
        snapshot = arranged(transaction, old, ledger, to.choices.window, model.event_weights)
        snapshot = dataclasses.replace(snapshot, row_type=model.row_ids.type, col_type=model.col_ids.type)
        home.commit(ledger, snapshot, transaction)
    return [part for part in later if part.status == "aside"]
