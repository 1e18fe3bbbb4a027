"""Creating a store from any input, or appending to one."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import read_ahead
from sparsemc.ingestion.batch import Batch, flags, shown
from sparsemc.ingestion.blocks import RepeatedCellError, merge_blocks
from sparsemc.ingestion.bounds import block_entries, cut_rows
from sparsemc.ingestion.kinds import KindJudge
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.segments import SegmentWriter
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix import matrix
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import Matrix, stored_views
from sparsemc.store.arrays import read_array
from sparsemc.store.files import ScratchFolder
from sparsemc.store.formats import STORE
from sparsemc.store.snapshots import (
    BlockRecord,
    Kind,
    RepeatRule,
    Snapshot,
    Transaction,
    latest_snapshot,
    opening_store,
)

_READ_AHEAD = 6


@dataclasses.dataclass(frozen=True)
class Frame:
    """Ids and block bounds that new data must start from, to line up with a model."""

    row_ids: Ids
    col_ids: Ids
    bounds: Array


def ingest(
    inputs: Any,
    store: str | os.PathLike[str] | None = None,
    *,
    kind: Kind | None = None,
    duplicates: RepeatRule | None = None,
    **reading: Any,
) -> Matrix:
    """Add the inputs to a store, which is created if need be. If anything fails, the store stays as it was.

    Args:
        inputs: A path, a data frame, an Arrow table, a SciPy sparse matrix or a NumPy array with NaN
            for blanks; or a list of them.
        store: The store's folder. By default a temporary one, which lasts as long as the result.
        kind: "values", "counts" or "events". By default the columns decide.
        duplicates: "last", "sum", "mean" or "error". By default "last" for values, else "sum".
        reading: The fields of `Reading`: row, col, value, time, sep, header, encoding and so on.
    """
    return ingest_inputs(Inputs(inputs, Reading(**reading)), store, kind, duplicates)


def as_matrix(data: Any, **options: Any) -> Matrix:
    """Return a matrix as it is, open a store, or else ingest into a temporary store."""
    only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if isinstance(only, str | os.PathLike) and STORE.is_at(Path(only)):
        only = matrix.open(only)
    if not isinstance(only, Matrix):
        return ingest(data, **options)
    if options.get("value") is False and only.kind != "events":
        return ingest(only, **options)
    if options.get("time") is False:
        only = only.through(only.view)
    _check_fixed(only, options.pop("kind", None), options.pop("duplicates", None))
    if given := [name for name, choice in options.items() if choice not in (None, (), False)]:
        raise InputError(f"--{given[0].replace('_', '-')} is for reading files, and {only.path} is a store.")
    return only


def ingest_inputs(
    inputs: Inputs,
    store: str | os.PathLike[str] | None,
    kind: Kind | None,
    rule: RepeatRule | None,
    frame: Frame | None = None,
) -> Matrix:
    for name, choice, allowed in (("kind", kind, get_args(Kind)), ("duplicates", rule, get_args(RepeatRule))):
        if choice not in (None, *allowed):
            raise InputError(f"--{name} must be one of {', '.join(allowed)}, not {choice!r}.")
    temporary = ScratchFolder(current_runtime().scratch) if store is None else None
    root = temporary.path if temporary else Path(store or "").absolute()
    with opening_store(root), Transaction(root) as transaction:
        old = matrix.open(root) if latest_snapshot(root) else None
        if old:
            _check_fixed(old, kind, rule)
            kind, rule = old.kind, old.snapshot.repeat_rule
        if kind == "events" and not any(isinstance(source, Matrix) for source in inputs.sources):
            inputs.reading = dataclasses.replace(inputs.reading, value=False)
        writer = SegmentWriter(transaction, *((old.row_ids, old.col_ids) if old else (None, None)))
        kind = _write_log(inputs, writer, KindJudge(kind), frame)
        if old and not writer.segments:
            return old
        if not old and not writer.lines:
            raise InputError(f"{inputs.names}: no entries were found.")
        rule = rule or ("last" if kind == "values" else "sum")
        row_ids, col_ids = writer.rows.ids(), writer.cols.ids()
        try:
            blocks = _sort_log(transaction, old, writer, rule, frame)
        except RepeatedCellError as repeat:
            raise _explain_repeat(
                inputs, row_ids.text[repeat.args[0]], col_ids.text[repeat.args[1]]
            ) from None
        segments = (*(old.snapshot.segments if old else ()), *writer.segments)
        wide = old.snapshot.wide if old else inputs.are_wide
        number = old.snapshot.number + 1 if old else 1
        snapshot = Snapshot(number, kind, rule, row_ids.type, col_ids.type, segments, blocks, wide)
        transaction.commit(snapshot)
    return Matrix(root, snapshot, row_ids, col_ids, *stored_views(root, snapshot, temporary))


def _check_fixed(stored: Matrix, kind: Kind | None, rule: RepeatRule | None) -> None:
    for name, asked, fixed in (
        ("kind", kind, stored.kind),
        ("duplicates", rule, stored.snapshot.repeat_rule),
    ):
        if asked not in (None, fixed):
            raise InputError(
                f"{stored.path} was created with --{name} {fixed}. For {asked}, make a new store."
            )


def _write_log(inputs: Inputs, writer: SegmentWriter, judge: KindJudge, frame: Frame | None) -> Kind:
    if frame:
        declared = frame.row_ids.to_arrow(), frame.col_ids.to_arrow()
        writer.add(Batch("", str, declared[0][:0], declared[1][:0], declared=declared))
    depth = _READ_AHEAD if current_runtime().threads > 1 else 0
    with stage("Reading") as update, contextlib.closing(read_ahead(inputs.batches(), depth)) as batches:
        for batch in batches:
            if len(batch):
                judge.check(batch)
            writer.add(batch)
            update(inputs.share_read, f"{writer.lines:,} lines")
        writer.flush()
    return judge.conclude(inputs.names)


def _sort_log(
    transaction: Transaction, old: Matrix | None, writer: SegmentWriter, rule: RepeatRule, frame: Frame | None
) -> tuple[BlockRecord, ...]:
    runtime, row_entries = current_runtime(), writer.row_lines.copy()
    thread_memory = runtime.memory // runtime.threads
    if old:
        row_entries[: old.shape[0]] += _stored_row_entries(old)
    target = block_entries(int(row_entries.sum()), thread_memory)
    if frame:
        known = frame.bounds[-1]
        bounds = np.concatenate(
            [frame.bounds, known + cut_rows(row_entries[known:], target, np.zeros(1, int))[1:]]
        )
    else:
        bounds = cut_rows(row_entries, target, old.view.bounds if old else np.zeros(1, int))
    with stage("Sorting into blocks"):
        scratch = ScratchFolder(runtime.scratch or transaction.root)
        try:
            snapshot, cols = old.snapshot if old else None, len(writer.cols)
            return merge_blocks(
                transaction, snapshot, writer.segments, bounds, cols, rule, scratch, 4 * target
            )
        finally:
            scratch.remove()


def _stored_row_entries(data: Matrix) -> Array:
    """Return the rows' degrees, reading only each block's `indptr`."""
    blocks = data.snapshot.blocks
    return np.concatenate(
        [np.diff(read_array(data.path / "blocks" / b.name / "indptr", b.rows + 1)) for b in blocks]
    )


def _explain_repeat(inputs: Inputs, row: pa.Scalar, col: pa.Scalar) -> InputError:
    def places() -> Iterator[str]:
        for batch in inputs.batches():
            same = [
                pc.equal(ids.cast(pa.large_string()), one)
                for ids, one in ((batch.row, row), (batch.col, col))
            ]
            yield from map(batch.place, np.flatnonzero(flags(pc.and_(*same))).tolist())

    *first, again = list(itertools.islice(places(), 2)) or [inputs.names]
    earlier = f"was given before, at {first[0]}" if first else "is in the store already"
    return InputError(
        f"{again}: the cell ({shown(row)}, {shown(col)}) {earlier}. Remove one, or change --duplicates."
    )
