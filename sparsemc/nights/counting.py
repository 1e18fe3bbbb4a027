"""What the new parts add to a home: their lines and times, what they correct or replace, and what is known."""

import dataclasses
import logging

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.build.log import Log
from sparsemc.ingestion.build.segments import segment_arrays, segment_ids, write_segment
from sparsemc.nights.arrivals import Arrival
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger
from sparsemc.nights.overlaps import are_same_lines, probes
from sparsemc.nights.repeats import File, find_repeats, overwritten, supersedes
from sparsemc.nights.surveys import by_part, known_shares, time_spans
from sparsemc.nights.whereabouts import Whereabouts
from sparsemc.store.snapshots import Segment, Snapshot, Transaction

log = logging.getLogger(__name__)


def counted_once(
    home: Home,
    ledger: Ledger,
    places: Whereabouts,
    transaction: Transaction,
    arrivals: list[Arrival],
    new: Log,
) -> tuple[list[Arrival], Log]:
    """Return the arrivals with their parts filled in, and the log without the lines that the home has."""
    root, segments = home.store, by_part(new.segments)
    stored = by_part(home.snapshot.segments if home.snapshot else ())
    spans = time_spans(root, new.segments)
    shares = known_shares(root, segments, home.snapshot.shape[1]) if home.snapshot else {}
    old = [File(part, stored[part.name]) for part in ledger.active if part.name in stored]
    files, described = list[File](), []
    for arrival in arrivals:
        name = arrival.part.name
        own, (first, last) = segments.get(name, []), spans.get(name, (None, None))
        arrival = arrival.with_part(lines=sum(s.lines for s in own), newest=last, known_cols=shares.get(name))
        arrival = _as_correction(home, arrival, File(arrival.part, own, first), [*old, *files])
        described.append(arrival)
        if own:
            files.append(File(arrival.part, own, first))
    # A table knows what it holds.
    exempt = {one.part.name for one in described if one.file.member}
    files = [file for file in files if file.part.name not in exempt]
    described = _replacing(
        described,
        overwritten(root, [f for f in files if not f.part.start], _left(old, ledger, described), places),
    )
    repeats = find_repeats(root, _left(files, ledger, described), _left(old, ledger, described), places)
    new = _with_only(transaction, new, repeats.fresh)
    segments = by_part(new.segments)
    described = _in_their_order(ledger, _replacing(described, repeats.replaced))
    return [_with_lines(one, segments) for one in described], new


def _as_correction(home: Home, arrival: Arrival, file: File, before: list[File]) -> Arrival:
    origin = arrival.rewrites or arrival.part.origin
    earlier = [other for other in before if other.part.origin == origin]
    if arrival.rewrites and earlier:
        is_correction = arrival.file.member or (file.segments and supersedes(home.store, [file], earlier))
        if is_correction:
            log.info("%s is a correction, and replaces its earlier entries.", arrival.part.path)
            arrival = arrival.with_part(origin=origin, corrects=True)
    return arrival.with_part(order=earlier[-1].part.order) if arrival.part.corrects and earlier else arrival


def _left(files: list[File], ledger: Ledger, arrivals: list[Arrival]) -> list[File]:
    """Return the files that would stand once the arrivals were taken."""
    taken = ledger.with_parts([dataclasses.replace(one.part, status="taken") for one in arrivals])
    active = {part.name for part in taken.active}
    return [file for file in files if file.part.name in active]


def _replacing(arrivals: list[Arrival], replaced: dict[str, list[str]]) -> list[Arrival]:
    return [
        one.with_part(replaces=[*one.part.replaces, *replaced.get(one.part.name, ())]) for one in arrivals
    ]


def _in_their_order(ledger: Ledger, arrivals: list[Arrival]) -> list[Arrival]:
    """A part stands in the log where the last that it replaces stood, so that later repeats still win."""
    orders = {part.name: part.order for part in ledger.parts}
    return [
        one.with_part(order=max(orders[name] for name in one.part.replaces))
        if one.part.replaces and not one.file.member
        else one
        for one in arrivals
    ]


def _with_lines(arrival: Arrival, segments: dict[str, list[Segment]]) -> Arrival:
    lines = sum(segment.lines for segment in segments.get(arrival.part.name, ()))
    if lines < arrival.part.lines:
        known = f"{arrival.part.lines - lines:,}"
        log.info("%s: %s of its lines came in another file, and count once.", arrival.part.path, known)
    return arrival.with_part(lines=lines)


def _with_only(transaction: Transaction, new: Log, fresh: dict[str, Array]) -> Log:
    """Write anew the segments that lose lines. They keep their ids."""
    root, segments, row_lines = transaction.root, list(new.segments), new.row_lines.copy()
    for k, segment in enumerate(new.segments):
        if (kept := fresh.get(segment.name)) is None or kept.all():
            continue
        arrays = segment_arrays(root, segment)
        np.subtract.at(row_lines, arrays["row"][~kept], 1)
        arrays = {name: array[kept] for name, array in arrays.items()}
        name, source = f"{transaction.prefix}-once-{k:06}", (segment.source, segment.part)
        row_ids, col_ids = segment_ids(root, segment)
        segments[k] = write_segment(root, name, source, arrays, row_ids, col_ids, segment.event_types)
        transaction.discard([segment])
    return dataclasses.replace(new, segments=segments, row_lines=row_lines)


def without_false_news(home: Home, ledger: Ledger, snapshot: Snapshot) -> Ledger:
    """If the files have changed and their lines have not, as in a compaction, let the current run stand for them."""
    run, old = home.ledger.current, home.snapshot
    if not (run and old and run.basis == home.ledger.basis(old)):
        return ledger
    before, after = ({part.name: part for part in one.active if part.lines} for one in (home.ledger, ledger))
    left = [part for name, part in before.items() if name not in after]
    came = [part for name, part in after.items() if name not in before]
    if not left or sum(part.lines for part in left) != sum(part.lines for part in came):
        return ledger
    segments = by_part(snapshot.segments)
    sides = ([segments[part.name] for part in side if part.name in segments] for side in (left, came))
    if snapshot.event_weights != old.event_weights or not are_same_lines(
        *(probes(home.store, s) for s in sides)
    ):
        return ledger
    since = max(part.run or run.number for part in left)
    ledger = ledger.with_parts([dataclasses.replace(part, run=since) for part in came], in_place=True)
    same = dataclasses.replace(run, basis=ledger.basis(snapshot))
    return dataclasses.replace(
        ledger, runs=tuple(same if one.number == run.number else one for one in ledger.runs)
    )
