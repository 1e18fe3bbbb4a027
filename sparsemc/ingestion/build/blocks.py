"""Merging new segments into a store's CSR blocks, by an external bucket sort.

One pass deals runs of segments by block into scratch files. A second sorts each block's records.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import DamagedError
from sparsemc.ingestion.build.segments import read_segment
from sparsemc.ingestion.build.selection import Selection
from sparsemc.kernels.graph import count_occurrences
from sparsemc.kernels.sorting import (
    ALL,
    LAST,
    LATEST,
    MEAN,
    SUM,
    deal_records,
    merged_order,
    order_by_cell,
    resolve_repeats,
)
from sparsemc.matrix.block import Block, StoredBlock, write_block
from sparsemc.matrix.passes import Blockwise, even_cuts, run_pass
from sparsemc.matrix.pieces import Held
from sparsemc.store.arrays import read_array, write_array
from sparsemc.store.files import ScratchFolder, flush_tree
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import BlockRecord, Segment, Snapshot, Transaction

_RULES = {"last": LAST, "error": LAST, "sum": SUM, "mean": MEAN, "all": ALL, "latest": LATEST}


class RepeatedCellError(Exception):
    """Under the rules "error" and "latest". Its arguments are the cell's row and column, as positions."""


@dataclass(frozen=True)
class _Order:
    """What one new block is made of: old blocks with their first rows, and slices of runs."""

    path: Location
    first_row: int
    rows: int
    old: Sequence[tuple[int, StoredBlock]]
    slices: Sequence[tuple[Location, int, slice]]


def merge_blocks(
    transaction: Transaction,
    old: Snapshot | None,
    segments: Sequence[Segment],
    bounds: Array,
    cols: int,
    rule: str,
    folder: Location,
    scratch: ScratchFolder,
    run_lines: int,
    selection: Selection,
) -> tuple[BlockRecord, ...]:
    """Return the blocks of the new snapshot. An old block that nothing touches is used again."""
    root, old_records = transaction.root, old.blocks if old else ()
    timed = any(segment.has_time for segment in (*segments, *(old.segments if old else ())))
    runs = _deal(root, [s for s in segments if s.lines], bounds, timed, scratch, run_lines, selection)
    old_bounds = np.cumsum([0, *(record.rows for record in old_records)]).tolist()
    records: dict[int, BlockRecord] = {}
    orders: dict[int, _Order] = {}
    for k, (start, stop) in enumerate(itertools.pairwise(bounds.tolist())):
        slices = [(path, int(at[-1]), slice(at[k], at[k + 1])) for path, at in runs if at[k + 1] > at[k]]
        overlapping = range(
            np.searchsorted(old_bounds, start, "right") - 1, np.searchsorted(old_bounds[:-1], stop)
        )
        if not slices and old_bounds[overlapping.start : overlapping.start + 2] == [start, stop]:
            records[k] = old_records[overlapping.start]
        else:
            parts = [
                (old_bounds[j], StoredBlock.whole(root, old_records[j], old)) for j in overlapping if old
            ]
            orders[k] = _Order(folder / transaction.name(k), start, stop - start, parts, slices)
    sizes = [
        sum(b.entries for _, b in o.old) + sum(s.stop - s.start for *_, s in o.slices)
        for o in orders.values()
    ]
    work = Blockwise([Held(order) for order in orders.values()], costs=np.array(sizes))
    for k, built in zip(
        orders, run_pass(_build, work, cols, rule, timed, folder.parent == root), strict=True
    ):
        if isinstance(built, RepeatedCellError):
            raise built
        records[k] = built
    return tuple(records[k] for k in sorted(records))


def _deal(
    root: Location,
    segments: Sequence[Segment],
    bounds: Array,
    timed: bool,
    scratch: ScratchFolder,
    run_lines: int,
    selection: Selection,
) -> list[tuple[Location, Array]]:
    """Return each run's file, and where each block's records start in it."""
    if not segments:
        return []
    lines = np.array([segment.lines for segment in segments])
    cuts = even_cuts(lines, -(-int(lines.sum()) // run_lines))
    runs = [(scratch.path / f"run-{start}", segments[start:stop]) for start, stop in itertools.pairwise(cuts)]
    work = Blockwise([Held(run) for run in runs], costs=np.add.reduceat(lines, cuts[:-1]))
    written = run_pass(_write_run, work, root, bounds, timed, selection)
    return list(zip((path for path, _ in runs), written, strict=True))


def _write_run(
    run: tuple[Location, Sequence[Segment]], root: Location, bounds: Array, timed: bool, selection: Selection
) -> Array:
    path, segments = run
    block_of_row = np.repeat(np.arange(len(bounds) - 1, dtype=np.uint32), np.diff(bounds))
    kept = [selection.kept(root, segment) for segment in segments]
    counts = np.zeros(len(bounds) - 1, np.int64)
    for row, _ in kept:
        count_occurrences(block_of_row.take(row), counts)
    starts = np.concatenate([[0], np.cumsum(counts)])
    records, cursor = np.empty((starts[-1], 2 + timed), np.int64), starts.copy()
    for segment, (row, which) in zip(segments, kept, strict=True):
        arrays = (
            read_segment(root, segment, "col"),
            selection.values(root, segment),
            read_segment(root, segment, "time"),
        )
        col, value, time = (array[which] if len(array) else array for array in arrays)
        deal_records(row, col.view(np.uint32), value, time, block_of_row, cursor, records)
    write_array(path, records, compress=False, chunk_rows=max(len(records) // len(counts) // 2, 1 << 15))
    return starts


def _as_records(block: Block, first_row: int, timed: bool) -> Array:
    records = np.empty((len(block.indices), 2 + timed), np.int64)
    records[:, 0] = block.per_entry(np.arange(first_row, first_row + block.rows)) << 32 | block.indices
    records.view(np.float64)[:, 1] = block.data
    if timed:
        records.view(np.float64)[:, 2] = block.times
    return records


def _old_records(order: _Order, timed: bool) -> list[tuple[Array, Array | None]]:
    """Return the old entries as records, with how many lines each stands for."""
    parts = []
    for first_row, stored in order.old:
        block = stored.read()
        ends = np.clip(np.array([0, order.rows]) + order.first_row - first_row, 0, block.rows)
        inside = slice(*block.indptr[ends])
        counts = block.beside["count"][inside] if "count" in block.beside else None
        parts.append((_as_records(block, first_row, timed)[inside], counts))
    return parts


def merged_lines(lines: Block, rule: str) -> Block:
    """Return one entry for each cell of a block of lines, with its time."""
    counts = np.ones(len(lines.indices) * (rule == "mean"), np.int64)
    return _resolved(_as_records(lines, 0, timed=True), counts, 0, lines.rows, rule)[0]


def _resolved(records: Array, counts: Array, first_row: int, rows: int, rule: str) -> tuple[Block, int]:
    """Return the block of sorted records, and the first record that repeats a cell, or −1."""
    timed = records.shape[1] > 2
    indptr, indices = np.zeros(rows + 1, np.int64), np.empty(len(records), np.uint32)
    data, time = np.empty(len(records)), np.empty(len(records) * timed)
    repeat = resolve_repeats(records, counts, first_row, _RULES[rule], indptr, indices, data, time)
    entries = int(indptr[-1])
    values: Array = data[:entries]
    if np.abs(values).max(initial=0) < 1e30 and np.array_equal(narrow := values.astype(np.float32), values):
        values = narrow
    beside = {
        name: array[:entries]
        for name, array, kept in (("time", time, timed), ("count", counts, rule == "mean"))
        if kept
    }
    return Block(indptr, indices[:entries], values, beside), repeat


def _build(
    order: _Order, cols: int, rule: str, timed: bool, is_stored: bool
) -> BlockRecord | RepeatedCellError:
    parts = _old_records(order, timed) + [(read_array(*where), None) for where in order.slices]
    records = np.concatenate([np.empty((0, 2 + timed), np.int64), *(part for part, _ in parts)])
    counts = np.empty(0, np.int64)
    if rule == "mean":
        counts = np.concatenate(
            [counts, *(np.ones(len(part), np.int64) if n is None else n for part, n in parts)]
        )
    in_order = sum(len(part) for part, _ in parts[: len(order.old)])
    del parts
    if np.any((records[in_order:, 0] & 0xFFFFFFFF) >= cols):
        raise DamagedError(f"A segment of {order.path.parent.parent} names a column that does not exist.")
    if np.any(records[1:, 0] < records[:-1, 0]):
        by_cell = order_by_cell(records[in_order:], order.first_row, order.rows, cols)
        by_cell = merged_order(records, in_order, by_cell) if in_order else by_cell
        records, counts = records.take(by_cell, axis=0), counts.take(by_cell) if rule == "mean" else counts
    block, repeat = _resolved(records, counts, order.first_row, order.rows, rule)
    if rule in ("error", "latest") and repeat >= 0:
        return RepeatedCellError(*divmod(int(records[repeat, 0]), 1 << 32))
    write_block(order.path, block, cols)
    if is_stored:
        flush_tree(order.path)
    largest = float(np.abs(block.data).max(initial=0))
    return BlockRecord(order.path.name, order.rows, len(block.data), largest, timed)
