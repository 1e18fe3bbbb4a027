"""Which lines of tonight's files the home has already: the first rows of the rule in docs/nightly.md."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

from sparsemc.nights.counting.versions import NewFile, NewVersion, Refused, overlapping_groups
from sparsemc.nights.ledger import Part
from sparsemc.nights.lines.log import LineLog, Stretch, TimeSurvey
from sparsemc.nights.lines.matching import EVENT_ID, LINE, LineKey, match
from sparsemc.nights.lines.sets import Lines, union
from sparsemc.nights.paths import write_id


class Deduplicator:
    """Fills in each new file's `holds`. A file may come to hold refused lines, for the caller to take out.

    Args:
        parts: The ledger's active parts.
        lines_of: Reads the lines that one of those holds.
    """

    def __init__(
        self,
        log: LineLog,
        held: Lines,
        parts: Sequence[Part],
        lines_of: Callable[[Part], Lines],
        refused: Sequence[Refused],
    ) -> None:
        self._log, self._parts, self._lines_of, self._refused = log, parts, lines_of, refused
        self._known = held.copy()
        self._refused_anywhere = union(one.lines for one in refused if not one.part.in_table)
        self._named = {part.name: part for part in parts}
        self._of_version, self._tonight = defaultdict[str, list[str]](list), dict[str, NewFile]()
        for part in parts:
            self._of_version[part.version].append(part.name)

    def deduplicate(self, versions: Sequence[NewVersion]) -> None:
        files = [file for version in versions for file in version.files]
        self._tonight = {file.part.name: file for file in files}
        version_of = {file: version for version in versions for file in version.files}
        for file in files:
            file.holds = file.read
            self._of_version[file.part.version].append(file.part.name)
        self._by_event_id([file for file in files if file.has_event_id])
        for version in versions:
            if version.update.in_table:
                self._of_table(version)
        whole = [file for file in files if not (file.part.start or file.part.in_table)]
        for group in overlapping_groups((file for file in whole if file.is_timed), lambda file: file.times):
            # The files of one write are as one, since it deals a line's repeats among them.
            writes = defaultdict[str, list[NewFile]](list)
            for file in group:
                writes[write_id(file.part.path) or file.part.name].append(file)
            self._by_line(
                list(writes.values()), [union(version.before for version in {version_of[f] for f in group})]
            )
        for file in files:
            if file.is_unit and file.related:
                self._match([[file]], [file.related])
        copies = self._copies([file for file in whole if file.is_unit and not file.related], versions)
        for version in versions:
            if units := [f for f in version.files if f.is_unit and not f.part.start and f not in copies]:
                self._match([units], [version.before - version.holds, self._refused_in(version)])
        for file in sorted(files, key=lambda file: file.part.sequence):
            if names := file.arrival.copies or copies.get(file):
                file.holds = union(map(self._holds, names))
            elif file.part.start and file.is_timed:
                self._by_line([[file]], [], apart_from=self.earlier_in_file(file))

    def earlier_in_file(self, file: NewFile) -> Lines:
        """Return the lines of the other parts of a file that grew."""
        return union(
            self._holds(name)
            for name in self._of_version[file.part.version]
            if self._sequence(name) < file.part.sequence
        )

    def _sequence(self, name: str) -> int:
        return (self._tonight[name].part if name in self._tonight else self._named[name]).sequence

    def _holds(self, name: str) -> Lines:
        """A part that came tonight and was not taken holds nothing."""
        if name in self._tonight:
            return self._tonight[name].holds
        return self._lines_of(self._named[name]) if name in self._named else Lines()

    def _match(self, groups: list[list[NewFile]], known: list[Lines]) -> None:
        """Match those of the files' lines that have not been matched yet."""
        found = match(
            self._log, known, [[file.holds & file.read for file in group] for group in groups], LINE
        )
        for file, holds in zip((file for group in groups for file in group), found, strict=True):
            file.holds = (file.holds - file.read) | holds

    def _by_line(
        self, groups: list[list[NewFile]], preferred: list[Lines], apart_from: Lines | None = None
    ) -> None:
        """A line counts as often as the one group that has it most often. Only segments of its times can have it."""
        times, taken = (
            TimeSurvey.joined([f.times for group in groups for f in group]),
            union([*preferred, apart_from or Lines()]),
        )
        others = (
            self._log.overlapping(times, lines) - taken for lines in (self._known, self._refused_anywhere)
        )
        self._match(groups, [*preferred, *others])
        self._known |= union(file.holds for group in groups for file in group) - self._refused_anywhere

    def _of_table(self, version: NewVersion) -> None:
        """A table is as one file, so new lines match only those of its removed files, or of other input."""
        files = [file for file in version.files if not file.has_event_id]
        # Lines refused tonight are these files' own, so they stand for no others.
        refused = self._refused_in(version)
        for file in files:
            file.holds = file.read - refused
        removed = [version.before, refused - union(file.read for file in files)]
        own = [part for part in self._parts if part.dataset == version.update.dataset]
        has_company = len(own) < len(self._parts) or len(version.files) < len(self._tonight)
        if has_company and any(file.is_timed for file in files):
            self._by_line([files], removed, apart_from=union(map(self._lines_of, own)))
        else:
            self._match([files], removed)
        for file in files:
            file.holds = file.holds | (file.read & refused)

    def _refused_in(self, version: NewVersion) -> Lines:
        return union(one.lines for one in self._refused if one.part.dataset == version.update.dataset)

    def _by_event_id(self, files: list[NewFile]) -> None:
        """A file has each id once, with its last line. That is known if the same id came with the same line."""
        if not files:
            return
        log, groups = self._log, [[file.read] for file in files]
        lasts = match(log, [], groups, EVENT_ID, counts_repeats=False, latest_first=True, groups_apart=True)
        with_ids = functools.partial(log.where, lambda segment: segment.has_event_id)
        known = [with_ids(self._known), with_ids(union(one.lines for one in self._refused))]
        found = match(log, known, [[lines] for lines in lasts], (*EVENT_ID, *LINE), counts_repeats=False)
        for file, distinct, holds in zip(files, lasts, found, strict=True):
            file.distinct, file.holds = distinct, holds
        self._known |= union(found) - known[1]

    def _copies(self, files: list[NewFile], versions: Sequence[NewVersion]) -> dict[NewFile, tuple[str, ...]]:
        """Return the files that have just the lines of another, in any order or format, with that one's parts."""
        replaced = {part.name for version in versions for part in version.earlier}
        originals, copies = defaultdict[tuple[int, str], list[tuple[str, ...]]](list), {}
        for names in self._of_version.values() if files else ():
            parts = [self._named[name] for name in names if name in self._named and name not in replaced]
            if parts and not parts[0].in_table:
                originals[sum(part.size for part in parts), parts[0].partition].append(
                    tuple(p.name for p in parts)
                )

        @functools.cache
        def checksum(names: tuple[str, ...]) -> int:
            lines = (
                self._tonight[names[0]].read if names[0] in self._tonight else union(map(self._holds, names))
            )
            return checksum_of(self._log, lines)

        for file in files:
            own, alike = (file.part.name,), originals[len(file.read), file.part.partition]
            if original := next((names for names in alike if checksum(names) == checksum(own)), None):
                copies[file] = original
            else:
                alike.append(own)
        return copies


def checksum_of(log: LineLog, lines: Lines) -> int:
    """Return a 64-bit hash of some lines, in which their order makes no difference."""
    return int(sum(log.visit(_checksum, lines))) % 2**64


def _checksum(stretch: Stretch) -> int:
    return int(LineKey(LINE).of(stretch)[0].sum())
