"""Which of the lines that a rewritten file has lost have rolled off, as from an export of the last seven days."""

import numpy as np

from sparsemc.matrix.passes import each
from sparsemc.nights.lines.log import DAY, LineLog, Stretch, TimeSurvey, known_times, visit_stretches
from sparsemc.nights.lines.sets import Lines, from_numbers, union


def rolled_off(log: LineLog, lost: Lines, retained: Lines, now: TimeSurvey) -> Lines:
    """Return the `lost` lines that are older than all that the file has `retained`, or else than all that it has.

    Lines of unknown time roll off when any others do. `now` has the times of the file's new version.
    """
    stretches, old = log.stretches(lost), log.times(lost)
    if not (old.extremes and now.extremes):
        return Lines()
    has_clock = old.step < DAY or now.step < DAY
    limits = (
        _oldest_retained(log, stretches, retained, now) if retained else [now.extremes[0]] * len(stretches)
    )
    # A cut by the count of lines may fall within a second. But a day is one moment, which is lost only whole.
    limits = [
        np.nextafter(limit, np.inf) if has_clock and old.extremes[0] < limit else limit for limit in limits
    ]
    found = visit_stretches(_older, stretches, each(limits))
    older, unknown = (union(sets) for sets in zip(*found, strict=True))
    return older | unknown if older else older


def _oldest_retained(log: LineLog, lost: list[Stretch], retained: Lines, now: TimeSurvey) -> list[float]:
    """Return, for each lost stretch, the earliest time that the file has retained.

    In a file that has moved on to later times, a line that came on a later night is left out of that: an export by
    the time of arrival holds a late line for longer than its neighbours.
    """
    stretches = log.stretches(retained)
    earliest, latest = np.array(visit_stretches(_extremes, stretches)).T
    batches = np.array([stretch.segments[0].batch for stretch in stretches])
    has_moved_on = now.extremes[1] > latest.max()
    return [
        float(earliest[(batches <= stretch.segments[0].batch) | (not has_moved_on)].min(initial=np.inf))
        for stretch in lost
    ]


def _extremes(stretch: Stretch) -> tuple[float, float]:
    times = known_times(stretch.read(["time"]))
    return float(np.fmin.reduce(times, initial=np.inf)), float(np.fmax.reduce(times, initial=-np.inf))


def _older(stretch: Stretch, limit: float) -> tuple[Lines, Lines]:
    """Return the lines from before a time, and those of unknown time."""
    times = known_times(arrays := stretch.read(["time"]))
    return from_numbers(arrays["line"][times < limit]), from_numbers(arrays["line"][np.isnan(times)])


def is_mostly_later(log: LineLog, new: Lines, old: Lines) -> bool:
    """Say whether most of the new lines are later than all the old, as in the next day's file with some late lines."""
    if not (times := log.times(old).believable):
        return False
    earlier = sum(
        len(older) + len(unknown) for older, unknown in log.visit(_older, new, np.nextafter(times[1], np.inf))
    )
    return 2 * earlier < len(new)
