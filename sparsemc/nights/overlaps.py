"""Which lines parts have in common, whatever the format or the order that they came in."""

import functools
import itertools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.execution.memory import require, usable
from sparsemc.execution.runtime import current_runtime
from sparsemc.ingestion.batch import flags
from sparsemc.ingestion.build.segments import segment_arrays
from sparsemc.matrix.passes import each, run_pass
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import Segment

Lines = Sequence[Segment]

_PROBES_IN_ALL, _MOST_PROBES, _FEWEST_PROBES = 200_000, 2000, 32
_FEWEST_SHARED, _STANDARD_ERRORS = 5, 5
_BYTES_TO_COMPARE = 100


def _mixed(keys: Array, more: Array) -> Array:
    keys = (keys ^ more.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(keys ^ keys >> np.uint64(32))


def _keys(segment: Segment, arrays: dict[str, Array]) -> Array:
    """Hash each line. A time counts to the second and a value to seven digits, since formats differ beyond that."""
    keys = _mixed(arrays["row"].astype(np.uint64) << np.uint64(32), arrays["col"])
    if segment.has_time:
        keys = _mixed(keys, np.floor(np.nan_to_num(arrays["time"]) + 1e-4).view(np.uint64))
    if segment.has_value:
        keys = _mixed(keys, arrays["value"].clip(-1e38, 1e38).astype(np.float32).view(np.uint32))
    if segment.event_types:
        keys = _mixed(
            keys, np.array([zlib.crc32(event.encode()) for event in segment.event_types])[arrays["event"]]
        )
    return _mixed(keys, np.zeros(1))


@dataclass(frozen=True)
class Probes:
    """Some evenly spaced lines of a part."""

    root: Location
    part: Lines
    keys: Array
    times: Array

    @functools.cached_property
    def checksum(self) -> int:
        """Of all its lines, in any order. It adds up over parts."""
        return int(sum(run_pass(_checksum, each(self.part), self.root))) % 2**64


def _checksum(segment: Segment, root: Location) -> int:
    return int(_keys(segment, segment_arrays(root, segment)).sum())


def probes(root: Location, parts: Sequence[Lines]) -> list[Probes]:
    most = int(np.clip(_PROBES_IN_ALL // max(len(parts), 1), _FEWEST_PROBES, _MOST_PROBES))
    shares = [min(most / _count(part), 1) for part in parts for _ in part]
    found = iter(run_pass(_probes, each([segment for part in parts for segment in part]), each(shares), root))
    return [
        Probes(root, part, *map(np.concatenate, zip(*itertools.islice(found, len(part)), strict=True)))
        for part in parts
    ]


def _probes(segment: Segment, share: float, root: Location) -> tuple[Array, Array]:
    drawn = np.linspace(0, segment.lines - 1, max(round(share * segment.lines), 1)).round().astype(int)
    arrays = {name: array[drawn] for name, array in segment_arrays(root, segment).items()}
    return _keys(segment, arrays), arrays["time"] if segment.has_time else np.full(len(drawn), np.nan)


def _count(lines: Lines) -> int:
    return sum(segment.lines for segment in lines)


def are_same_lines(some: Sequence[Probes], others: Sequence[Probes]) -> bool:
    if sum(_count(one.part) for one in some) != sum(_count(one.part) for one in others):
        return False
    return (
        bool(some) and (sum(one.checksum for one in some) - sum(one.checksum for one in others)) % 2**64 == 0
    )


def first_holders(root: Location, wanted: Sequence[Probes], parts: Sequence[Lines]) -> list[Array]:
    """For each probe, return the number of the first part that has its line, or `len(parts)`."""
    keys, places = np.unique(
        np.concatenate([np.empty(0, np.uint64), *(one.keys for one in wanted)]), return_inverse=True
    )
    holders = np.full(len(keys), len(parts))
    if wanted:
        for number, found in reversed(list(enumerate(run_pass(_found, each(list(parts)), root, keys)))):
            holders[found] = number
    return np.split(holders[places], np.cumsum([len(one.keys) for one in wanted]))[:-1]


def _found(part: Lines, root: Location, keys: Array) -> Array:
    found = np.zeros(len(keys), bool)
    for segment in part:
        own = _keys(segment, segment_arrays(root, segment))
        found[np.searchsorted(keys, own[flags(pc.is_in(own, pa.array(keys)))])] = True
    return np.flatnonzero(found).astype(np.int32)


def chance_of_sharing(root: Location, lines: Lines) -> float:
    """Return how likely a line of another file is to be among these, though it is no copy.

    That is the share of them that recur, as Good and Turing have it, or of their possible cells that occur.
    """
    starts = np.cumsum([0, *(segment.lines for segment in lines)])
    first = [segment for segment, start in zip(lines, starts, strict=False) if start < 1e6]
    arrays = [segment_arrays(root, segment) for segment in first]
    counts = np.unique(np.concatenate(list(map(_keys, first, arrays))), return_counts=True)[1]
    sides = [[own[name] for own in arrays if name in own] for name in ("row", "col", "time")]
    cells = np.prod([len(np.unique(np.concatenate(side))) for side in sides if side], dtype=float)
    return float(max(1 - np.count_nonzero(counts == 1) / (counts.sum() + 1), len(counts) / (cells + 1)))


def is_beyond_chance(shared: Array, chance: float) -> bool:
    excess = shared.sum() - chance * len(shared)
    return bool(
        shared.sum() >= _FEWEST_SHARED
        and excess > _STANDARD_ERRORS * np.sqrt(len(shared) * chance * (1 - chance))
    )


def fresh_lines(root: Location, groups: Sequence[Lines]) -> dict[str, Array]:
    """Mark each segment's lines that no earlier group has.

    Of three like lines, one is new if two came before.
    """
    segments, memory = [segment for group in groups for segment in group], current_runtime().memory
    lines = _count(segments)
    require(4 * lines, memory, f"Finding the repeats among {lines:,} lines")
    fresh = {segment.name: np.zeros(segment.lines, bool) for segment in segments}
    owners = [number for number, group in enumerate(groups) for _ in group]
    rounds = 2 * lines * _BYTES_TO_COMPARE // usable(memory) + 1
    for residue in range(rounds):
        found = run_pass(_share_of_keys, each(segments), root, rounds, residue)
        keys = [
            _numbered(
                np.concatenate(
                    [own for (own, _), owner in zip(found, owners, strict=True) if owner == number]
                )
            )
            for number in range(len(groups))
        ]
        is_first = np.zeros(sum(map(len, keys)), bool)
        is_first[np.unique(np.concatenate(keys), return_index=True)[1]] = True
        marks = np.split(is_first, np.cumsum([len(places) for _, places in found]))
        for segment, (_, places), own in zip(segments, found, marks, strict=False):
            fresh[segment.name][places] = own
    return fresh


def _share_of_keys(segment: Segment, root: Location, rounds: int, residue: int) -> tuple[Array, Array]:
    keys = _keys(segment, segment_arrays(root, segment))
    places = np.flatnonzero(keys % np.uint64(rounds) == residue).astype(np.int32)
    return keys[places], places


def _numbered(keys: Array) -> Array:
    """Tell equal keys apart, as the first, the second and so on."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    occurrence = np.empty(len(keys), np.int64)
    occurrence[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return _mixed(keys, occurrence)
