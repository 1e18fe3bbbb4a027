"""Which lines tonight's files correct: those of an event that now comes with another value."""

from collections.abc import Callable, Sequence

from sparsemc.nights.counting.versions import NewFile, NewVersion, overlapping_groups
from sparsemc.nights.lines.log import DAY, LineLog, TimeSurvey
from sparsemc.nights.lines.matching import EVENT, EVENT_ID, LINE, match, matching_lines
from sparsemc.nights.lines.sets import Holdings, Lines, union


class Corrections:
    """Keeps `corrected` up to date. A later file wins, so one that brings a corrected line back corrects it again.

    Args:
        earlier_in_file: Returns the lines of the other parts of a file that grew.
    """

    def __init__(self, log: LineLog, old: Holdings, earlier_in_file: Callable[[NewFile], Lines]) -> None:
        self._log, self._old, self._counted, self._earlier_in_file = log, old, old.counted, earlier_in_file
        self.corrected = old.corrected.copy()

    def _gained(self, version: NewVersion, files: Sequence[NewFile]) -> Lines:
        """Return the lines that these files have, that did not count, and that they did not have before."""
        return union(file.holds for file in files) - self._counted - version.before

    def in_rewritten_file(self, version: NewVersion, files: Sequence[NewFile]) -> Lines:
        """Return the lines that files without times of day correct. Only their own earlier version can have those."""
        lost = version.before - version.holds - self.corrected
        return matching_lines(self._log, [lost], self._gained(version, files), EVENT)

    def by_time(self, versions: Sequence[NewVersion], of_tables: Callable[[], Lines]) -> None:
        """Correct lines with the same ids, time of day and type, in any file but a table's."""
        timed = {v: files for v in versions if (files := [f for f in v.files if f.is_timed and f.has_value])}
        gained = {
            v: lines
            for v, files in timed.items()
            if not v.update.in_table and (lines := self._gained(v, files))
        }
        for group in overlapping_groups(gained, lambda version: version.times):
            times = TimeSurvey.joined([version.times for version in group])
            known = self._log.overlapping(times, self._counted)
            known = known - of_tables() if known else known
            if len(group) > 1:
                # One join shows which few of many files have an event in common with any other.
                firsts = match(
                    self._log, [known], [[gained[one]] for one in group], EVENT, counts_repeats=False
                )
                sharing = {one for one, own in zip(group, firsts, strict=True) if not own <= gained[one]}
            else:
                sharing = set(group)
            for version in group:
                self.corrected -= gained[version]
                if version in sharing:
                    own = union([version.holds, *map(self._earlier_in_file, version.files)])
                    others = (
                        self._log.overlapping(self._log.times(gained[version]), known) - own - self.corrected
                    )
                    candidates = [others & version.before, others - version.before]
                    self.corrected |= matching_lines(self._log, candidates, gained[version] - known, EVENT)
                known |= gained[version]

    def by_event_id(self, versions: Sequence[NewVersion]) -> list[NewFile]:
        """Leave one line for each id, and return the files in which an id seems to stand for another event.

        Lines that came before the home had event ids make way for the same lines with ids.
        """
        gained = {f: self._gained(v, [f]) for v in versions for f in v.files if f.has_event_id}
        if not gained:
            return []
        log, with_ids = self._log, self._log.where(lambda segment: segment.has_event_id, self._old.held)
        for version in versions if (without_ids := self._old.held - with_ids) else ():
            own = version.before & without_ids
            others = (
                log.overlapping(version.times, without_ids) - own if version.times.step < DAY else Lines()
            )
            read = union(file.read for file in version.files if file.has_event_id)
            self.corrected |= matching_lines(log, [own, others], read, LINE)
        new = union(gained.values())
        latest_first = [[lines] for lines in reversed(gained.values())]
        latest = (
            union(match(log, [], latest_first, EVENT_ID, counts_repeats=False)) if len(gained) > 1 else new
        )
        replaced = matching_lines(log, [with_ids & self._counted], latest, EVENT_ID) | (new - latest)
        self.corrected = (self.corrected - latest) | replaced
        return [file for file in gained if self._reuses_ids(file, gained[file] & latest, replaced)]

    def _reuses_ids(self, file: NewFile, gained: Lines, replaced: Lines) -> bool:
        """Say whether an id has two columns within a file, or had both another row and another column before."""
        repeats = file.read - file.distinct

        def differing(lines: Lines, among: Lines, *names: str) -> Lines:
            if not lines:
                return lines
            same = match(self._log, [among], [[lines]], (*EVENT_ID, *names), counts_repeats=False)[0]
            return same & lines

        if differing(repeats, file.distinct, "col"):
            return True
        earlier = matching_lines(self._log, [replaced], gained, EVENT_ID)
        return bool(differing(differing(earlier, gained, "col"), gained, "row"))

    def restore(self, dropped: Lines, held: Lines) -> None:
        """Where a line is dropped and another file still has the line that it corrected, let that count again."""
        self.corrected &= held
        by_id = self._log.where(lambda segment: segment.has_event_id, self.corrected)
        for names, lines in ((EVENT_ID, by_id), (EVENT, self.corrected - by_id)) if dropped else ():
            self.corrected -= matching_lines(self._log, [lines], dropped, names)
