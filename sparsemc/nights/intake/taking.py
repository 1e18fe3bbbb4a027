"""Recording tonight's outcome: the ledger and the segments with the versions taken, and the rest set aside."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.lakes.tables import appended
from sparsemc.nights.counting.versions import NewFile, NewVersion
from sparsemc.nights.home import Home
from sparsemc.nights.intake.aside import set_aside
from sparsemc.nights.intake.listing import is_gone
from sparsemc.nights.intake.screening import Screening
from sparsemc.nights.intake.tonight import Tonight
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.lines.edits import closed_up, edited
from sparsemc.nights.lines.log import Stretch
from sparsemc.nights.lines.sets import Holdings, Lines, by_segment, union
from sparsemc.store.snapshots import Segment, Transaction

log = logging.getLogger(__name__)


class Taking:
    """Only those of tonight's lines that the home comes to hold are stored, so their numbers close up."""

    def __init__(self, home: Home, tonight: Tonight, screening: Screening) -> None:
        self._home, self._tonight, self._screening = home, tonight, screening
        self._old = home.holdings()
        self._added = screening.count.holdings.held - self._old.held
        by_number = by_segment(self._added)
        self._thinned = {
            s.number: own for s in tonight.new if len(own := by_number.get(s.number, Lines())) < s.lines
        }
        self._holdings = Holdings(
            **{name: self._as_stored(own) for name, own in vars(screening.count.holdings).items()}
        )
        self._stored = home.lines(home.ledger.stored) | self._holdings.held

    def _as_stored(self, lines: Lines) -> Lines:
        return closed_up(lines, self._thinned)

    def segments(self, transaction: Transaction) -> list[Segment]:
        """Return the home's segments with tonight's. Ids that only refused lines have are left out."""
        orders = {f.part.name: _order(v, f) for v in self._screening.versions for f in v.files}
        new = [dataclasses.replace(s, order=orders.get(s.part, s.order)) for s in self._tonight.new]
        has_refusals = self._screening.rejections or self._screening.postponed or self._tonight.set_aside
        gone = self._unused_ids() if has_refusals else None
        numbers = {segment.number for segment in new} if gone else self._thinned.keys()
        segments, _ = edited(
            transaction, [*self._tonight.old, *new], numbers, self._added, self._added, gone, closes_up=True
        )
        counted = self._holdings.counted
        changed = (self._old.counted | (self._holdings.held - self._old.held)) ^ counted
        return edited(transaction, segments, by_segment(changed), self._stored, counted)[0]

    def _unused_ids(self) -> list[Array] | None:
        known = self._home.snapshot.shape if self._home.snapshot else (0, 0)
        gone = [np.arange(len(ids)) >= count for ids, count in zip(self._tonight.ids, known, strict=True)]
        for used in self._tonight.log.visit(_new_ids, self._added, known):
            gone[0][used[0]] = gone[1][used[1]] = False
        return gone if any(side.any() for side in gone) else None

    def _compacted(self, ledger: Ledger, listed: Collection[str]) -> list[Part]:
        """Return the parts of deleted files whose lines are all in files that are new tonight, and take their place."""
        new = [f for v in self._screening.versions if not (v.earlier or v.update.in_table) for f in v.files]
        known = union(file.holds for file in new if not file.is_unit) & self._old.held
        unlisted = defaultdict[str, list[Part]](list)
        for part in ledger.active if known else ():
            if part.file not in listed and not part.in_table:
                unlisted[part.file].append(part)
        moved = (
            own for own in unlisted.values() if all(self._tonight.lines_of(part) <= known for part in own)
        )
        return [part for own in moved if is_gone(own[0], listed) for part in own]

    def ledger(self, ledger: Ledger, listed: Collection[str], reading: str) -> Ledger:
        """Return the ledger with the versions that are taken, and the files that are set aside.

        Args:
            listed: The keys of tonight's input files.
            reading: A fingerprint of the options that they were read with.
        """
        ledger = self._with_taken(ledger, listed)
        for rejection in self._screening.rejections:
            part = dataclasses.replace(rejection.part, reading=reading * (rejection.part.status == "aside"))
            # A table's file has its stamp once it is taken, and a copy has none.
            stamp = "" if part.in_table or part.copy else rejection.stamp
            ledger = ledger.noting(self._set_aside(part, rejection.lines, rejection.had), stamp)
        return ledger

    def _with_taken(self, ledger: Ledger, listed: Collection[str]) -> Ledger:
        parts = [
            dataclasses.replace(part, retired_in=ledger.next_run) for part in self._compacted(ledger, listed)
        ]
        stamps, gone = dict(ledger.stamps), set[str]()
        for version in self._screening.versions:
            stays = version.all_stay and any(file.is_unit for file in version.files)
            parts += [
                dataclasses.replace(p, retired_in=ledger.next_run, stays=stays) for p in version.earlier
            ]
            if version.update.in_table:
                gone |= version.update.replaces | {file.part.file for file in version.files}
                parts += [part for file in version.files for part in self._still_refused(file)]
            parts += self._taken(version)
            stamps |= {
                f.part.file: f.arrival.stamp
                for f in version.files
                if not f.part.copy and (f.holds or not f.arrival.copies)
            }
        arrived = {file.part.file for version in self._screening.versions for file in version.files}
        # What a table's file had refused has moved to another file, or has left the table.
        ledger = ledger.without_parts(
            part for part in ledger.parts if part.status != "taken" and part.file in gone
        )
        ledger = dataclasses.replace(
            ledger.with_parts(parts),
            stamps={key: stamp for key, stamp in stamps.items() if key in arrived or key not in gone},
            next_segment=ledger.next_segment + len(self._tonight.new),
        )
        if self._holdings != self._old:
            holdings = {name: self._home.record(lines) for name, lines in vars(self._holdings).items()}
            ledger = dataclasses.replace(ledger, holdings=holdings, stored=self._home.record(self._stored))
        run = ledger.current
        return (
            _as_of_current_run(ledger)
            if run and self._home.holdings(run).counted == self._holdings.counted
            else ledger
        )

    def _taken(self, version: NewVersion) -> list[Part]:
        parts, is_table = list[Part](), version.update.in_table
        appends = (
            appended([file.arrival.file for file in version.files])
            if is_table and version.is_destructive
            else ()
        )
        accepted = union(one.lines for one in self._screening.refused if one.part.accepted)
        restored = self._old.corrected - self._holdings.corrected
        for file in version.files:
            _tell_of(file)
            if file.read or file.holds or is_table or file.part.copy:
                part = dataclasses.replace(
                    self._screening.checked(file),
                    status="taken",
                    copy="",
                    reading="",
                    may_replace=False,
                    order=_order(version, file),
                    replaces=[]
                    if parts or is_table or version.update.is_overtaken
                    else sorted(version.update.replaces),
                    holds=self._home.record(self._as_stored(file.holds)),
                    lacks_refused=file.part.lacks_refused or bool(file.left_out),
                    size=len(file.holds),
                    lines=len(file.added),
                    drops=(version.is_destructive and file.arrival.file.path not in appends)
                    or file.holds.intersect(restored),
                    times=file.part.times
                    if file.read
                    else list(self._tonight.log.times(file.holds).believable),
                    accepted=file.part.accepted or file.holds.intersect(accepted),
                )
                parts.append(part)
        return parts

    def _still_refused(self, file: NewFile) -> list[Part]:
        """Return the parts set aside whose lines are now in this file of a table, with just those lines."""
        return [
            self._set_aside(
                dataclasses.replace(
                    one.part, name=f"{file.part.name}-{k}", file=file.part.file, may_replace=False
                ),
                lines,
                Lines(),
            )
            for k, one in enumerate(self._screening.refused)
            if one.part.copy and one.part.in_table and (lines := one.lines & file.left_out)
        ]

    def _set_aside(self, part: Part, lines: Lines, had: Lines) -> Part:
        had = self._as_stored(had & self._screening.count.holdings.held) | (
            had - self._screening.count.holdings.held
        )
        return set_aside(self._home, self._tonight.log, self._tonight.ids, part, lines, had)


def _order(version: NewVersion, file: NewFile) -> int:
    """A corrected file keeps its place in the log, so that later files' values still win."""
    is_correction = version.is_destructive and file.is_unit and not file.part.start
    return max(part.order for part in version.earlier) if is_correction else file.part.order


def _new_ids(stretch: Stretch, known: Sequence[int]) -> list[Array]:
    arrays = stretch.read(["row", "col"])
    return [
        np.unique(arrays[side][arrays[side] >= count])
        for side, count in zip(("row", "col"), known, strict=True)
    ]


def _tell_of(file: NewFile) -> None:
    if file.read and (known := len(file.read) - len(file.added) - len(file.left_out)):
        log.info("%s: %s of its lines came before, and count once.", file.part.path, f"{known:,}")


def _as_of_current_run(ledger: Ledger) -> Ledger:
    """Where files have changed and the lines have not, as in a compaction, let the current run stand for them."""
    run = ledger.current
    assert run is not None
    ledger = ledger.with_parts(dataclasses.replace(part, run=run.number) for part in ledger.pending)
    retired = [part for part in ledger.parts if (part.retired_in or 0) > run.number]
    ledger = ledger.with_parts(dataclasses.replace(part, retired_in=run.number) for part in retired)
    if ledger.holdings == run.holdings:
        return ledger
    same = dataclasses.replace(run, holdings=ledger.holdings, next_segment=ledger.next_segment)
    return dataclasses.replace(
        ledger, runs=tuple(same if one.number == run.number else one for one in ledger.runs)
    )
