"""Writing a home's segments anew with fewer lines or ids. A segment itself is never edited."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.ingestion.build.segments import segment_ids, write_segment
from sparsemc.matrix.passes import each, run_pass
from sparsemc.nights.lines.log import Stretch, extremes, known_times
from sparsemc.nights.lines.sets import (
    INDEX_BITS,
    Lines,
    as_numbers,
    by_segment,
    first_lines,
    from_numbers,
    union,
)
from sparsemc.store.snapshots import Segment, Transaction


@dataclass(frozen=True)
class _Edit:
    """The lines to keep of one number's segments, and those of them that count.

    `first_ids` are the positions of the first row id and column id that they introduce.
    """

    kept: Stretch
    counted: Lines
    first_ids: Array
    names: tuple[str, str]


def edited(
    transaction: Transaction,
    segments: Sequence[Segment],
    numbers: Collection[int],
    stored: Lines,
    counted: Lines,
    gone_ids: Sequence[Array] | None = None,
    *,
    closes_up: bool = False,
) -> tuple[list[Segment], Lines]:
    """Write the segments with these numbers anew: one with the `counted` lines, and one with the others `stored`.

    Args:
        gone_ids: Masks of the rows and the columns to remove with their lines. Later ids move up.
        closes_up: Whether the lines are indexed anew from 0, which suits those that no ledger knows yet.

    Returns:
        All the segments, and the lines that went with the ids.
    """
    groups, first_ids, seen = defaultdict[int, list[Segment]](list), dict[int, Array](), np.zeros(2, int)
    for segment in segments:
        groups[segment.number].append(segment)
        first_ids.setdefault(segment.number, seen)
        seen = seen + np.array([segment.new_rows, segment.new_cols])
    kept, counting = by_segment(stored), by_segment(counted)
    edits = {
        number: _Edit(
            Stretch(transaction.root, own, kept.get(number, Lines())),
            counting.get(number, Lines()),
            first_ids[number],
            (transaction.new_name(), transaction.new_name()),
        )
        for number, own in groups.items()
        if number in numbers
    }
    positions = gone_ids and [np.where(gone, -1, np.cumsum(~gone) - 1).astype(np.int32) for gone in gone_ids]
    written = run_pass(_write, each(list(edits.values())), positions, closes_up) if edits else []
    groups |= {number: own for number, (own, _) in zip(edits, written, strict=True)}
    return [segment for own in groups.values() for segment in own], union(erased for _, erased in written)


def closed_up(lines: Lines, stored: dict[int, Lines]) -> Lines:
    """Return lines under the numbers that they get where these segments keep only the `stored` ones, and close up."""
    found = by_segment(lines) if stored else {0: lines}
    for number in found.keys() & stored.keys():
        if len(found[number]) == len(stored[number]):
            found[number] = first_lines(number, len(stored[number]))
        else:
            indices = np.searchsorted(as_numbers(stored[number]), as_numbers(found[number]))
            found[number] = from_numbers(number << INDEX_BITS | indices)
    return union(found.values())


def _write(edit: _Edit, positions: Sequence[Array] | None, closes_up: bool) -> tuple[list[Segment], Lines]:
    root, old = edit.kept.root, edit.kept.segments
    arrays = edit.kept.read(name for name in old[0].array_names if name != "index")
    ids = [
        pa.concat_arrays(side) for side in zip(*(segment_ids(root, segment) for segment in old), strict=True)
    ]
    numbers, stays = arrays["line"], np.ones(len(arrays["line"]), bool)
    if positions:
        for k, (side, new, first) in enumerate(zip(("row", "col"), positions, edit.first_ids, strict=True)):
            arrays[side], ids[k] = new[arrays[side]], ids[k].filter(new[first : first + len(ids[k])] >= 0)
            stays &= arrays[side] >= 0
    counts = (
        np.isin(numbers, as_numbers(edit.counted), kind="table")
        if len(edit.counted) < len(numbers)
        else stays
    )
    indexed_lines = 0 if closes_up else max(segment.indexed_lines or segment.lines for segment in old)
    segments = []
    for name, is_dropped in zip(edit.names, (False, True), strict=True):
        which = stays & (counts != is_dropped)
        own = {name: array[which] for name, array in arrays.items()}
        times, indices = known_times(own), own.pop("line").astype(np.uint32)
        # The ids go with the lines that count, even if there are none.
        rows, cols = (side[:0] if is_dropped else side for side in ids)
        if not (len(indices) or len(rows) or len(cols)):
            continue
        if not (is_dropped or positions or old[0].is_dropped) and _is_same(old[0], edit, indices):
            segments.append(old[0])
            continue
        own |= {"index": indices} if len(indices) < indexed_lines else {}
        written = write_segment(root, name, ("", old[0].part), own, rows, cols, old[0].event_types)
        segments.append(
            dataclasses.replace(
                written,
                number=old[0].number,
                indexed_lines=indexed_lines * ("index" in own),
                is_dropped=is_dropped,
                order=old[0].order,
                batch=old[0].batch,
                times=extremes(times[~np.isnan(times)])
                if closes_up and not np.isnan(times).all()
                else old[0].times,
                time_step=old[0].time_step,
            )
        )
    return segments, from_numbers(numbers[~stays])


def _is_same(counting: Segment, edit: _Edit, indices: Array) -> bool:
    """Say whether a segment has just these lines, so that the blocks that were made from it still hold."""
    return counting.lines == len(indices) and np.array_equal(edit.kept.indices(counting), indices)
