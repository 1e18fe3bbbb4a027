"""Tonight's files once they are read, as sets of lines beside those that they take the place of."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from sparsemc.nights.ledger import Part
from sparsemc.nights.lines.log import DAY, TimeSurvey
from sparsemc.nights.lines.sets import Lines, union
from sparsemc.nights.updates import Arrival, Update

Item = TypeVar("Item")


@dataclass(eq=False)
class NewFile:
    """An arrival's lines. Counting fills in the fields that have defaults.

    Attributes:
        read: Its own, in tonight's segments.
        related: If it was set aside, the held lines that some of its own were the same as then.
        distinct: With event ids, those that are the last of their id.
        holds: The same lines, with each that the home had already in place of its own.
        added: Those of `holds` that are new to the home, and that no earlier file brought tonight.
        left_out: Those that it has of lines that were refused. They are not among `holds`.
    """

    arrival: Arrival
    read: Lines
    times: TimeSurvey
    has_event_id: bool
    has_value: bool
    related: Lines
    distinct: Lines = field(default_factory=Lines)
    holds: Lines = field(default_factory=Lines)
    added: Lines = field(default_factory=Lines)
    left_out: Lines = field(default_factory=Lines)

    @property
    def part(self) -> Part:
        return self.arrival.part

    @property
    def is_timed(self) -> bool:
        """Whether its lines are told apart by their times of day."""
        return self.times.step < DAY and not self.has_event_id

    @property
    def is_unit(self) -> bool:
        """Whether nothing tells its lines from those of another file, so that it is new or known as a whole."""
        return bool(self.read) and not (self.is_timed or self.has_event_id or self.part.in_table)


@dataclass(eq=False)
class NewVersion:
    """An update's files, and the `earlier` parts that they take the place of, whose lines are `before`.

    Counting fills in the fields that have defaults.

    Attributes:
        unfinished: The earlier lines of its files whose last line was taken before it was finished.
        lost: The lines that it no longer has, that have not rolled off, and that no other file has.
        is_destructive: Taking it would drop or correct some of the earlier lines, unless they are to be kept.
        all_stay: All the earlier lines stay for good.
        needs_all_files: It is destructive, or has lost lines that could not be known again if a later file had them.
    """

    update: Update
    files: list[NewFile]
    earlier: list[Part]
    before: Lines
    unfinished: Lines
    lost: Lines = field(default_factory=Lines)
    is_destructive: bool = False
    all_stay: bool = False
    needs_all_files: bool = False

    @property
    def holds(self) -> Lines:
        return union(file.holds for file in self.files)

    @functools.cached_property
    def times(self) -> TimeSurvey:
        return TimeSurvey.joined([file.times for file in self.files])


@dataclass(eq=False)
class Refused:
    """The lines that a part which was set aside would have added. They stay out of any file until `is_released`."""

    part: Part
    lines: Lines
    is_released: bool = False


def overlapping_groups(items: Iterable[Item], times: Callable[[Item], TimeSurvey]) -> Iterator[list[Item]]:
    """Yield the groups of items whose spans of time overlap, each in the given order. All must have times."""
    listed = list(items)
    spans = np.floor([times(item).extremes for item in listed]).reshape(-1, 2)
    order = np.argsort(spans[:, 0], kind="stable")
    gaps = spans[order[1:], 0] > np.maximum.accumulate(spans[order, 1])[:-1]
    for group in np.split(order, np.flatnonzero(gaps) + 1) if listed else ():
        yield [listed[k] for k in np.sort(group)]
