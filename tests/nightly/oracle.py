"""The rule of docs/nightly.md in plain counters. It knows nothing of how a home applies it."""

import functools
import math
import operator
from collections import Counter
from typing import NamedTuple


class Line(NamedTuple):
    """`event` tells it from another file's lines. Each `plays` that an event comes with is higher than the last."""

    event: object
    user: str
    item: str
    time: int | None
    plays: int

    @property
    def key(self):
        return self[:4]


def most(counters):
    return functools.reduce(operator.or_, counters, Counter())


class Oracle:
    def __init__(self, answer):
        self.answer, self.is_answered = answer, False
        self.files, self.deleted, self.kept, self.came = {}, set(), Counter(), {}
        self.night = 0

    def lines(self):
        """An event counts as often as the one file that has it most often, with its latest value."""
        holders = [*self.files.values(), self.kept]
        counts = most(Counter({line.key: count}) for line, count in most(holders).items())
        latest = {line.key: line for line in sorted(most(holders), key=lambda line: line.plays)}
        return Counter({latest[key]: count for key, count in counts.items()})

    def add(self, files):
        """Take in new files. A deleted one whose lines are all among theirs gives way to them."""
        self._note(files)
        for name in [name for name in self.deleted if self.files[name] <= most(files.values())]:
            self.deleted.remove(name)
            del self.files[name]
        self.files |= files

    def move(self, old, new):
        """A deleted file that comes back under another name is no new file."""
        self.deleted.remove(old)
        self.files[new] = self.files.pop(old)

    def rewrite(self, names, files):
        """Put files in the place of others. Return whether the night must stop and ask."""
        counted = self.lines()
        old = most(self.files.pop(name) for name in names)
        now = Counter(line.key for own in files.values() for line in own.elements())
        lost = Counter({line: count for line, count in old.items() if now[line.key] < count})
        rolled = self._rolled(lost, old - lost, most(files.values()))
        other = lost - rolled
        asks = not self.is_answered and any(
            line in counted for line in other - most([*self.files.values(), self.kept])
        )
        self.is_answered |= asks
        times = [line.time for own in files.values() for line in own.elements()]
        is_later = (
            other
            and None not in times
            and 2 * sum(t > max(x.time for x in other) for t in times) > len(times)
        )
        stays = self.is_answered and (self.answer == "keep" or (old == lost and is_later))
        self._note(files, also_held=old)
        self.kept |= lost if stays else rolled
        self.files |= files
        return asks

    def _rolled(self, lost, retained, new):
        if not lost or any(line.time is None for line in lost):
            return Counter()
        has_moved_on = retained and max(line.time for line in new) > max(line.time for line in retained)

        def oldest(line):
            others = [one for one in retained if not has_moved_on or self.came[one] <= self.came[line]]
            return min((one.time for one in (others if retained else new)), default=math.inf)

        return Counter({line: count for line, count in lost.items() if line.time < oldest(line)})

    def _note(self, files, also_held=()):
        held = {*most([*self.files.values(), self.kept]), *also_held}
        self.came |= {line: self.night for line in most(files.values()) if line not in held}
