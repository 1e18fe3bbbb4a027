"""Looking at parts' entries in their segments: samples for the gate, spans of time, and shared cells."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.build.segments import read_segment, segment_arrays
from sparsemc.matrix.passes import each, run_pass
from sparsemc.matrix.times import believable_span
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import Segment

_MOST_IN_ALL, _MOST_EACH, _FEWEST_EACH = 1_000_000, 50_000, 2000
_MOST_CELLS = 500_000


@dataclass(frozen=True)
class Sample:
    """Some entries, by position. An event's value is 1."""

    rows: Array
    cols: Array
    values: Array

    @staticmethod
    def joined(samples: Sequence["Sample"]) -> "Sample":
        return Sample(*map(np.concatenate, zip(*((s.rows, s.cols, s.values) for s in samples), strict=True)))


def by_part(segments: Sequence[Segment]) -> dict[str, list[Segment]]:
    found = defaultdict(list)
    for segment in segments:
        if segment.lines:
            found[segment.part].append(segment)
    return dict(found)


def samples(root: Location, parts: dict[str, list[Segment]]) -> dict[str, Sample]:
    most = int(np.clip(_MOST_IN_ALL // max(len(parts), 1), _FEWEST_EACH, _MOST_EACH))
    return dict(zip(parts, run_pass(_sample, each(list(parts.values())), root, most), strict=True))


def _sample(segments: list[Segment], root: Location, most: int) -> Sample:
    share, random, found = most / sum(segment.lines for segment in segments), np.random.default_rng(0), []
    for segment in segments:
        arrays, drawn = segment_arrays(root, segment), np.flatnonzero(random.random(segment.lines) < share)
        values = arrays["value"][drawn] if segment.has_value else np.ones(len(drawn))
        found.append(Sample(arrays["row"][drawn], arrays["col"][drawn], values))
    return Sample.joined(found)


def time_spans(root: Location, segments: Sequence[Segment]) -> dict[str, tuple[float, float]]:
    """Return each timed part's first and last time. A stray time, far beyond the rest, is not counted."""
    timed, spans = [segment for segment in segments if segment.has_time], dict[str, tuple[float, float]]()
    for segment, span in zip(timed, run_pass(_span, each(timed), root), strict=True):
        if span:
            first, last = spans.get(segment.part, span)
            spans[segment.part] = min(first, span[0]), max(last, span[1])
    return spans


def _span(segment: Segment, root: Location) -> tuple[float, float] | None:
    times = read_segment(root, segment, "time")
    if not len(times := times[~np.isnan(times)]):
        return None
    low, high = believable_span(times[:: len(times) // 10_000 + 1])
    times = times[(times >= low) & (times <= high)]
    return float(times.min()), float(times.max())


def known_shares(root: Location, parts: dict[str, list[Segment]], cols: int) -> dict[str, float]:
    """Return the share of each part's lines that are in the first `cols` columns."""
    return dict(zip(parts, run_pass(_known_share, each(list(parts.values())), root, cols), strict=True))


def _known_share(segments: list[Segment], root: Location, cols: int) -> float:
    known = sum(int(np.count_nonzero(read_segment(root, segment, "col") < cols)) for segment in segments)
    return known / sum(segment.lines for segment in segments)


def is_correction(root: Location, new: Sequence[Segment], earlier: Sequence[Segment]) -> bool:
    """Say whether the new entries are mostly the earlier ones' cells."""
    stride = np.uint64(
        max(sum(segment.lines for segment in side) for side in (new, earlier)) // _MOST_CELLS + 1
    )
    after, before = (
        np.unique(np.concatenate([np.empty(0, np.uint64), *run_pass(_cells, each(side), root, stride)]))
        for side in (new, earlier)
    )
    shared = len(np.intersect1d(after, before, assume_unique=True))
    # A small file of old cells may be a quiet day, and must not wipe a large one out.
    return shared > len(before) / 2 or (shared > 0.9 * len(after) and shared > len(before) / 10)


def _cells(segment: Segment, root: Location, stride: np.uint64) -> Array:
    row, col = (read_segment(root, segment, name).astype(np.uint64) for name in ("row", "col"))
    keys = (row << np.uint64(32) | col) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(keys[(keys >> np.uint64(40)) % stride == 0])
