"""Reading any set of lines from a home's segments, and surveying their times."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.ingestion.build.segments import read_segment
from sparsemc.matrix.passes import Blockwise, each, run_pass
from sparsemc.matrix.times import believable_span
from sparsemc.nights.lines.sets import INDEX_BITS, Lines, as_numbers, by_segment, first_lines, union
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import Segment

DAY = 86400
# Formats differ in how many more digits of a second they keep.
FINEST_TIME_STEP = 0.001


@dataclass(frozen=True)
class Stretch:
    """Some `lines` of the segments that share one number."""

    root: Location
    segments: Sequence[Segment]
    lines: Lines

    def read(self, names: Iterable[str]) -> dict[str, Array]:
        """Return those of the named arrays that the segments have, and the numbers as `line`, in their order."""
        present = [name for name in names if name in self.segments[0].array_names]
        indices = np.concatenate([self.indices(segment) for segment in self.segments])
        numbers = np.uint64(self.segments[0].number << INDEX_BITS) | indices
        which: Array | slice = slice(None)
        if len(self.segments) > 1 or len(self.lines) < len(numbers):
            order = np.argsort(numbers, kind="stable")
            which = order[np.searchsorted(numbers[order], as_numbers(self.lines))]
        arrays = {name: [read_segment(self.root, own, name) for own in self.segments] for name in present}
        return {"line": numbers[which], **{name: np.concatenate(own)[which] for name, own in arrays.items()}}

    def indices(self, segment: Segment) -> Array:
        if segment.indexed_lines:
            return read_segment(self.root, segment, "index")
        return np.arange(segment.lines, dtype=np.uint32)


@dataclass(frozen=True)
class TimeSurvey:
    """What some lines' known times are like.

    Attributes:
        extremes: The earliest and the latest, or nothing if none is known.
        believable: Likewise, without stray times such as 2099.
        step: A day, a second or `FINEST_TIME_STEP`: the coarsest of those that they are all multiples of.
        days: The distinct days on which they fall, counted from 1970.
    """

    extremes: tuple[float, ...] = ()
    believable: tuple[float, ...] = ()
    step: float = DAY
    days: Array = dataclasses.field(default_factory=lambda: np.empty(0))

    @staticmethod
    def joined(surveys: Sequence["TimeSurvey"]) -> "TimeSurvey":
        return TimeSurvey(
            extremes([time for survey in surveys for time in survey.extremes]),
            extremes([time for survey in surveys for time in survey.believable]),
            min((survey.step for survey in surveys), default=DAY),
            np.unique(np.concatenate([np.empty(0), *(survey.days for survey in surveys)])),
        )


class LineLog:
    """A home's segments, with tonight's while they are being counted."""

    def __init__(self, root: Location, segments: Iterable[Segment]) -> None:
        self.root = root
        self.segments = defaultdict[int, list[Segment]](list)
        for segment in segments:
            if segment.lines:
                self.segments[segment.number].append(segment)

    def stretches(self, lines: Lines) -> list[Stretch]:
        return [Stretch(self.root, self.segments[number], own) for number, own in by_segment(lines).items()]

    def visit(self, visit: Callable[..., Any], lines: Lines, *arguments: Any) -> list[Any]:
        """Run a pass that calls `visit` with each stretch of the lines."""
        return visit_stretches(visit, self.stretches(lines), *arguments)

    def where(self, is_wanted: Callable[[Segment], bool], lines: Lines) -> Lines:
        """Return those of the lines whose segments pass a test."""
        return union(own for number, own in by_segment(lines).items() if is_wanted(self.segments[number][0]))

    def overlapping(self, times: TimeSurvey, lines: Lines) -> Lines:
        """Return those of the lines whose segments may have any of these times."""
        if not (lines and times.extremes):
            return Lines()
        numbers, (earliest, latest) = self._spans
        overlaps = (latest >= np.floor(times.extremes[0])) & (earliest <= times.extremes[1])
        # One late line must not bring in all the days since.
        overlaps &= np.searchsorted(times.days, latest // DAY, "right") > np.searchsorted(
            times.days, earliest // DAY
        )
        own = (self.segments[number] for number in numbers[overlaps].tolist())
        return lines & union(first_lines(segments[0].number, _most_lines(segments)) for segments in own)

    @functools.cached_property
    def _spans(self) -> tuple[Array, Array]:
        """The numbers of the segments with times, and the first and last second of each, as 2 × segments."""
        spans = {number: own[0].times for number, own in self.segments.items() if own[0].times}
        return np.array(list(spans), int), np.floor(list(spans.values())).reshape(-1, 2).T

    def times(self, lines: Lines) -> TimeSurvey:
        return TimeSurvey.joined(self.visit(_survey, lines))


def _most_lines(segments: Sequence[Segment]) -> int:
    return max(segment.indexed_lines or segment.lines for segment in segments)


def visit_stretches(visit: Callable[..., Any], stretches: Sequence[Stretch], *arguments: Any) -> list[Any]:
    costs = np.array([sum(segment.lines for segment in stretch.segments) for stretch in stretches])
    return run_pass(visit, Blockwise(each(stretches).pieces, costs=costs), *arguments) if stretches else []


def extremes(numbers: Sequence[float] | Array) -> tuple[float, ...]:
    return (float(np.min(numbers)), float(np.max(numbers))) if len(numbers) else ()


def known_times(arrays: dict[str, Array]) -> Array:
    """Return each line's time, or NaN. Exporters write 0 for a time that they lack."""
    times = arrays.get("time", np.zeros(len(arrays["line"])))
    return np.where(times == 0, np.nan, times)


def surveyed(root: Location, segments: Sequence[Segment]) -> tuple[list[Segment], dict[str, TimeSurvey]]:
    """Return the segments with their times measured where they were not yet, and those times by part."""
    wanted = [s for s in segments if s.has_time and s.lines and not s.time_step]
    found = visit_stretches(_survey, [Stretch(root, [s], first_lines(s.number, s.lines)) for s in wanted])
    of_parts = defaultdict(list)
    for segment, survey in zip(wanted, found, strict=True):
        of_parts[segment.part].append(survey)
    parts = {name: TimeSurvey.joined(surveys) for name, surveys in of_parts.items()}
    # A stretch of blank times, as at the end of a sorted file, is compared wherever its file is.
    measured = {
        s.name: dataclasses.replace(
            s, times=own.extremes or parts[s.part].extremes, time_step=parts[s.part].step
        )
        for s, own in zip(wanted, found, strict=True)
    }
    return [measured.get(segment.name, segment) for segment in segments], parts


def _survey(stretch: Stretch) -> TimeSurvey:
    times = known_times(stretch.read(["time"]))
    if not len(times := times[~np.isnan(times)]):
        return TimeSurvey()
    span, days = extremes(times), np.floor(times / DAY)
    low, high = believable_span(times[:: len(times) // 10_000 + 1])
    believable = (
        span if low <= span[0] and span[1] <= high else extremes(times[(times >= low) & (times <= high)])
    )
    # Numbers below a day's seconds count periods, such as weeks, and tell lines apart no better than dates do.
    are_dates = max(map(abs, span)) < DAY or np.array_equal(days * DAY, times)
    step = DAY if are_dates else 1 if np.array_equal(np.floor(times), times) else FINEST_TIME_STEP
    return TimeSurvey(span, believable, step, np.sort(pa.array(days).unique()))
