"""Writing the log, as it came, in COO segments."""

from pathlib import Path

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.registry import IdRegistry
from sparsemc.kernels.graph import count_occurrences
from sparsemc.matrix.ids import Ids, write_ids
from sparsemc.store.arrays import read_array, write_group
from sparsemc.store.files import flush_tree
from sparsemc.store.snapshots import Segment, Transaction

SEGMENT_LINES = 1 << 20


class SegmentWriter:
    """A segment holds lines of one source only. `row_lines` counts the lines written for each row."""

    def __init__(self, transaction: Transaction, row_ids: Ids | None, col_ids: Ids | None) -> None:
        self.rows, self.cols = IdRegistry(row_ids), IdRegistry(col_ids)
        self.segments: list[Segment] = []
        self.lines = 0
        self._transaction = transaction
        self._row_lines = np.zeros(len(self.rows), np.int64)
        self._source = ""
        self._pending: list[dict[str, Array]] = []

    @property
    def row_lines(self) -> Array:
        return self._row_lines[: len(self.rows)]

    def add(self, batch: Batch) -> None:
        extras = {
            name: array for name, array in (("value", batch.value), ("time", batch.time)) if array is not None
        }
        if self._pending and (
            batch.source != self._source or extras.keys() != self._pending[0].keys() - {"row", "col"}
        ):
            self.flush()
        self._source = batch.source
        if batch.declared:
            self.rows.positions(batch.declared[0])
            self.cols.positions(batch.declared[1])
        if len(batch):
            self._pending.append(
                {"row": self.rows.positions(batch.row), "col": self.cols.positions(batch.col), **extras}
            )
            self.lines += len(batch)
        if sum(len(part["row"]) for part in self._pending) >= SEGMENT_LINES:
            self.flush()

    def flush(self) -> None:
        parts, self._pending = (
            self._pending or [{"row": np.empty(0, np.int32), "col": np.empty(0, np.int32)}],
            [],
        )
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        new_rows, new_cols, lines = self.rows.take_new(), self.cols.take_new(), len(arrays["row"])
        if not (lines or len(new_rows) or len(new_cols)):
            return
        if len(self.rows) > len(self._row_lines):
            self._row_lines = np.pad(self._row_lines, (0, 2 * len(self.rows) - len(self._row_lines)))
        count_occurrences(arrays["row"].view(np.uint32), self._row_lines)
        name = self._transaction.name(len(self.segments))
        path = self._transaction.root / "segments" / name
        write_group(path, arrays)
        for side, new in (("row_ids", new_rows), ("col_ids", new_cols)):
            if len(new):
                write_ids(path / side, new)
        flush_tree(path)
        has = ("value" in arrays, "time" in arrays)
        self.segments.append(
            Segment(name, Path(self._source).name, lines, len(new_rows), len(new_cols), *has)
        )


def read_segment(root: Path, segment: Segment, name: str) -> Array:
    """Return one array of a segment, or an empty one if it has none."""
    if (name == "value" and not segment.has_value) or (name == "time" and not segment.has_time):
        return np.empty(0)
    return read_array(root / "segments" / segment.name / name, segment.lines)
