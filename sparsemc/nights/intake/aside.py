"""Setting lines aside as Parquet files that people can open, and releasing them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.ingestion.cleaning import HASHED_EVENT_ID
from sparsemc.ingestion.digests import Content, scan
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import FileSlice
from sparsemc.matrix.ids import Ids, spelling_runs
from sparsemc.nights.home import Home
from sparsemc.nights.intake.listing import InputFile
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.lines.log import LineLog, Stretch
from sparsemc.nights.lines.sets import Lines, union
from sparsemc.nights.paths import path_key
from sparsemc.nights.updates import Arrival, Update
from sparsemc.store.locations import Address, locate
from sparsemc.store.tables import TableFile

# What a line that lacks one of the others' columns has there. Without a type, it adds 1, as a view does.
_MISSING = {"value": 1.0, "time": np.nan, "event": "view"}


def set_aside(home: Home, log: LineLog, ids: tuple[Ids, Ids], part: Part, lines: Lines, had: Lines) -> Part:
    """Copy lines out of their segments, since the user's file may not last. Return their part with its copy."""
    stretches = log.stretches(lines)
    has = [set(stretch.segments[0].array_names) for stretch in stretches]
    names = [name for name in _MISSING if any(name in own for own in has)]
    names += ["event_id"] * all("event_id" in own for own in has)
    with home.adding("aside", part.name, ".parquet") as path:
        TableFile(path, [], overwrite=False).write(
            table for one in stretches for table in _tables(one, names, ids)
        )
    return dataclasses.replace(
        part,
        copy=path.name,
        lines=len(lines),
        has_event_id="event_id" in names,
        holds="",
        had=home.record(had | home.recorded_lines(part.had)),
        size=0,
        run=None,
        retired_in=None,
        stays=False,
        accepted=False,
    )


def _tables(stretch: Stretch, names: list[str], ids: tuple[Ids, Ids]) -> Iterator[pa.Table]:
    arrays = stretch.read(["row", "col", *names])
    if "event" in arrays:
        arrays["event"] = np.array(stretch.segments[0].event_types, object)[arrays["event"]]
    # Beside types of event, only a count is read as the value.
    headers = {"value": "count" if "event" in names else "value", "event_id": HASHED_EVENT_ID}
    for run in spelling_runs(len(stretch.lines), *ids):
        columns = {
            name: side.text.take(arrays[name][run]) for name, side in zip(("row", "col"), ids, strict=True)
        }
        for name in names:
            cells = arrays[name][run] if name in arrays else [_MISSING[name]] * len(columns["row"])
            columns[headers.get(name, name)] = pa.array(cells, from_pandas=True, type=_TYPES[name])
        yield pa.table(columns)


_TYPES = {"value": pa.float64(), "time": pa.float64(), "event": pa.string(), "event_id": pa.uint64()}


def copy_arrival(home: Home, part: Part) -> Arrival:
    reading = Reading(event_id=part.has_event_id and HASHED_EVENT_ID)
    return Arrival(part, FileSlice(home.root / "aside" / part.copy, part.name, reading=reading))


def waiting_updates(home: Home, ledger: Ledger) -> tuple[Ledger, list[Update]]:
    """Return the versions that are next to be taken from their copies: the oldest of each dataset.

    Under "replace", one in question that a later version has overtaken is only left out of the ledger returned.
    """
    rewritten = {p.dataset: p.batch for p in sorted(ledger.active, key=lambda part: part.batch) if p.replaces}
    if ledger.on_rewrite == "replace":
        overtaken = [
            p for p in ledger.parts if p.status == "undecided" and p.batch < rewritten.get(p.dataset, 0)
        ]
        ledger = ledger.to_read_again(overtaken)
    statuses = ("waiting", "undecided") if ledger.on_rewrite else ("waiting",)
    batches = defaultdict[tuple[str, int], list[Part]](list)
    for part in sorted(ledger.parts, key=lambda part: part.sequence):
        if part.status in statuses and not part.in_table:
            batches[part.dataset, part.batch].append(part)
    updates, datasets, lines = [], set(), Lines()
    for (dataset, batch), parts in batches.items():
        # One that shares lines with an earlier one is compared with that, once it is taken.
        had = union(home.recorded_lines(part.had) for part in parts)
        if dataset not in datasets and had.isdisjoint(lines):
            replaces = frozenset(key for part in parts for key in part.replaces)
            arrivals = [copy_arrival(home, part) for part in parts]
            updates.append(
                Update(dataset, arrivals, replaces, is_overtaken=batch < rewritten.get(dataset, 0))
            )
        datasets.add(dataset)
        lines |= had
    return ledger, updates


def accepting(
    ledger: Ledger, names: Address | Sequence[Address], listed: dict[str, InputFile], encoding: str | None
) -> tuple[Ledger, set[str]]:
    """Release the parts of these files, each known by its path, its name, its folder, its copy or its content.

    Returns:
        The ledger, and the keys of the listed files that are accepted when they are read.
    """
    chosen, keys, copies = list[Part](), set[str](), set[str]()
    for name in [names] if isinstance(names, str) or not isinstance(names, Sequence) else names:
        parts, new = _named(ledger, name, listed, encoding)
        chosen, keys = chosen + parts, keys | new
        copies.add(locate(name).name)
    # Files that replace others together are released together.
    batches = {(part.dataset, part.batch) for part in chosen if not (part.reading or part.in_table)}
    batches &= {(part.dataset, part.batch) for part in ledger.parts if part.replaces}
    chosen += [
        part
        for part in ledger.parts
        if part.status != "taken" and part.copy and (part.dataset, part.batch) in batches
    ]
    again = _to_read_again(ledger, chosen, listed, copies)
    ledger = ledger.with_parts(dataclasses.replace(part, status="waiting", accepted=True) for part in chosen)
    stamps = ledger.stamps.keys() - {part.file for part in chosen if part.in_table}
    ledger = dataclasses.replace(ledger, stamps={key: ledger.stamps[key] for key in stamps})
    return ledger.to_read_again(again), keys | {part.file for part in again}


def _to_read_again(
    ledger: Ledger, chosen: list[Part], listed: dict[str, InputFile], copies: set[str]
) -> list[Part]:
    """Return the chosen parts that are still their files' last, and so can be read from those with all their lines.

    The parts of a batch are read in the same way, since they may replace other files together. One named by its
    copy is read from that, which lacks any lines that were refused before it.
    """
    names = {part.name for part in chosen}
    last_other = {
        p.file: p.sequence for p in sorted(ledger.parts, key=lambda p: p.sequence) if p.name not in names
    }
    from_copies = {
        (part.dataset, part.batch)
        for part in chosen
        if part.in_table
        or part.copy in copies
        or part.file not in listed
        or ledger.stamps.get(part.file) != listed[part.file].stamp
        or part.sequence < last_other.get(part.file, 0)
    }
    return [part for part in chosen if (part.dataset, part.batch) not in from_copies]


def _named(
    ledger: Ledger, name: Address, listed: dict[str, InputFile], encoding: str | None
) -> tuple[list[Part], set[str]]:
    """Return the parts set aside that a name stands for, and the keys of the files that are new tonight."""
    path = locate(name).absolute()
    content = scan(FileSlice(path), encoding, ()) if path.is_file() else None
    digest = content.end.digest if isinstance(content, Content) else None

    def is_named(other: str) -> bool:
        return f"{other}/".startswith(f"{path}/") or (
            not path.exists() and PurePosixPath(other).name == str(name)
        )

    files = {path_key(str(path)), *(key for key, one in listed.items() if is_named(one.file.name))}
    named = [
        p
        for p in ledger.parts
        if p.file in files or is_named(p.path) or path.name == p.copy or digest == p.digest
    ]
    new = {key for key in files & listed.keys() if ledger.stamps.get(key) != listed[key].stamp}
    if not (named or new):
        raise InputError(
            f"No file {name} was set aside to --accept. `sparsemc history` lists those that were."
        )
    by_file = defaultdict[str, list[Part]](list)
    for part in named:
        # Of the days of a file that is rewritten daily, only the one that it now holds, or else the last.
        is_meant = part.file not in new or part.in_table or digest == part.digest or path.name == part.copy
        # One accepted already counts, so that a retry does not go on to release the day before.
        if is_meant and (part.status != "taken" or (part.accepted and not part.in_table)):
            by_file[part.file].append(part)
    chosen = []
    for parts in by_file.values():
        last = max(parts, key=lambda part: (part.digest == digest, part.sequence))
        chosen += [
            part
            for part in parts
            if part.status != "taken" and (part.version == last.version or part.in_table)
        ]
    if broken := next((part for part in chosen if part.status == "unreadable"), None):
        raise InputError(f"{name} cannot be read, so --accept cannot take it. {broken.reason}")
    return chosen, new
