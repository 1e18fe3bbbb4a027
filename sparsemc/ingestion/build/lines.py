"""A matrix's log in blocks, with every repeat of a cell and its time; and matrices merged anew from the log."""

import dataclasses
from typing import Literal

import numpy as np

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
    lines = without_stray_times(_sorted_again(data, data.snapshot.event_weights, "all")[0], data)
    return lines.derive(_in_period, *data.period, filters=True) if data.period else lines


def in_period(data: Matrix, after: float, until: float) -> Matrix:
    """Return the matrix that the lines of a period make. One of unknown time is as old as can be."""
    lines = every_line(data).derive(_in_period, after, until, filters=True)
    timed = lines.derive(merged_lines, data.snapshot.repeat_rule, filters=True)
    earlier = data.period or (-np.inf, np.inf)
    period = max(after, earlier[0]), min(until, earlier[1])
    return dataclasses.replace(data.with_times(timed), period=period)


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
    snapshot, (rows, cols) = data.snapshot, data.snapshot.shape
    bounds = np.cumsum([0, *(record.rows for record in snapshot.blocks)])
    blocks = list(data.stored_blocks or range(len(snapshot.blocks)))
    wanted = np.zeros(rows, bool)
    wanted[np.concatenate([np.arange(bounds[k], bounds[k + 1]) for k in blocks])] = data.degrees[0] > 0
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
    view = View(pieces, bounds, cols, np.array([record.entries for record in records]), (scratch, lease))
    return view.of_blocks(blocks).derive(_in_cells, data.view.without_values(), filters=True), records


def _in_cells(lines: Block, cells: Block) -> Block:
    rows = np.arange(lines.rows)
    own, wanted = lines.cell_keys(rows), np.append(cells.cell_keys(rows), np.iinfo(np.int64).max)
    return lines.where(wanted[np.searchsorted(wanted, own)] == own)


def _in_period(lines: Block, after: float, until: float) -> Block:
    return lines.where(((lines.times > after) | (after == -np.inf)) & ~(lines.times > until))
