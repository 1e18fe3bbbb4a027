"""Planning the sort of a log into blocks: their bounds, its memory and its scratch space."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.execution.memory import require, return_freed_memory
from sparsemc.execution.progress import stage_of_passes
from sparsemc.execution.runtime import current_runtime
from sparsemc.ingestion.build.blocks import merge_blocks
from sparsemc.ingestion.build.selection import Selection
from sparsemc.kernels.graph import count_occurrences
from sparsemc.matrix.passes import Reduction, each, even_cuts, run_pass
from sparsemc.store.arrays import read_array
from sparsemc.store.files import ScratchFolder, members, remove
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import BlockRecord, RepeatRule, Segment, Snapshot, Transaction

_SORTING_BYTES = 100
_FEWEST_ENTRIES = 1 << 16
MOST_ROWS = 1 << 17
# Sorting a block takes about 100 bytes an entry, and may have a fifth of a thread's memory.
_MEMORY_PER_ENTRY = 500


class _Counts(Reduction):
    value: Array

    def __init__(self, length: int) -> None:
        self._length = length

    def open(self) -> Array:
        return np.zeros(self._length, np.int64)

    def merge(self, first: Array, second: Array) -> Array:
        return np.asarray(np.add(first, second, out=first))


def lines_by_row(root: Location, segments: Sequence[Segment], rows: int, selection: Selection) -> Array:
    lines = _Counts(rows)
    run_pass(_count_lines, each(segments), root, selection, lines)
    return lines.value


def _count_lines(segment: Segment, root: Location, selection: Selection, lines: Array) -> None:
    count_occurrences(selection.kept(root, segment)[0], lines)


def sort_log(
    transaction: Transaction,
    old: Snapshot | None,
    segments: Sequence[Segment],
    row_lines: Array,
    cols: int,
    rule: RepeatRule | Literal["all", "latest"],
    selection: Selection,
    *,
    fixed_bounds: Array | None = None,
    folder: Location | None = None,
) -> tuple[BlockRecord, ...]:
    """Return the blocks of `old` with the segments merged in. They begin with any `fixed_bounds`."""
    runtime, row_entries, old_blocks = current_runtime(), row_lines.copy(), old.blocks if old else ()
    old_bounds = np.cumsum([0, *(block.rows for block in old_blocks)])
    for start, block in zip(old_bounds, old_blocks, strict=False):
        indptr = read_array(transaction.root / "blocks" / block.name / "indptr", block.rows + 1)
        row_entries[start : start + block.rows] += np.diff(indptr)
    target = block_entries(int(row_entries.sum()), runtime.thread_memory)
    if fixed_bounds is not None:
        known = fixed_bounds[-1]
        bounds = np.concatenate([fixed_bounds, known + cut_rows(row_entries[known:], target, old_bounds)[1:]])
    else:
        bounds = cut_rows(row_entries, target, old_bounds)
    largest, threads = int(np.add.reduceat(row_entries, bounds[:-1]).max()), runtime.executor.worker_threads()
    working = min(threads, len(bounds) - 1) * _SORTING_BYTES * largest
    task = f"Sorting a block of {largest:,} lines"
    require(working, runtime.executor.worker_memory(), task, ", or use fewer --threads")
    pa.default_memory_pool().release_unused()
    return_freed_memory()
    with stage_of_passes("Sorting into blocks", 2):
        # Runs that a killed ingest left are of no use.
        for left_over in members(transaction.unfinished / "runs"):
            remove(left_over)
        scratch = ScratchFolder(runtime.scratch or transaction.unfinished / "runs")
        try:
            folder = folder or transaction.root / "blocks"
            return merge_blocks(
                transaction, old, segments, bounds, cols, rule, folder, scratch, 4 * target, selection
            )
        finally:
            scratch.remove()


def block_entries(entries: int, thread_memory: int) -> int:
    """Return a block's size. It grows as √entries, to balance the cost of each block against their number."""
    return max(min(math.isqrt(entries << 15), thread_memory // _MEMORY_PER_ENTRY), _FEWEST_ENTRIES)


def cut_rows(row_entries: Array, target: int, old_bounds: Array) -> Array:
    """Return the blocks' bounds. An old bound stays unless its block is under half the target."""
    costs = row_entries + max(target / MOST_ROWS, 1)
    before = np.concatenate([[0], np.cumsum(costs)])
    bounds = [0]
    for stop in np.unique([*old_bounds, len(costs)])[1:].tolist():
        start = bounds[-1]
        size = before[stop] - before[start]
        if size >= target / 2 or stop == len(costs):
            bounds += [start + cut for cut in even_cuts(costs[start:stop], max(round(size / target), 1))[1:]]
    return np.array(bounds)
