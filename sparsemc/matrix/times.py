"""Which times can be believed. A stray one, such as 1970 or 2099 in this year's log, counts as unknown."""

import functools
import logging
import time

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.passes import each, run_pass
from sparsemc.matrix.view import View
from sparsemc.store.arrays import read_array
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import Segment

log = logging.getLogger(__name__)

_DAY = 86400
_YEAR = 365 * _DAY
# Smaller times are more likely to number periods than to be dates.
_YEAR_1980 = 3.2e8
_SAMPLE, _MOST_SURVEYED = 1_000_000, 50_000_000


def believable_span(times: Array) -> tuple[float, float]:
    """Return the limits outside which a time is stray.

    The middle eight tenths are believed, and so is each time that is within their span, or a year, of those
    that are. No time after tomorrow is, unless most are.
    """
    times = np.sort(times[~np.isnan(times)])
    if not len(times):
        return -np.inf, np.inf
    middle, tomorrow = times[(len(times) - 1) // 2], time.time() + _DAY
    are_dates = middle > _YEAR_1980
    latest = tomorrow if are_dates and middle < tomorrow else np.inf
    times = times[times <= latest]
    first, last = len(times) // 10, len(times) - 1 - len(times) // 10
    while True:
        span = times[last] - times[first]
        reach = max(span, _YEAR) if are_dates else (10 * span or np.inf)
        low, high = float(times[first] - reach), float(min(times[last] + reach, latest))
        inside = int(np.searchsorted(times, low)), int(np.searchsorted(times, high, "right")) - 1
        if inside == (first, last):
            return low, high
        first, last = inside


def some_times(view: View) -> Array:
    """Return up to about a million of a view's known times, evenly drawn."""
    return np.concatenate(run_pass(_every, view, int(view.stored_entries.sum()) // _SAMPLE + 1))


def _every(block: Block, stride: int) -> Array:
    times = block.times[::stride]
    return np.asarray(times[~np.isnan(times)])


@per_matrix
def sampled_times(data: Matrix) -> Array:
    return some_times(without_stray_times(data.timed, data)) if data.timed else np.empty(0)


def without_stray_times(view: View, data: Matrix) -> View:
    """Return a view of the matrix's entries or lines in which its stray times are unknown."""
    return view.derive(_within, *_survey(data)[0])


def with_any_times(data: Matrix) -> View:
    return without_stray_times(data.timed, data) if data.timed else data.view


def _within(block: Block, low: float, high: float) -> Block:
    times = block.times
    # Most blocks have none, and can share their times.
    if (is_stray := (times < low) | (times > high)).any():
        times = np.where(is_stray, np.nan, times)
    return Block(*block.csr, {**block.beside, "time": times})


def warn_of_stray_times(data: Matrix) -> None:
    if share := _survey(data)[1]:
        log.warning("%.2g%% of the times lie far from all the others, and count as unknown.", 100 * share)


def _survey(data: Matrix) -> tuple[tuple[float, float], float]:
    timed = tuple(s for s in data.snapshot.segments if s.has_time and s.lines and not s.retired)
    return _survey_of_log(data.path, timed, data.snapshot.since)


@functools.lru_cache(16)
def _survey_of_log(
    root: Location, segments: tuple[Segment, ...], since: float | None
) -> tuple[tuple[float, float], float]:
    """Return the believable span, and the share of times outside it. Cells would not do: they keep one time each."""
    step = sum(segment.lines for segment in segments) // _MOST_SURVEYED + 1
    drawn = [*segments[:-1:step], *segments[-1:]]
    stride = sum(segment.lines for segment in drawn) // _SAMPLE + 1
    times = np.concatenate([np.empty(0), *run_pass(_of_segment, each(drawn), root, stride)])
    times = times[times >= (-np.inf if since is None else since)]
    low, high = believable_span(times)
    return (low, high), float(np.mean((times < low) | (times > high))) if len(times) else 0.0


def _of_segment(segment: Segment, root: Location, stride: int) -> Array:
    return read_array(root / "segments" / segment.name / "time", segment.lines)[::stride].copy()
