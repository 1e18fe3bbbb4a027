"""Tonight's lines as they were read, before any is known to be new: the files', and those that were refused before."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

from sparsemc.ingestion.build.log import Log
from sparsemc.matrix.ids import Ids
from sparsemc.nights.counting.versions import NewFile, NewVersion
from sparsemc.nights.home import Home
from sparsemc.nights.intake.aside import copy_arrival
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.lines.log import DAY, LineLog, TimeSurvey, surveyed
from sparsemc.nights.lines.sets import Lines, first_lines, union
from sparsemc.nights.updates import Arrival, Update
from sparsemc.store.snapshots import Segment, Snapshot


class Tonight:
    """Reads the updates' files into new segments, and then the copies of any refused lines that they may hold.

    Args:
        read: Writes arrivals as segments, whose ids go on from a snapshot's.

    Attributes:
        old, new: The home's segments, and tonight's.
        written: What was read last, which has all the ids. It is None if there was nothing to read.
        set_aside: The copies that were read.
    """

    def __init__(
        self,
        home: Home,
        ledger: Ledger,
        updates: Sequence[Update],
        read: Callable[[list[Arrival], Snapshot | None], Log],
    ) -> None:
        self._home, self._ledger, self._times = home, ledger, dict[str, TimeSurvey]()
        self._segments, self._parts_of_file = (
            defaultdict[str, list[Segment]](list),
            defaultdict[str, list[Part]](list),
        )
        for part in ledger.active:
            self._parts_of_file[part.file].append(part)
        self.old, self.new, self.set_aside = (
            list(home.snapshot.segments if home.snapshot else ()),
            list[Segment](),
            list[Arrival](),
        )
        self.updates = updates
        self.written: Log | None = None
        if arrivals := [arrival for update in updates for arrival in update.arrivals if not arrival.copies]:
            self.written = self._add(read(arrivals, home.snapshot), arrivals)
            self.set_aside = [copy_arrival(home, part) for part in self._refused_parts(updates, arrivals)]
        if self.set_aside and self.written and home.snapshot:
            so_far = dataclasses.replace(
                home.snapshot,
                segments=(*self.old, *self.new),
                row_type=self.written.row_ids.type,
                col_type=self.written.col_ids.type,
                event_weights=self.written.weights,
            )
            more = self._add(read(self.set_aside, so_far), self.set_aside)
            self.written = dataclasses.replace(
                self.written, row_ids=more.row_ids, col_ids=more.col_ids, weights=more.weights
            )
        self.old = surveyed(home.store, self.old)[0] if updates else self.old
        self.log = LineLog(home.store, (*self.old, *self.new))

    @functools.cached_property
    def ids(self) -> tuple[Ids, Ids]:
        """The rows' and the columns', with tonight's."""
        return (self.written.row_ids, self.written.col_ids) if self.written else self._home.ids

    def _add(self, written: Log, arrivals: Sequence[Arrival]) -> Log:
        orders, first = (
            {one.part.name: one.part.order for one in arrivals},
            self._ledger.next_segment + len(self.new),
        )
        numbered = [
            dataclasses.replace(s, number=first + k, order=orders[s.part], batch=self._ledger.next_segment)
            for k, s in enumerate(written.segments)
        ]
        numbered, times = surveyed(self._home.store, numbered)
        self.new, self._times = self.new + numbered, self._times | times
        for segment in numbered:
            self._segments[segment.part].append(segment)
        return written

    def _refused_parts(self, updates: Sequence[Update], arrivals: Sequence[Arrival]) -> list[Part]:
        """Return the parts set aside whose lines may have moved into tonight's files."""
        if not (aside := [p for p in self._ledger.parts if p.copy and (p.status == "aside" or p.in_table)]):
            return []
        files = list(map(self.file, arrivals))
        changed = {key for update in updates for key in update.replaces} | {
            f.part.file for f in files if f.part.in_table
        }
        spans = [file.times.extremes for file in files if file.times.extremes]
        are_timed = any(file.times.step < DAY for file in files)

        def may_have_moved(part: Part) -> bool:
            if part.in_table or not (part.times or part.has_event_id):
                return part.file in changed
            if not part.times:
                return any(file.has_event_id for file in files)
            is_concurrent = any(low <= part.times[1] and part.times[0] <= high for low, high in spans)
            return is_concurrent and (are_timed or part.has_event_id or part.file in changed)

        return list(filter(may_have_moved, aside))

    def file(self, arrival: Arrival) -> NewFile:
        segments = [segment for segment in self._segments[arrival.part.name] if segment.lines]
        times = self._times.get(arrival.part.name, TimeSurvey())
        has_event_id = any(segment.has_event_id for segment in segments)
        return NewFile(
            arrival.with_part(times=list(times.believable), has_event_id=has_event_id, reason=""),
            union(first_lines(segment.number, segment.lines) for segment in segments),
            times,
            has_event_id,
            has_value=any(segment.has_value for segment in segments),
            related=self._related(arrival.part) if arrival.part.had else Lines(),
        )

    def _related(self, part: Part) -> Lines:
        """Return the held lines that a part had when set aside, and those of later parts that had some."""
        had = self._home.recorded_lines(part.had)
        others = (p for p in self._ledger.parts if p.had and had.intersect(self._home.recorded_lines(p.had)))
        return union([had, *map(self.lines_of, others)]) & self._home.holdings().held

    def version(self, update: Update) -> NewVersion:
        files = list(map(self.file, update.arrivals))
        own = {file.part.version for file in files}
        # An empty file says nothing of what it held, but a table has just what it lists.
        has_lines = update.in_table or any(file.read or file.arrival.copies for file in files)
        replaces = update.replaces if has_lines and not update.is_overtaken else ()
        earlier = [
            part for key in sorted(replaces) for part in self._parts_of_file[key] if part.version not in own
        ]
        finishing = {file.part.file for file in files if file.arrival.finishes_line}
        unfinished = union(self.lines_of(part) for part in earlier if part.file in finishing)
        return NewVersion(update, files, earlier, union(map(self.lines_of, earlier)), unfinished)

    def lines_of(self, part: Part) -> Lines:
        return self._home.lines(part.holds)
