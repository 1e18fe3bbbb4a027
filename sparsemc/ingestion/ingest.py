"""Creating a store from any input, or appending to one."""

import contextlib
import dataclasses
import itertools
import logging
import os
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.runtime import current_runtime
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.batch import Batch, flags, shown
from sparsemc.ingestion.blocks import RepeatedCellError
from sparsemc.ingestion.log import Log, write_log
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sorting import sort_log
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix import matrix
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import Matrix, stored_views
from sparsemc.store.files import ScratchFolder
from sparsemc.store.formats import STORE
from sparsemc.store.locations import Address, Location, Remote, locate
from sparsemc.store.snapshots import (
    Kind,
    RepeatRule,
    Snapshot,
    Transaction,
    latest_snapshot,
    opening_store,
)

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Frame:
    """Ids and block bounds that new data must start from, to line up with a model."""

    row_ids: Ids
    col_ids: Ids
    bounds: Array

    def declaration(self) -> Batch:
        return Batch.declaring("", self.row_ids.to_arrow(), self.col_ids.to_arrow())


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
    temporary = ScratchFolder(current_runtime().scratch) if store is None else None
    root = temporary.path if temporary else locate(store or "").absolute()
    with opening_store(root):
        old = latest_snapshot(root)
        if old and old.ledger:
            raise InputError(f"{root} belongs to a nightly home. Give new files to `sparsemc nightly`.")
        kind, rule = settled_options(root, old, inputs, kind, rule)
        with Transaction(root, fingerprint(inputs.fingerprint, kind, old and old.number)) as transaction:
            log = write_log(inputs, transaction, old, kind, frame.declaration() if frame else None)
            if old and not log.segments:
                return matrix.open(root)
            if not old and not log.row_lines.any():
                raise InputError(f"{inputs.names}: no entries were found.")
            if not (old or frame or inputs.are_wide) and log.row_lines.max() == 1 < log.row_lines.sum() // 10:
                logger.warning(
                    "No row id repeats. If this is a table with a column for each item, pass --wide."
                )
            rule = rule or usual_rule(log.kind)
            with explaining_repeats(inputs, log):
                lines = log.segments, log.row_lines, len(log.col_ids)
                blocks = sort_log(
                    transaction, old, *lines, rule, fixed_bounds=frame.bounds if frame else None
                )
            number, earlier, wide = (
                (old.number + 1, old.segments, old.wide) if old else (1, (), inputs.are_wide)
            )
            types = log.row_ids.type, log.col_ids.type
            snapshot = Snapshot(
                number, log.kind, rule, *types, (*earlier, *log.segments), blocks, wide, log.skipped
            )
            transaction.commit(snapshot)
    return Matrix(root, snapshot, log.row_ids, log.col_ids, *stored_views(root, snapshot, temporary))


def settled_options(
    root: Location, old: Snapshot | None, inputs: Inputs, kind: Kind | None, rule: RepeatRule | None
) -> tuple[Kind | None, RepeatRule | None]:
    """Return the kind and the rule for repeats, which a store's own decide, and have the inputs read to suit."""
    for name, choice, allowed in (("kind", kind, get_args(Kind)), ("duplicates", rule, get_args(RepeatRule))):
        if choice not in (None, *allowed):
            raise InputError(f"--{name} must be one of {', '.join(allowed)}, not {choice!r}.")
    if old:
        _check_fixed(root, old, kind, rule)
        kind, rule = old.kind, old.repeat_rule
    if kind == "events" and not any(isinstance(source, Matrix) for source in inputs.sources):
        inputs.reading = dataclasses.replace(inputs.reading, value=False)
    return kind, rule


def usual_rule(kind: Kind) -> RepeatRule:
    return "last" if kind == "values" else "sum"


def _check_fixed(root: Location, stored: Snapshot, kind: Kind | None, rule: RepeatRule | None) -> None:
    for name, asked, fixed in (("kind", kind, stored.kind), ("duplicates", rule, stored.repeat_rule)):
        if asked not in (None, fixed):
            raise InputError(f"{root} was created with --{name} {fixed}. For {asked}, make a new store.")


@contextlib.contextmanager
def explaining_repeats(inputs: Inputs, log: Log) -> Iterator[None]:
    try:
        yield
    except RepeatedCellError as repeat:
        row, col = log.row_ids.text[repeat.args[0]], log.col_ids.text[repeat.args[1]]
        raise _explain_repeat(inputs, row, col) from None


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
