"""The memory plan for answering from a model."""

import dataclasses
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from sparsemc.execution.memory import ID_COPIES, output_bytes, require, reserved, reserving
from sparsemc.execution.runtime import current_runtime
from sparsemc.model.fitted import FittedModel

# In bytes: a row's id in each of its forms, and an entry of a block in use.
_PER_ROW, _PER_BLOCK_ENTRY = 60, 16


def serving(model: FittedModel) -> AbstractContextManager[None]:
    """Refuse to serve a model that would not fit in memory, and otherwise keep the working space free."""
    runtime, (rows, cols) = current_runtime(), model.shape
    scores = (model.ranking or model.estimate).values.right
    # The column side as it was loaded, and the scores' factors as they are laid out for selection.
    for_cols = _array_bytes(model) + 3 * scores.nbytes
    per_thread = _PER_BLOCK_ENTRY * model.seen.stored_entries.max()
    per_thread += 32 * scores.shape[1] * np.diff(model.seen.bounds).max()
    working = for_cols + _PER_ROW * rows + ID_COPIES * (model.row_ids.text.nbytes + model.col_ids.text.nbytes)
    working += output_bytes(runtime.executor.worker_memory())
    working = int(working + runtime.executor.worker_threads() * per_thread)
    require(working, runtime.executor.worker_memory(), f"Serving a model of {rows:,} × {cols:,}")
    return reserving(max(working, reserved()))


def _array_bytes(tree: Any) -> int:
    if dataclasses.is_dataclass(tree):
        return sum(_array_bytes(getattr(tree, field.name)) for field in dataclasses.fields(tree))
    return tree.nbytes if isinstance(tree, np.ndarray) else 0
