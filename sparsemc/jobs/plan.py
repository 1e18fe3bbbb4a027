"""What a fit would need, without doing it."""

from typing import Any

from sparsemc.execution.progress import stage
from sparsemc.execution.runtime import current_runtime
from sparsemc.figures import Figures
from sparsemc.ingestion.census import Census
from sparsemc.ingestion.ingest import only_store
from sparsemc.ingestion.reading import Reading, split_options
from sparsemc.ingestion.registry import IdRegistry
from sparsemc.ingestion.sources import Inputs
from sparsemc.methods.driver import as_method
from sparsemc.methods.method import Method
from sparsemc.methods.plan import Size, make_plan

# At most, for each line: its segment and its block, and its record while it is sorted.
_STORED_BYTES, _SORTING_BYTES = 20, 24


def plan(data: Any, method: Method | str = "auto", **options: Any) -> Figures:
    """Return the memory, disk and passes that a fit needs, or refuse it as the fit would. Sizes are in bytes.

    Files are read once to count their ids, and nothing is written. `options` are those of `ingest` and the method.
    """
    reading, method_options = split_options(options)
    method, stored = as_method(method, method_options), only_store(data)
    size = Size.of(stored) if stored else _survey(Inputs(data, Reading.among(reading)))
    figures = make_plan(size, method).figures(method, size)
    figures["scratch_disk"] += 0 if stored else (_STORED_BYTES + _SORTING_BYTES) * size.entries
    figures["model_disk"] = 3 * size.entries + 16 * (method.rank or 32) * (size.rows + 4 * size.cols)
    return figures


def _survey(inputs: Inputs) -> Size:
    sides, lines = (IdRegistry(None), IdRegistry(None)), 0
    with stage("Counting") as update:
        for batch in inputs.batches():
            for side, ids in zip(sides, batch.declared or (batch.row, batch.col), strict=True):
                side.positions(ids)
            lines += len(batch)
            update(inputs.share_read, f"{lines:,} lines")
    whole = Census(len(sides[0]), len(sides[1]), lines, sum(side.text_bytes for side in sides))
    return Size.once_sorted(whole, current_runtime().thread_memory)
