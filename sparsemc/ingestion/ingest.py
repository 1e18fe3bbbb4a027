"""Creating a store from any input, or appending to one."""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.memory import require, return_freed_memory
from sparsemc.execution.progress import stage
from sparsemc.execution.runtime import current_runtime
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.batch import Batch, flags, shown
from sparsemc.ingestion.blocks import RepeatedCellError, merge_blocks
from sparsemc.ingestion.bounds import block_entries, cut_rows
from sparsemc.ingestion.log import Log, write_log
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix import matrix
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import Matrix, stored_views
from sparsemc.store.arrays import read_array
from sparsemc.store.files import ScratchFolder, members, remove
from sparsemc.store.formats import STORE
from sparsemc.store.locations import Address, Location, Remote, locate
from sparsemc.store.snapshots import (
    BlockRecord,
    Kind,
    RepeatRule,
    Snapshot,
    Transaction,
    latest_snapshot,
    opening_store,
)

_SORTING_BYTES = 100


@dataclasses.dataclass(frozen=True)
class Frame:
    """Ids and block bounds that new data must start from, to line up with a model."""

    row_ids: Ids
    col_ids: Ids
    bounds: Array

    def declaration(self) -> Batch:
        rows, cols = self.row_ids.to_arrow(), self.col_ids.to_arrow()
        return Batch("", str, rows[:0], cols[:0], declared=(rows, cols))


def ingest(
    inputs: Any,
    store: Address | None = None,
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


def only_store(data: Any) -> Matrix | None:
    """Return the matrix that `data` is or names, if it is nothing else."""
    only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if isinstance(only, str | os.PathLike | Remote) and STORE.is_at(locate(only)):
        return matrix.open(only)
    return only if isinstance(only, Matrix) else None


def as_matrix(data: Any, **options: Any) -> Matrix:
    """Return a matrix as it is, open a store, or else ingest into a temporary store."""
    if (only := only_store(data)) is None:
        return ingest(data, **options)
    if options.get("value") is False and only.kind != "events":
        return ingest(only, **options)
    if options.get("time") is False:
        only = only.through(only.view)
    _check_fixed(only.path, only.snapshot, options.pop("kind", None), options.pop("duplicates", None))
    if given := [name for name, choice in options.items() if choice not in (None, (), False)]:
        raise InputError(f"--{given[0].replace('_', '-')} is for reading files, and {only.path} is a store.")
    return only


def ingest_inputs(
    inputs: Inputs,
    store: Address | None,
    kind: Kind | None,
    rule: RepeatRule | None,
    frame: Frame | None = None,
) -> Matrix:
    for name, choice, allowed in (("kind", kind, get_args(Kind)), ("duplicates", rule, get_args(RepeatRule))):
        if choice not in (None, *allowed):
            raise InputError(f"--{name} must be one of {', '.join(allowed)}, not {choice!r}.")
    temporary = ScratchFolder(current_runtime().scratch) if store is None else None
    root = temporary.path if temporary else locate(store or "").absolute()
    with opening_store(root):
        old = latest_snapshot(root)
        if old:
            _check_fixed(root, old, kind, rule)
            kind, rule = old.kind, old.repeat_rule
        if kind == "events" and not any(isinstance(source, Matrix) for source in inputs.sources):
            inputs.reading = dataclasses.replace(inputs.reading, value=False)
        with Transaction(root, fingerprint(inputs.fingerprint, kind, old and old.number)) as transaction:
            log = write_log(inputs, transaction, old, kind, frame.declaration() if frame else None)
            if old and not log.segments:
                return matrix.open(root)
            if not old and not log.row_lines.any():
                raise InputError(f"{inputs.names}: no entries were found.")
            rule = rule or ("last" if log.kind == "values" else "sum")
            try:
                blocks = _sort_log(transaction, old, log, rule, frame)
            except RepeatedCellError as repeat:
                row, col = log.row_ids.text[repeat.args[0]], log.col_ids.text[repeat.args[1]]
                raise _explain_repeat(inputs, row, col) from None
            number, earlier, wide = (
                (old.number + 1, old.segments, old.wide) if old else (1, (), inputs.are_wide)
            )
            types = log.row_ids.type, log.col_ids.type
            snapshot = Snapshot(number, log.kind, rule, *types, (*earlier, *log.segments), blocks, wide)
            transaction.commit(snapshot)
    return Matrix(root, snapshot, log.row_ids, log.col_ids, *stored_views(root, snapshot, temporary))


def _check_fixed(root: Location, stored: Snapshot, kind: Kind | None, rule: RepeatRule | None) -> None:
    for name, asked, fixed in (("kind", kind, stored.kind), ("duplicates", rule, stored.repeat_rule)):
        if asked not in (None, fixed):
            raise InputError(f"{root} was created with --{name} {fixed}. For {asked}, make a new store.")


def _sort_log(
    transaction: Transaction, old: Snapshot | None, log: Log, rule: RepeatRule, frame: Frame | None
) -> tuple[BlockRecord, ...]:
    runtime, row_entries, old_blocks = current_runtime(), log.row_lines.copy(), old.blocks if old else ()
    old_bounds = np.cumsum([0, *(block.rows for block in old_blocks)])
    for start, block in zip(old_bounds, old_blocks, strict=False):
        indptr = read_array(transaction.root / "blocks" / block.name / "indptr", block.rows + 1)
        row_entries[start : start + block.rows] += np.diff(indptr)
    target = block_entries(int(row_entries.sum()), runtime.thread_memory)
    if frame:
        known = frame.bounds[-1]
        bounds = np.concatenate([frame.bounds, known + cut_rows(row_entries[known:], target, old_bounds)[1:]])
    else:
        bounds = cut_rows(row_entries, target, old_bounds)
    largest, threads = int(np.add.reduceat(row_entries, bounds[:-1]).max()), runtime.executor.worker_threads()
    working = min(threads, len(bounds) - 1) * _SORTING_BYTES * largest
    require(
        working,
        runtime.executor.worker_memory(),
        f"Sorting a block of {largest:,} lines",
        ", or use fewer --threads",
    )
    pa.default_memory_pool().release_unused()
    return_freed_memory()
    with stage("Sorting into blocks"):
        # Runs that a killed ingest left are of no use.
        for left_over in members(transaction.unfinished / "runs"):
            remove(left_over)
        scratch = ScratchFolder(runtime.scratch or transaction.unfinished / "runs")
        try:
            return merge_blocks(
                transaction, old, log.segments, bounds, len(log.col_ids), rule, scratch, 4 * target
            )
        finally:
            scratch.remove()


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
