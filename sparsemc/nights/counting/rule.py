"""The rule for which lines a home holds, applied to tonight's files. docs/nightly.md states it in one table."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sparsemc.nights.counting import repeats
from sparsemc.nights.counting.corrections import Corrections
from sparsemc.nights.counting.duplicates import Deduplicator
from sparsemc.nights.counting.losses import Loss, loss_of
from sparsemc.nights.counting.versions import NewFile, NewVersion, Refused
from sparsemc.nights.ledger import OnRewrite, Part
from sparsemc.nights.lines.log import LineLog
from sparsemc.nights.lines.sets import Holdings, Lines, union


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
        replaced = {part.name for version in versions for part in version.earlier}
        # These may be all of the home's sets, so they are read only if something is lost or corrected.
        elsewhere = functools.cache(
            lambda: self._lines(lambda part: part.name not in replaced) | self.old.kept
        )
        of_tables = functools.cache(lambda: self._lines(lambda part: part.in_table))

        deduplicator = self.deduplicate(versions, refused)
        staying_out = union(one.lines for one in refused if not one.is_released)
        for file in files:
            file.left_out, file.holds = file.holds & staying_out, file.holds - staying_out

        corrections = Corrections(self.log, self.old, deduplicator.earlier_in_file)
        copied = union(file.holds for file in files if file.arrival.copies)
        for version in versions:
            self._compare_units(version, corrections, lambda: elsewhere() | copied)
        corrections.by_time(versions, of_tables)
        reusing_ids = corrections.by_event_id(versions)

        held = self.old.held.copy()
        for file in files:
            file.added = file.holds - held
            held |= file.added
        corrected = corrections.corrected
        losses = {v: loss_of(self.log, v, corrected, self.on_rewrite) for v in versions}
        for version, loss in losses.items():
            if loss.moved:
                version.files[0].holds = version.files[0].holds | loss.moved
        kept = union([self.old.kept, *(loss.staying for loss in losses.values())])
        let_go = union(version.before for version in losses) - union(file.holds for file in files) - kept
        dropped = let_go - elsewhere() if let_go else let_go
        for version, loss in losses.items():
            _note_loss(version, loss, dropped, corrected, corrected - self.old.corrected)
        corrections.restore(dropped - corrected, held - dropped)
        return Count(Holdings(held - dropped, kept, corrections.corrected), reusing_ids)

    def _lines(self, is_wanted: Callable[[Part], bool]) -> Lines:
        return union(self.lines_of(part) for part in self.parts if is_wanted(part))

    def _compare_units(
        self, version: NewVersion, corrections: Corrections, elsewhere: Callable[[], Lines]
    ) -> None:
        """Settle whether rewritten files without times of day correct their earlier version, or are new data."""
        units = [file for file in version.files if file.is_unit and not file.part.start]
        if not (units and version.before):
            return
        # Without any time, another count for a cell may as well be another day's.
        may_correct = all(file.has_value for file in units) and (self.latest_wins or version.times.extremes)
        corrected = corrections.in_rewritten_file(version, units) if may_correct else Lines()
        loss, keeps = (
            loss_of(self.log, version, corrections.corrected | corrected, None),
            self.on_rewrite == "keep",
        )
        # The earlier lines stay if that was asked for, or if the file was rotated and its old content is another's.
        are_staying = loss.going and (keeps or version.before <= elsewhere())
        if are_staying and not repeats.is_same_data(self.log, union(f.read for f in units), version.before):
            for file in units:
                file.holds, file.left_out = file.read, Lines()
            return
        is_edited = corrected or (loss.going and not keeps)
        if is_edited and self.latest_wins and not (loss.staying or any(file.left_out for file in units)):
            # The order of its lines decides between a cell's values, so all are taken anew.
            corrected |= version.before & union(file.holds for file in units)
            for file in units:
                file.holds = file.read
        corrections.corrected = (corrections.corrected - (version.holds - version.before)) | corrected


def _note_loss(
    version: NewVersion, loss: Loss, dropped: Lines, corrected: Lines, corrected_tonight: Lines
) -> None:
    version.lost = (loss.going & dropped) - corrected
    version.all_stay = version.before <= loss.staying
    version.is_destructive = bool(version.lost) or corrected_tonight.intersect(version.before - version.holds)
    is_partial = bool(loss.staying) and version.before.intersect(version.holds)
    version.needs_all_files = version.is_destructive or (is_partial and any(f.is_unit for f in version.files))
