"""The rule for which lines a home holds, applied to tonight's files. docs/nightly.md states it in one table."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sparsemc.nights import repeats
from sparsemc.nights.corrections import Corrections
from sparsemc.nights.duplicates import Deduplicator
from sparsemc.nights.ledger import OnRewrite, Part
from sparsemc.nights.line_log import LineLog
from sparsemc.nights.line_sets import Holdings, Lines, union
from sparsemc.nights.matching import EVENT, EVENT_ID, LINE, matching_lines
from sparsemc.nights.rolling import is_mostly_later, rolled_off
from sparsemc.nights.versions import NewFile, NewVersion, Refused


@dataclass(frozen=True)
class Count:
    """What the home would hold with all of tonight's files, and those among them that reuse event ids."""

    holdings: Holdings
    reusing_ids: list[NewFile]


@dataclass(frozen=True)
class Counter:
    """The home as it was before tonight.

    Attributes:
        parts: Its active parts.
        lines_of: Reads the lines that one of those holds.
        latest_wins: Whether a cell has the value of its latest line, as opposed to their sum or mean.
    """

    log: LineLog
    old: Holdings
    parts: Sequence[Part]
    lines_of: Callable[[Part], Lines]
    on_rewrite: OnRewrite | None
    latest_wins: bool

    def deduplicate(self, versions: Sequence[NewVersion], refused: Sequence[Refused]) -> Deduplicator:
        deduplicator = Deduplicator(self.log, self.old.held, self.parts, self.lines_of, refused)
        deduplicator.deduplicate(versions)
        return deduplicator

    def count(self, versions: Sequence[NewVersion], refused: Sequence[Refused]) -> Count:
        """Fill in the versions and their files. Without `on_rewrite`, it counts as if that were "replace"."""
        files = [file for version in versions for file in version.files]
        corrections = Corrections(self.log, self.old, self.deduplicate(versions, refused).earlier_in_file)
        staying_out = union(one.lines for one in refused if not one.is_released)
        for file in files:
            file.left_out, file.holds = file.holds & staying_out, file.holds - staying_out

        @functools.cache
        def of_other_files() -> Lines:
            replaced = {part.name for version in versions if version.retires for part in version.earlier}
            return union([self.old.kept, *(self.lines_of(p) for p in self.parts if p.name not in replaced)])

        for version in versions:
            self._compare_units(
                version,
                corrections,
                lambda: union([of_other_files(), *(f.holds for f in files if f.arrival.copies)]),
            )
        of_tables = functools.cache(
            lambda: union(self.lines_of(part) for part in self.parts if part.in_table)
        )
        corrections.by_time(versions, of_tables)
        reusing_ids = corrections.by_event_id(versions)

        new, seen = union(file.holds for file in files), self.old.held.copy()
        for file in files:
            file.added = file.holds - seen
            seen |= file.added
        losses = {
            version: self._losses(version, corrections.corrected) for version in versions if version.retires
        }
        kept = union([self.old.kept, *(staying for staying, _ in losses.values())])
        let_go = union(version.before for version in losses) - new - kept
        dropped = let_go - of_other_files() if let_go else let_go
        newly_corrected = corrections.corrected - self.old.corrected
        for version, (staying, lost) in losses.items():
            version.lost, version.all_stay = (
                (lost & dropped) - corrections.corrected,
                version.before.isdisjoint(dropped),
            )
            version.is_destructive = bool(version.lost) or (version.before - version.holds).intersect(
                newly_corrected
            )
            has_lost_units = (
                any(file.is_unit for file in version.files)
                and version.before.intersect(version.holds)
                and staying
            )
            version.needs_all_files = version.is_destructive or bool(has_lost_units)
        held, dropped = seen - dropped, dropped - corrections.corrected
        corrections.restore(dropped, held)
        return Count(Holdings(held, kept, corrections.corrected), reusing_ids)

    def _compare_units(
        self, version: NewVersion, corrections: Corrections, held_elsewhere: Callable[[], Lines]
    ) -> None:
        """Settle whether rewritten files without times of day correct their earlier version, or are new data."""
        units = [file for file in version.files if file.is_unit and not file.part.start]
        if not (units and version.before):
            return
        # Without any time, another count for a cell may as well be another day's.
        may_correct = all(file.has_value for file in units) and (self.latest_wins or version.times.extremes)
        corrected = corrections.in_rewritten_file(version, units) if may_correct else Lines()
        rolled, lost = self._lost(version, corrections.corrected | corrected)
        # The earlier lines stay if that was asked for, or if the file was rotated and its old content is another's.
        if lost and (self.on_rewrite == "keep" or version.before <= held_elsewhere()):
            read = union(file.read for file in units)
            if not repeats.is_same_data(self.log, read, version.before):
                for file in units:
                    file.holds, file.left_out = file.read, Lines()
                return
        is_edited = corrected or (lost and self.on_rewrite != "keep")
        if is_edited and self.latest_wins and not (rolled or any(file.left_out for file in units)):
            # The order of its lines decides between a cell's values, so all are taken anew.
            corrected = corrected | (version.before & union(file.holds for file in units))
            for file in units:
                file.holds = file.read
        corrections.corrected = (corrections.corrected - (version.holds - version.before)) | corrected

    def _losses(self, version: NewVersion, corrected: Lines) -> tuple[Lines, Lines]:
        """Return the lines that a version no longer has: those that stay for good, and those that it drops."""
        if version.update.in_table:
            return Lines(), version.before - version.holds
        staying, lost = self._lost(version, corrected)
        if lost and self.on_rewrite:
            shares_nothing = version.before.isdisjoint(version.holds)
            if self.on_rewrite == "keep" or (
                shares_nothing and is_mostly_later(self.log, version.holds, lost)
            ):
                return staying | lost, Lines()
        return staying, lost

    def _lost(self, version: NewVersion, corrected: Lines) -> tuple[Lines, Lines]:
        """Return the lines that a version no longer has: those that rolled off or only moved, and the others."""
        lost, moved = version.before - version.holds, Lines()
        if any(file.arrival.finishes_line for file in version.files):
            # All that it can have lost is the line that was unfinished.
            return moved, moved
        # A line that was corrected is not lost where the file has its event with the new value.
        for names in (EVENT, *[EVENT_ID] * any(file.has_event_id for file in version.files)):
            lost -= (
                matching_lines(self.log, [lost & corrected], version.holds, names)
                if lost.intersect(corrected)
                else Lines()
            )
        if lost and sum(file.is_timed for file in version.files) > 1:
            # A line that one file had twice may now be in two.
            moved = lost & matching_lines(
                self.log, [version.before], union(f.read for f in version.files), LINE
            )
        if not (lost := lost - moved):
            return moved, lost
        now = version.times if all(file.read for file in version.files) else self.log.times(version.holds)
        rolled = rolled_off(self.log, lost, version.before - lost, now)
        return moved | rolled, lost - rolled
