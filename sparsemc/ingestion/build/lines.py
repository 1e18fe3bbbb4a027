"""A matrix's log in blocks, with every repeat of a cell and its time; and matrices merged anew from the log."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.cache import Lease
from sparsemc.execution.runtime import current_runtime, using_scratch
from sparsemc.ingestion.build.blocks import merged_lines
from sparsemc.ingestion.build.selection import Selection
from sparsemc.ingestion.build.sorting import lines_by_row, sort_log
from sparsemc.ingestion.events import Weights
from sparsemc.matrix.block import Block, StoredBlock
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.times import without_stray_times
from sparsemc.matrix.view import View
from sparsemc.store.files import ScratchFolder
from sparsemc.store.snapshots import BlockRecord, RepeatRule, Transaction


@per_matrix
def every_line(data: Matrix) -> View:
    """Return the lines of the matrix's own cells, so a split holds for them too. A column may repeat in a row.

    Stray times are unknown.
    """
    if data.timed and data.summary()["duplicates"] == 0:
        return without_stray_times(data.timed, data)
    return _lines(data, data.snapshot.event_weights)


def lines_of_types(data: Matrix, types: list[str]) -> View:
    """Like `every_line`, but a line is above 0 just if its event is of one of these types."""
    weights = {event: float(event in types) for event in data.snapshot.event_weights}
    return _lines(data, weights).mapped(_sizes)


def typed_lines(data: Matrix) -> View:
    """Like `every_line`, but with each line's own amount, and beside that the number of its type of `event`."""
    types = data.snapshot.event_weights
    numbered = _lines(data, {event: float(number) for number, event in enumerate(types)})
    return _lines(data, dict.fromkeys(types, 1.0)).derive(_with_events, numbered)


def _with_events(amounts: Block, numbered: Block) -> Block:
    """A line without an amount adds nothing, so its type does not matter."""
    events = np.rint(numbered.data / np.where(amounts.data, amounts.data, 1)).astype(np.int64)
    return Block(*amounts.csr, {**amounts.beside, "event": events})


def _sizes(lines: Block) -> Block:
    return lines.with_data(np.abs(lines.data))


def _lines(data: Matrix, weights: Weights) -> View:
    lines = without_stray_times(_sorted_again(data, weights, "all")[0], data)
    return _within(lines, *data.period) if data.period else lines


def in_period(data: Matrix, after: Array | float, until: Array | float) -> Matrix:
    """Return the matrix that the lines of a period make, which may differ by row.

    A line of unknown time is as old as can be.
    """
    timed = _within(every_line(data), after, until).derive(
        merged_lines, data.snapshot.repeat_rule, filters=True
    )
    earlier = data.period or (-np.inf, np.inf)
    period = np.maximum(after, earlier[0]), np.minimum(until, earlier[1])
    return dataclasses.replace(data.with_times(timed), period=period)


def _within(lines: View, *ends: Array | float) -> View:
    return lines.derive(
        _in_period, *(lines.by_row(end) if isinstance(end, np.ndarray) else end for end in ends), filters=True
    )


def reweighed(data: Matrix, given: Weights) -> Matrix:
    """Return the matrix with other weights for its types of event. The store stays as it is."""
    if not data.snapshot.event_weights:
        raise InputError(
            f"{data.path} holds no types of event, so there is nothing for --event-weights to weigh."
        )
    weights = data.snapshot.event_weights | given
    if weights == data.snapshot.event_weights:
        return data
    if data.period:
        raise InputError("Give --event-weights before a split by time, and not after it.")
    view, records = _sorted_again(data, weights, data.snapshot.repeat_rule)
    blocks = tuple(
        dataclasses.replace(old, largest=new.largest)
        for old, new in zip(data.snapshot.blocks, records, strict=True)
    )
    snapshot = dataclasses.replace(data.snapshot, event_weights=weights, blocks=blocks)
    return dataclasses.replace(data.with_times(view) if data.timed else data.through(view), snapshot=snapshot)


def _sorted_again(
    data: Matrix, weights: Weights, rule: RepeatRule | Literal["all"]
) -> tuple[View, tuple[BlockRecord, ...]]:
    """Return the matrix's own cells, from a sort that lasts for the other matrices that are cut from the same one."""
    kept, blocks = (
        current_runtime().kept_for(data.col_ids),
        data.stored_blocks or range(len(data.snapshot.blocks)),
    )
    job = data.path, data.snapshot.number, tuple(weights.items()), rule
    key = (job, None) if (job, None) in kept else (job, data.stored_blocks)
    if key not in kept:
        kept[key] = _sorted_blocks(data, blocks, weights, rule)
    view, records = kept[key]
    if data.is_whole:
        return view, records
    return view.of_blocks(list(blocks)).derive(_in_cells, data.view.without_values(), filters=True), records


def _sorted_blocks(
    data: Matrix, blocks: Sequence[int], weights: Weights, rule: RepeatRule | Literal["all"]
) -> tuple[View, tuple[BlockRecord, ...]]:
    snapshot, (rows, cols) = data.snapshot, data.snapshot.shape
    bounds = np.cumsum([0, *(record.rows for record in snapshot.blocks)])
    wanted = np.repeat(np.isin(np.arange(len(snapshot.blocks)), blocks), np.diff(bounds))
    selection = Selection(weights, snapshot.since, None if wanted.all() else wanted)
    segments = [segment for segment in snapshot.segments if not segment.retired]
    scratch, lease = ScratchFolder(current_runtime().scratch), Lease()
    with using_scratch(scratch.path):
        records = sort_log(
            Transaction(data.path, ""),
            None,
            segments,
            lines_by_row(data.path, segments, rows, selection),
            cols,
            rule,
            selection,
            fixed_bounds=bounds,
            folder=scratch.path,
        )
    pieces = [
        StoredBlock(scratch.path / r.name, r.rows, cols, r.entries, lease.family, k, ("time",) * r.has_time)
        for k, r in enumerate(records)
    ]
    # A temporary store lasts as long as a view of it, and what is cut from these lines may need its log again.
    owners = scratch, lease, data.view.owners
    return View(pieces, bounds, cols, np.array([record.entries for record in records]), owners), records


def _in_cells(lines: Block, cells: Block) -> Block:
    return lines.where(is_among(lines, cells))


def is_among(block: Block, cells: Block) -> Array:
    """Say of each entry whether the other block has its cell."""
    own, wanted = block.cell_keys(), np.append(cells.cell_keys(), np.iinfo(np.int64).max)
    return np.asarray(wanted[np.searchsorted(wanted, own)] == own)


def _in_period(lines: Block, *ends: Array | float) -> Block:
    after, until = (lines.per_entry(end) if isinstance(end, np.ndarray) else end for end in ends)
    return lines.where(((lines.times > after) | (after == -np.inf)) & ~(lines.times > until))
