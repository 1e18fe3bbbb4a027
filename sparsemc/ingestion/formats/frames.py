"""Tables in memory: pandas, Polars and Arrow."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.ingestion.tables import (
    SAMPLE_LINES,
    TEXT_LINES,
    Columns,
    Table,
    lines_at_once,
    piece_lines,
    typed_table,
)
from sparsemc.matrix.ids import as_id_array


def pandas_table(source: str, frame: Any) -> Table | None:
    """A named index counts as columns."""
    own = len(frame.columns)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def cut(k: int, start: int, length: int) -> pa.Array:
        series = frame.iloc[start : start + length, k]
        try:
            return _whole(pa.array(series, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            return as_id_array(series, "")

    table = _frame_table(source, frame, cut, [dtype.kind in "biufM" for dtype in frame.dtypes])
    return table and dataclasses.replace(table, index=table.names[: len(table.names) - own])


def polars_table(source: str, frame: Any) -> Table | None:
    def cut(k: int, start: int, length: int) -> pa.Array:
        series = frame.to_series(k).slice(start, length)
        # Arrow has no such integers, and is slow to cut a large dictionary.
        as_text = str(series.dtype).startswith(("Int128", "UInt128", "Categorical", "Enum"))
        return _whole((series.cast(str) if as_text else series).to_arrow())

    return _frame_table(source, frame, cut, [dtype.is_numeric() for dtype in frame.dtypes])


def _frame_table(
    source: str, frame: Any, cut: Callable[[int, int, int], pa.Array], is_fixed_width: Sequence[bool]
) -> Table | None:
    """Convert only the columns in use, a piece at a time."""

    def pieces(positions: Sequence[int]) -> Iterator[Columns]:
        step = lines_at_once(positions)
        if not all(is_fixed_width[k] for k in positions):
            step = min(step, 2 * TEXT_LINES)
        for start in range(0, len(frame), step):
            yield [cut(k, start, step) for k in positions]

    if not len(frame):
        return None
    names = [str(name) for name in frame.columns]
    return typed_table(source, names, len(frame), lambda k: cut(k, 0, SAMPLE_LINES), pieces)


def _whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def arrow_table(
    source: str, batches: Iterator[pa.RecordBatch], after_piece: Callable[[], None] = lambda: None
) -> Table | None:
    first: list[pa.RecordBatch] = []
    while sum(map(len, first)) < SAMPLE_LINES and (batch := next(batches, None)) is not None:
        first.append(batch)
    if not (lines := sum(map(len, first))):
        return None
    schema = first[0].schema

    def pieces(positions: Sequence[int]) -> Iterator[Columns]:
        step = piece_lines((schema.types[k] for k in positions), positions)
        for whole in itertools.chain((first.pop(0) for _ in range(len(first))), batches):
            for start in range(0, len(whole), step):
                yield [_checked(source, whole.column(k).slice(start, step), start) for k in positions]
                after_piece()

    def first_cells(k: int) -> pa.Array:
        return pa.concat_arrays([_checked(source, batch.column(k)[:SAMPLE_LINES], 0) for batch in first])

    return typed_table(source, schema.names, lines, first_cells, pieces)


def _checked(source: str, cells: pa.Array, start: int) -> pa.Array:
    """Arrow trusts a file's offsets, and so do the kernels. A dictionary is checked with its batch's first piece."""
    try:
        cells.validate(full=not (start and pa.types.is_dictionary(cells.type)))
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {source}: it is damaged or cut short ({error}).") from None
    return cells
