"""Finding which lines are the same, by a hash join that goes through scratch files and so fits in any memory."""

import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.memory import require
from sparsemc.execution.runtime import current_runtime
from sparsemc.kernels.matching import first_equals, mix_in
from sparsemc.matrix.passes import Reduction, each, even_cuts, run_pass
from sparsemc.nights.lines.log import DAY, FINEST_TIME_STEP, LineLog, Stretch, known_times, visit_stretches
from sparsemc.nights.lines.sets import Lines, from_numbers, union
from sparsemc.store.arrays import read_array, write_array
from sparsemc.store.files import ScratchFolder
from sparsemc.store.locations import Location

# The arrays that make two lines the same line, and the same event whatever its value.
LINE = ("row", "col", "time", "event", "value")
EVENT = ("row", "col", "time", "event")
EVENT_ID = ("event_id",)

# A record takes about 100 bytes as it is dealt or joined, and a thread may use a fifth of its memory for them.
_MEMORY_PER_RECORD = 500
# More in one bucket would only miss the processor's cache more often.
_MOST_RECORDS = 1 << 21
# At worst, for the sets of the lines that match and of those that they match.
_BYTES_PER_LINE = 4
# The filter lets through about one known line in this many that match nothing.
_FILTER_SLOTS_PER_LINE = 16


@dataclass(frozen=True)
class LineKey:
    """A 64-bit hash of the named arrays. A time counts to the `time_step`, and a fraction to seven digits."""

    names: Sequence[str]
    time_step: float = 1

    def of(self, stretch: Stretch) -> tuple[Array, Array]:
        """Return the lines' keys and their numbers, both as uint64."""
        arrays = stretch.read(self.names)
        keys = np.zeros(len(arrays["line"]), np.uint64)
        for name in self.names:
            mix_in(keys, self._words(name, arrays, stretch.segments[0].event_types))
        return keys, arrays["line"]

    def _words(self, name: str, arrays: dict[str, Array], event_types: Sequence[str]) -> Array:
        if name == "time":
            # Half a microsecond is more than a float64 is off by, and less than any time is.
            steps = np.floor((known_times(arrays) + 5e-7) / self.time_step)
            return np.asarray(np.nan_to_num(steps, nan=0.5).view(np.uint64))
        if name == "value":
            values = arrays.get("value", np.ones(len(arrays["line"]))) + 0.0  # −0 becomes 0
            rounded = values.clip(-1e38, 1e38).astype(np.float32)
            return np.asarray(np.where(values == np.floor(values), values, rounded).view(np.uint64))
        if name not in arrays:
            return np.zeros(len(arrays["line"]), np.uint64)
        if name == "event":
            return np.asarray(
                np.array([zlib.crc32(one.encode()) for one in event_types], np.uint64)[arrays[name]]
            )
        return arrays[name].astype(np.uint64)


def match(
    log: LineLog,
    known: Sequence[Lines],
    groups: Sequence[Sequence[Lines]],
    names: Sequence[str],
    *,
    counts_repeats: bool = True,
    latest_first: bool = False,
    groups_apart: bool = False,
) -> list[Lines]:
    """Replace each line of the groups by the first that is the same: among the `known`, or else in the groups.

    Args:
        known: Sets of lines, in order of preference. Together they count as one group.
        groups: Each is a sequence of sets, such as the files of one table.
        names: The arrays that are compared.
        counts_repeats: Whether a line that a group has three times needs three to match it, or just one.
        latest_first: Whether a set's lines are gone through backwards.
        groups_apart: Whether each group is compared only with itself.

    Returns:
        A set for each of the groups' sets, in their order.
    """
    new = [lines for group in groups for lines in group]
    new_count, known_count = sum(map(len, new)), sum(map(len, known))
    if not new_count or (not known_count and len(groups) == 1 and counts_repeats):
        return new
    runtime = current_runtime()
    require(_BYTES_PER_LINE * new_count, runtime.memory, f"Comparing {new_count:,} lines")
    owned = [
        (owner, stretch)
        for owner, lines in itertools.chain(((-1, lines) for lines in known), enumerate(new))
        for stretch in log.stretches(lines)[:: -1 if latest_first else 1]
    ]
    key = LineKey(names, _time_step([stretch for _, stretch in owned]))
    wanted = None
    if known_count > 2 * new_count:
        wanted = _KeyFilter(min(_FILTER_SLOTS_PER_LINE * new_count, runtime.thread_memory // 16))
        visit_stretches(_mark_keys, [stretch for owner, stretch in owned if owner >= 0], key, wanted)
    group_of_owner = np.append(np.repeat(np.arange(len(groups)), list(map(len, groups))), len(groups)).astype(
        np.int32
    )
    most = min(runtime.thread_memory // _MEMORY_PER_RECORD, _MOST_RECORDS)
    scratch, matched, firsts = ScratchFolder(runtime.scratch), [Lines() for _ in new], [Lines() for _ in new]
    try:
        buckets = _deal(
            owned, _Dealing(key, wanted.value if wanted else None, latest_first), scratch.path, most
        )
        # A few at a time, since each bucket's lines are scattered and so make large sets.
        for start in range(0, len(buckets), runtime.slots):
            for found in run_pass(
                _join,
                each(buckets[start : start + runtime.slots]),
                group_of_owner,
                counts_repeats,
                groups_apart,
            ):
                for owner, (own, first) in found.items():
                    matched[owner] |= own
                    firsts[owner] |= first
    finally:
        scratch.remove()
    return [(lines - own) | first for lines, own, first in zip(new, matched, firsts, strict=True)]


def matching_lines(log: LineLog, known: Sequence[Lines], lines: Lines, names: Sequence[str]) -> Lines:
    """Return the known lines that the others match, one for one. The two must have no line in common."""
    every = union(known)
    return match(log, known, [[lines]], names)[0] & every if every else every


def _time_step(stretches: Sequence[Stretch]) -> float:
    """Times count to the second unless all have fractions, since the same events may come in two formats."""
    steps = {stretch.segments[0].time_step for stretch in stretches} - {0, DAY}
    return FINEST_TIME_STEP if steps == {FINEST_TIME_STEP} else 1


class _KeyFilter(Reduction):
    """A Bloom filter with one hash, and a byte for each slot."""

    value: Array

    def __init__(self, slots: int) -> None:
        self._slots = slots

    def open(self) -> Array:
        return np.zeros(self._slots, bool)

    def merge(self, first: Array, second: Array) -> Array:
        return np.asarray(np.logical_or(first, second, out=first))


def _mark_keys(stretch: Stretch, key: LineKey, wanted: Array) -> None:
    wanted[key.of(stretch)[0] % np.uint64(len(wanted))] = True


@dataclass(frozen=True)
class _Dealing:
    """`wanted` is a filter that the known lines' keys must pass."""

    key: LineKey
    wanted: Array | None
    is_backwards: bool


def _deal(
    owned: list[tuple[int, Stretch]], dealing: _Dealing, folder: Location, most: int
) -> list[list[tuple[Location, int, slice]]]:
    """Write runs of records in the order of their keys' buckets, and return each bucket's slices of those files."""
    sizes = np.array([len(stretch.lines) for _, stretch in owned])
    count = -(-int(sizes.sum()) // most)
    runs = [owned[start:stop] for start, stop in itertools.pairwise(even_cuts(sizes, count))]
    paths = [folder / f"run-{k}" for k in range(len(runs))]
    starts = run_pass(_write_run, each(runs), each(paths), dealing, count)
    return [
        [(path, int(at[-1]), slice(at[k], at[k + 1])) for path, at in zip(paths, starts, strict=True)]
        for k in range(count)
    ]


def _write_run(run: list[tuple[int, Stretch]], path: Location, dealing: _Dealing, buckets: int) -> Array:
    """Write a record of key, line number and owner for each line. Return where each bucket's start."""
    parts, wanted = [], dealing.wanted
    for owner, stretch in run:
        keys, numbers = (array[:: -1 if dealing.is_backwards else 1] for array in dealing.key.of(stretch))
        if wanted is not None and owner < 0:
            may_match = wanted[keys % np.uint64(len(wanted))]
            keys, numbers = keys[may_match], numbers[may_match]
        parts.append(
            np.column_stack([keys.view(np.int64), numbers.view(np.int64), np.full(len(keys), owner)])
        )
    records = np.concatenate(parts)
    bucket = ((records[:, 0] >> 32) % buckets).astype(np.uint16)
    records = records.take(np.argsort(bucket, kind="stable"), axis=0)
    write_array(path, records, compress=False, chunk_rows=max(len(records) // buckets // 2, 1 << 12))
    return np.append(0, np.cumsum(np.bincount(bucket, minlength=buckets)))


def _join(
    slices: list[tuple[Location, int, slice]], group_of_owner: Array, counts_repeats: bool, groups_apart: bool
) -> dict[int, tuple[Lines, Lines]]:
    """Return, for each owner, its lines that have an earlier equal, and those equals."""
    keys, numbers, owners = np.concatenate([read_array(*where) for where in slices]).T
    keys, groups = keys.astype(np.uint64), group_of_owner[owners]
    if groups_apart:
        mix_in(keys, groups.astype(np.uint64))
    firsts = first_equals(keys, groups, counts_repeats)
    later = np.flatnonzero((firsts != np.arange(len(firsts))) & (owners >= 0))
    return {
        int(owners[own[0]]): (from_numbers(numbers[own]), from_numbers(np.sort(numbers[firsts[own]])))
        for own in np.split(later, np.flatnonzero(np.diff(owners[later])) + 1)
        if len(own)
    }
