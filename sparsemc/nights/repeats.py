"""Counting each event once: new files replace vanished ones that held their events, and lose lines that are known.

Lines with times are told apart by them. Without times, a line may well recur, so only a whole file is a repeat.
"""

import dataclasses
import functools
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.nights.ledger import Part
from sparsemc.nights.overlaps import (
    Lines,
    Probes,
    are_same_lines,
    chance_of_sharing,
    first_holders,
    fresh_lines,
    is_beyond_chance,
    probes,
)
from sparsemc.nights.surveys import is_correction
from sparsemc.nights.whereabouts import Whereabouts, folder_of, is_of_dataset
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import Segment

log = logging.getLogger(__name__)

_NEARLY_ALL = 0.9
_MANY_TIMES = 20
_FEWEST_GROWN = 20
# Among a night's own files without times, only the largest are tried as holding another.
_LARGEST = 4


@dataclass(frozen=True, eq=False)
class File:
    """A part with its segments. `first` is its earliest time, if it is new."""

    part: Part
    segments: Lines
    first: float | None = None

    @property
    def is_timed(self) -> bool:
        return self.part.newest is not None


def supersedes(root: Location, new: Sequence[File], old: Sequence[File]) -> bool:
    """Say whether what now stands in one place is a correction of what stood there, and not the next days' data."""
    if not is_correction(root, _lines(new), _lines(old)):
        return False
    earlier, later = probes(root, [_lines(old), _lines(new)])
    # A few events may be reported late.
    if all(file.is_timed for file in old) and np.mean(later.times > _end(old)) >= _NEARLY_ALL:
        return False
    found = first_holders(root, [earlier], [_lines(new)])[0] == 0
    return not _has_rolled_on(earlier, found, old, new)


def _has_rolled_on(earlier: Probes, found: Array, old: Sequence[File], new: Sequence[File]) -> bool:
    """Say whether the old lines that are missing are just the earliest, as in an export of the last seven days."""
    before = earlier.times < min((file.first for file in new if file.first is not None), default=-np.inf)
    return bool(before.any() and _end(new) > _end(old) and np.sum(~found & ~before) <= 0.2 * before.sum())


def _end(files: Sequence[File]) -> float:
    return max((file.part.newest for file in files if file.part.newest is not None), default=-np.inf)


def _are_other_events(root: Location, new: Sequence[File], old: Sequence[File]) -> bool:
    """Say whether cells recur so often that sharing them shows nothing, while exact times tell the lines apart."""

    def without(files: Sequence[File], **fields: Any) -> list[Segment]:
        return [dataclasses.replace(s, has_value=False, event_types=(), **fields) for s in _lines(files)]

    (earlier,) = probes(root, [without(old)])
    if (
        len(np.unique(earlier.times)) < _MANY_TIMES
        or chance_of_sharing(root, without(new, has_time=False)) < 0.25
    ):
        return False
    return bool(np.mean(first_holders(root, [earlier], [without(new)])[0] == 0) < 0.1)


def _lines(files: Sequence[File]) -> list[Segment]:
    return [segment for file in files for segment in file.segments]


def overwritten(
    root: Location, new: Sequence[File], old: Sequence[File], places: Whereabouts
) -> dict[str, list[str]]:
    """Return the names of the parts that each new one replaces, where a dataset's folder was written anew."""
    by_folder = defaultdict(list)
    for file in new:
        if is_of_dataset(file.part.path):
            by_folder[folder_of(file.part.path)].append(file)
    replaced: dict[str, list[str]] = {}
    for folder, files in by_folder.items():
        origins = places.emptied_origins(folder)
        earlier = [file for file in old if file.part.origin in origins and places.is_gone(file.part)]
        if earlier and supersedes(root, files, earlier) and not _are_other_events(root, files, earlier):
            log.info("%s was overwritten, so its new files replace the earlier ones.", folder)
            replaced |= {file.part.name: [one.part.name for one in earlier] for file in files}
    return replaced


@dataclass
class Repeats:
    """`replaced` names the old parts that each new one replaces. `fresh` marks the lines to keep of some segments."""

    replaced: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    fresh: dict[str, Array] = dataclasses.field(default_factory=dict)


def find_repeats(root: Location, new: Sequence[File], old: Sequence[File], places: Whereabouts) -> Repeats:
    """What a file grew by repeats none of its own earlier lines, and a few such lines repeat nothing."""
    repeats = Repeats()
    grown = [file for file in new if file.part.start]
    others = [file for file in old if file.part.origin not in {one.part.origin for one in grown}]
    _compare(root, [file for file in grown if file.part.lines >= _FEWEST_GROWN], others, places, repeats)
    replaced = {name for names in repeats.replaced.values() for name in names}
    old = [file for file in (*old, *grown) if file.part.name not in replaced]
    _compare(root, [file for file in new if not file.part.start], old, places, repeats)
    return repeats


def _compare(
    root: Location, new: Sequence[File], old: Sequence[File], places: Whereabouts, repeats: Repeats
) -> None:
    timed = [file for file in new if file.is_timed]
    start = min((file.first for file in timed if file.first is not None), default=np.inf)
    concurrent = [
        file for file in old if file.part.newest is not None and file.part.newest >= np.floor(start)
    ]
    if concurrent or _overlap_in_time(timed):
        _Comparison(root, timed, concurrent, places, repeats).by_lines()
    untimed = [file for file in new if not file.is_timed]
    earlier = [file for file in old if not file.is_timed]
    if untimed and len(untimed) + len(earlier) > 1:
        _Comparison(root, untimed, earlier, places, repeats).by_files()


def _overlap_in_time(files: Sequence[File]) -> bool:
    firsts, lasts = np.array(sorted((file.first, file.part.newest) for file in files), float).reshape(-1, 2).T
    return bool(np.any(firsts[1:] <= lasts[:-1]))


class _Comparison:
    def __init__(
        self, root: Location, new: Sequence[File], old: Sequence[File], places: Whereabouts, repeats: Repeats
    ) -> None:
        self._root, self._new, self._old = root, list(new), list(old)
        self._places, self._repeats = places, repeats
        names = [file.part.name for file in (*old, *new)]
        self._probes = dict(zip(names, probes(root, [file.segments for file in (*old, *new)]), strict=True))
        self._drop_twins()

    def by_lines(self) -> None:
        found = self._found(self._old, self._new)
        gone = [file for file in self._old if found[file].any() and self._places.is_gone(file.part)]
        self._replace([file for file in gone if self._is_replaced(file, found[file], gone)])
        holders = first_holders(
            self._root, self._of(self._new), [f.segments for f in (*self._old, *self._new)]
        )
        known = {file: holders[k] < len(self._old) + k for k, file in enumerate(self._new)}
        copies = [file for file in self._new if known[file].all()]
        if self._are_same(copies, [file for file in self._old if found[file].all()]):
            self._drop(copies)
        if not self._new:
            return
        is_resent = any(
            found[file].mean() >= _NEARLY_ALL and is_beyond_chance(found[file], self._chance)
            for file in self._old
        )
        repeating = [
            file
            for file in self._new
            if (is_resent and is_beyond_chance(known[file], self._chance))
            or self._repeats_a_period(file, known[file])
        ]
        if repeating:
            start = np.floor(min(file.first or 0 for file in repeating))
            earlier = [*self._old, *self._new[: self._new.index(repeating[-1])]]
            earlier = [file for file in earlier if file not in repeating and (file.part.newest or 0) >= start]
            self._keep_fresh(earlier, [[file] for file in repeating])

    def by_files(self) -> None:
        for large in sorted(self._new, key=lambda file: -file.part.lines)[:_LARGEST]:
            smaller = [file for file in self._new if file.part.lines < large.part.lines]
            if whole := {file: own for file, own in self._found(smaller, [large]).items() if own.all()}:
                chance = chance_of_sharing(self._root, large.segments)
                self._drop([file for file, own in whole.items() if is_beyond_chance(own, chance)])
        found = self._found(self._old, self._new)
        contained = [file for file in self._old if found[file].all()]
        if not self._are_same(contained, self._new):
            contained = [
                f for f in contained if self._has_twin(f) or is_beyond_chance(found[f], self._chance)
            ]
        trimmed = [
            file
            for file in self._old
            if 0.5 < found[file].mean() < 1
            and self._places.is_gone(file.part)
            and self._holds_a_new_file(file)
        ]
        self._replace([file for file in contained if self._places.is_gone(file.part)] + trimmed)
        if present := [file for file in contained if file in self._old]:
            known = self._found(self._new, present)
            self._keep_fresh(present, [sorted(self._new, key=lambda file: -known[file].mean())])

    def _drop_twins(self) -> None:
        """Of two new files with the same lines, one counts."""
        firsts: dict[int, File] = {}
        twins = [
            file for file in self._new if firsts.setdefault(self._of([file])[0].checksum, file) is not file
        ]
        self._drop(twins)

    def _has_twin(self, file: File) -> bool:
        return any(
            self._are_same([file], [other]) for other in self._new if other.part.lines == file.part.lines
        )

    def _holds_a_new_file(self, file: File) -> bool:
        """Say whether a new file has only lines of this one, which is so trimmed."""
        chance = chance_of_sharing(self._root, file.segments)
        return any(
            own.all() and is_beyond_chance(own, chance) for own in self._found(self._new, [file]).values()
        )

    def _is_replaced(self, file: File, found: Array, gone: list[File]) -> bool:
        if found.all():
            has_copy = self._has_twin(file) or self._are_same(gone, self._new)
            return has_copy or is_beyond_chance(found, self._chance)
        if not is_beyond_chance(found, self._chance):
            return False
        holders = first_holders(self._root, self._of([file]), [one.segments for one in self._new])[0]
        heirs = [self._new[k] for k in np.unique(holders[found])]
        if _has_rolled_on(self._of([file])[0], found, [file], heirs):
            return False
        # What is left may be little, as when a bot made most of the lines.
        is_all_old = all(own.mean() > _NEARLY_ALL for own in self._found(heirs, gone).values())
        return bool(found.mean() > 0.5 or (found.mean() > 0.1 and is_all_old))

    def _repeats_a_period(self, file: File, known: Array) -> bool:
        """Say whether, for some stretch of time, nearly all its lines are known."""
        times = self._of([file])[0].times
        if not np.isfinite(times[known]).any():
            return False
        inside = known[(times >= np.nanmin(times[known])) & (times <= np.nanmax(times[known]))]
        if known.all() and any(self._are_same([file], [other]) for other in self._old):
            return True
        return inside.mean() >= _NEARLY_ALL and is_beyond_chance(
            inside, chance_of_sharing(self._root, file.segments)
        )

    def _replace(self, files: list[File]) -> None:
        if not files:
            return
        holders = first_holders(self._root, self._of(files), [file.segments for file in self._new])
        for file, own in zip(files, holders, strict=True):
            heir = self._new[np.bincount(own[own < len(self._new)]).argmax()].part
            log.info("%s replaces %s, which is gone.", heir.path, file.part.path)
            self._repeats.replaced.setdefault(heir.name, []).append(file.part.name)
        self._old = [file for file in self._old if file not in files]

    def _keep_fresh(self, known: list[File], groups: list[list[File]]) -> None:
        files = [file for group in groups for file in group]
        if self._are_same(files, known):
            self._drop(files)
            return
        fresh = fresh_lines(self._root, [lines for lines in map(_lines, [known, *groups]) if lines])
        self._repeats.fresh |= {segment.name: fresh[segment.name] for segment in _lines(files)}

    def _drop(self, files: list[File]) -> None:
        self._repeats.fresh |= {
            segment.name: np.broadcast_to(False, segment.lines) for segment in _lines(files)
        }
        self._new = [file for file in self._new if file not in files]

    def _found(self, files: Sequence[File], among: Sequence[File]) -> dict[File, Array]:
        """Mark each file's probes that the others have."""
        holders = first_holders(self._root, self._of(files), [file.segments for file in among])
        return {file: own < len(among) for file, own in zip(files, holders, strict=True)}

    def _are_same(self, files: Sequence[File], others: Sequence[File]) -> bool:
        return are_same_lines(self._of(files), self._of(others))

    def _of(self, files: Sequence[File]) -> list[Probes]:
        return [self._probes[file.part.name] for file in files]

    @functools.cached_property
    def _chance(self) -> float:
        return chance_of_sharing(self._root, _lines(self._new))
