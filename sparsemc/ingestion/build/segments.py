"""Writing the log, as it came, in COO segments."""

import functools
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.build.ids import IdRegistry
from sparsemc.kernels.graph import count_occurrences
from sparsemc.matrix.ids import Ids, read_ids, write_ids
from sparsemc.store.arrays import read_array, write_group
from sparsemc.store.files import flush_tree
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import IdType, Segment

SEGMENT_LINES = 1 << 20
_SEGMENT_ID_BYTES = 16 << 20


class SegmentWriter:
    """A segment holds lines of one `part` only. `row_lines` counts the lines written for each row.

    It leaves the writing itself to its caller, who may do that on another thread: see `take_writes`.
    """

    def __init__(self, root: Location, prefix: str, row_ids: Ids | None, col_ids: Ids | None) -> None:
        self.rows, self.cols = IdRegistry(row_ids), IdRegistry(col_ids)
        self.segments: list[Segment] = []
        self.lines = self.skipped = 0
        self._root, self._prefix, self._source = root, prefix, ("", "")
        self._row_lines = np.zeros(len(self.rows), np.int64)
        self._pending: list[dict[str, Array]] = []
        self._writes: list[Callable[[], object]] = []
        self._event_types: dict[str, int] = {}
        self._id_bytes_at_last_full = self.text_bytes
        self._lines_at_last_full = 0

    @property
    def row_lines(self) -> Array:
        return self._row_lines[: len(self.rows)]

    @property
    def types(self) -> tuple[IdType, IdType]:
        return self.rows.type or "string", self.cols.type or "string"

    @property
    def table_bytes(self) -> int:
        """What the ids take beside their text."""
        return self.rows.table_bytes + self.cols.table_bytes + self._row_lines.nbytes

    @property
    def text_bytes(self) -> int:
        return self.rows.text_bytes + self.cols.text_bytes

    @property
    def is_full(self) -> bool:
        new_id_bytes = self.text_bytes - self._id_bytes_at_last_full
        return self.lines - self._lines_at_last_full >= SEGMENT_LINES or new_id_bytes >= _SEGMENT_ID_BYTES

    def adopt(self, segments: list[Segment], row_lines: Array) -> None:
        """Go on from segments that are written already, and whose ids this began with."""
        self.segments, self._row_lines = segments, row_lines
        self.lines = self._lines_at_last_full = sum(segment.lines for segment in segments)

    def add(self, batch: Batch) -> None:
        beside = {"value": batch.value, "time": batch.time, "event": batch.event, "event_id": batch.event_id}
        extras = {name: array for name, array in beside.items() if array is not None}
        if self._pending and (
            batch.part != self._source[1] or {"row", "col", *extras} != set(self._pending[0])
        ):
            self._end_segment()
        if not self._pending:
            self._source = batch.source, batch.part
        self.skipped += batch.skipped
        if batch.declared:
            self.rows.positions(batch.declared[0])
            self.cols.positions(batch.declared[1])
        if len(batch):
            if batch.event is not None:
                extras["event"] = self._event_numbers(batch)
            self._pending.append(
                {"row": self.rows.positions(batch.row), "col": self.cols.positions(batch.col), **extras}
            )
            self.lines += len(batch)

    def flush(self) -> None:
        self._end_segment()
        self._lines_at_last_full = self.lines
        self._id_bytes_at_last_full = self.text_bytes

    def take_writes(self) -> list[Callable[[], object]]:
        """Return the calls that write the segments that have been made since this was last called."""
        writes, self._writes = self._writes, []
        return writes

    def _event_numbers(self, batch: Batch) -> Array:
        assert batch.event is not None
        for event in batch.event_types:
            self._event_types.setdefault(event, len(self._event_types))
        numbers = [self._event_types.get(event, 0) for event in batch.event.dictionary.to_pylist()]
        return np.asarray(np.array(numbers, np.uint16)[batch.event.indices.to_numpy()])

    def _end_segment(self) -> None:
        parts = self._pending or [{"row": np.empty(0, np.int32), "col": np.empty(0, np.int32)}]
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._pending = []
        new_rows, new_cols = self.rows.take_new(), self.cols.take_new()
        if len(arrays["row"]) or len(new_rows) or len(new_cols):
            if len(self.rows) > len(self._row_lines):
                self._row_lines = np.pad(self._row_lines, (0, 2 * len(self.rows) - len(self._row_lines)))
            count_occurrences(arrays["row"].view(np.uint32), self._row_lines)
            name = f"{self._prefix}-{len(self.segments):06}"
            # A home's ledger has its files' names, which may hold ids that must be erased.
            source = "" if self._source[1] else PurePosixPath(self._source[0]).name, self._source[1]
            segment = name, source, arrays, new_rows, new_cols, tuple(self._event_types)
            self.segments.append(_record(*segment))
            self._writes.append(functools.partial(write_segment, self._root, *segment))
        self._event_types = {}


def write_segment(
    root: Location,
    name: str,
    source: tuple[str, str],
    arrays: dict[str, Array],
    new_rows: pa.Array,
    new_cols: pa.Array,
    event_types: tuple[str, ...],
) -> Segment:
    """`source` is a file's name and the name of its part."""
    path = root / "segments" / name
    write_group(path, arrays)
    for side, new in (("row_ids", new_rows), ("col_ids", new_cols)):
        if len(new):
            write_ids(path / side, new)
    flush_tree(path)
    return _record(name, source, arrays, new_rows, new_cols, event_types)


def _record(
    name: str,
    source: tuple[str, str],
    arrays: dict[str, Array],
    new_rows: pa.Array,
    new_cols: pa.Array,
    event_types: tuple[str, ...],
) -> Segment:
    counts = len(arrays["row"]), len(new_rows), len(new_cols)
    return Segment(
        name,
        source[0],
        *counts,
        has_value="value" in arrays,
        has_time="time" in arrays,
        part=source[1],
        event_types=event_types,
        has_event_id="event_id" in arrays,
    )


def segment_arrays(root: Location, segment: Segment) -> dict[str, Array]:
    return {name: read_segment(root, segment, name) for name in segment.array_names}


def read_segment(root: Location, segment: Segment, name: str) -> Array:
    """Return one array of a segment, or an empty one if it has none."""
    if (name == "value" and not segment.has_value) or (name == "time" and not segment.has_time):
        return np.empty(0)
    return read_array(root / "segments" / segment.name / name, segment.lines)


def segment_ids(root: Location, segment: Segment) -> list[pa.Array]:
    """Return the row ids and the column ids that a segment introduced, as text."""
    sides = ("row_ids", segment.new_rows), ("col_ids", segment.new_cols)
    return [
        read_ids([(root / "segments" / segment.name / side, count)], "string").text for side, count in sides
    ]
