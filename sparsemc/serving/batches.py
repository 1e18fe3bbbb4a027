"""Answering from a model within the memory: the plan, and the cutting of requests into passes and blocks."""

import dataclasses
import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from sparsemc.arrays import Array, runs
from sparsemc.execution.memory import ID_COPIES, output_bytes, require, reserved, reserving, table_room
from sparsemc.execution.runtime import current_runtime
from sparsemc.model.fitted import FittedModel

_LINE_BYTES = 220
# In bytes: a row's id in each of its forms, and an entry of a block in use.
_PER_ROW, _PER_BLOCK_ENTRY = 60, 16
# The sparse scores of a batch of rows.
_SPREADING = 32_000_000


def lines_at_once(model: FittedModel, label_bytes: int = 0) -> int:
    """A line's ids are spelled out in a table, and again as that is encoded."""
    line_bytes = _LINE_BYTES + ID_COPIES * (model.row_ids.longest + model.col_ids.longest + label_bytes)
    return output_bytes(current_runtime().executor.worker_memory()) // line_bytes


def in_batches(rows: int, lines_each: int, lines: int) -> Iterator[slice]:
    """Yield runs of rows whose results have at most so many lines. There is always one."""
    return runs(rows, max(lines // lines_each, 1))


def by_block(
    rows: Array, bounds: Array, *, spread: bool = False
) -> tuple[list[int], list[Array], list[Array], Array]:
    """Sort requests by row, and cut them into parts. With `spread`, every thread gets an equal share.

    Return each part's block, its rows within that, and its requests' numbers; and where each request went.
    """
    if len(rows) == 1:
        block, first = int(bounds.searchsorted(rows[0], "right")) - 1, np.zeros(1, np.int64)
        return [block], [rows - bounds[block]], [first], first
    # NumPy sorts several times faster than it finds an order.
    keys = np.sort(rows.astype(np.int64) << 32 | np.arange(len(rows)))
    rows, order, shares = keys >> 32, keys & 0xFFFFFFFF, 4 * current_runtime().slots if spread else 1
    cuts = np.union1d(np.searchsorted(rows, bounds), len(rows) * np.arange(shares) // shares)
    parts = list(itertools.pairwise(cuts.tolist())) or [(0, 0)]
    blocks = [int(np.searchsorted(bounds, rows[start], "right")) - 1 if stop else 0 for start, stop in parts]
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    local_rows = [
        rows[start:stop] - bounds[block] for (start, stop), block in zip(parts, blocks, strict=True)
    ]
    return blocks, local_rows, [order[start:stop] for start, stop in parts], place


def serving(model: FittedModel) -> AbstractContextManager[None]:
    """Refuse to serve a model that would not fit in memory, and otherwise keep the working space free."""
    runtime, (rows, cols) = current_runtime(), model.shape
    scores = (model.ranking or model.estimate).values.right
    memory = runtime.executor.worker_memory()
    numbers = (
        _array_bytes(model)
        + _PER_ROW * rows
        + ID_COPIES * (model.row_ids.text.nbytes + model.col_ids.text.nbytes)
    )
    # A stripe of the columns is laid out for selection before any list is made, and is then an eighth the size.
    laying_out = min(32 * scores.shape[1] * cols, table_room(memory))
    per_thread = _PER_BLOCK_ENTRY * model.seen.stored_entries.max() + laying_out // 8
    per_thread += _SPREADING if (model.ranking or model.estimate).blend else 0
    per_thread += 32 * scores.shape[1] * np.diff(model.seen.bounds).max()
    working = int(
        numbers + max(laying_out, output_bytes(memory) + runtime.executor.worker_threads() * per_thread)
    )
    require(working, memory, f"Serving a model of {rows:,} × {cols:,}")
    return reserving(max(working, reserved()))


def _array_bytes(tree: Any) -> int:
    if dataclasses.is_dataclass(tree):
        return sum(_array_bytes(getattr(tree, field.name)) for field in dataclasses.fields(tree))
    return tree.nbytes if isinstance(tree, np.ndarray) else 0
