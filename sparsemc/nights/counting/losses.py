"""What becomes of the lines that a rewritten file no longer has."""

from dataclasses import dataclass, field

from sparsemc.nights.counting.rolling import is_mostly_later, rolled_off
from sparsemc.nights.counting.versions import NewVersion
from sparsemc.nights.ledger import OnRewrite
from sparsemc.nights.lines.log import LineLog
from sparsemc.nights.lines.matching import EVENT, EVENT_ID, LINE, matching_lines
from sparsemc.nights.lines.sets import Lines, union


@dataclass(frozen=True)
class Loss:
    """The lines that a version lacks, but for those that it corrects.

    Attributes:
        staying: Those that stay for good.
        going: Those that go, unless another file has them.
        moved: The repeats of a line that one file had twice, and two files now have once each. It still holds those.
    """

    staying: Lines = field(default_factory=Lines)
    going: Lines = field(default_factory=Lines)
    moved: Lines = field(default_factory=Lines)


def loss_of(log: LineLog, version: NewVersion, corrected: Lines, on_rewrite: OnRewrite | None) -> Loss:
    """Sort the lines that a version lacks. Without an answer, those that "replace" would drop are going."""
    holds = version.holds
    lost = version.before - holds
    if version.update.in_table or not lost:
        return Loss(going=lost)
    if version.files and all(file.arrival.copies or file.part.start for file in version.files):
        # Another file has been moved onto it, as when logs are rotated, so it is as one that was deleted.
        return Loss(staying=lost)
    # A file that finishes its last line has lost only the start of that line.
    lost -= version.unfinished
    for names in (EVENT, EVENT_ID) if any(file.has_event_id for file in version.files) else (EVENT,):
        lost -= matching_lines(log, [lost & corrected], holds, names)
    staying = moved = Lines()
    if lost and sum(file.is_timed for file in version.files) > 1:
        moved = lost & matching_lines(log, [version.before], union(f.read for f in version.files), LINE)
    if lost := lost - moved:
        now = version.times if all(file.read for file in version.files) else log.times(holds)
        staying = rolled_off(log, lost, version.before - lost, now)
    if (lost := lost - staying) and on_rewrite:
        is_next_period = version.before.isdisjoint(holds) and is_mostly_later(log, holds, lost)
        if on_rewrite == "keep" or is_next_period:
            return Loss(staying | lost, moved=moved)
    return Loss(staying, lost, moved)
