"""Creating a store from any input, or appending to one."""

import contextlib
import dataclasses
import itertools
import logging
import shlex
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.advice import worded
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.runtime import current_runtime
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.batch import Batch, flags, shown
from sparsemc.ingestion.build.blocks import RepeatedCellError
from sparsemc.ingestion.build.log import Log, write_log
from sparsemc.ingestion.build.selection import Selection
from sparsemc.ingestion.build.sorting import lines_by_row, sort_log
from sparsemc.ingestion.events import Weights
from sparsemc.ingestion.infer.roles import Roles, flag
from sparsemc.ingestion.known_files import without_known_files
from sparsemc.ingestion.reading import Reading, Storing
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix import matrix
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import Matrix, stored_views
from sparsemc.store.files import ScratchFolder
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.snapshots import (
    Kind,
    RepeatRule,
    Snapshot,
    Transaction,
    latest_snapshot,
    opening_store,
)

logger = logging.getLogger(__name__)

_SWAPPED = (("row", "col"), ("col", "row"))


class RepeatError(InputError):
    """A cell came twice, where that is forbidden. `part` is the label of the file that brought it again."""

    part = ""


@dataclasses.dataclass(frozen=True)
class Frame:
    """Ids, block bounds and weights that new data must start from, to line up with a model."""

    row_ids: Ids
    col_ids: Ids
    bounds: Array
    event_weights: Weights

    def declaration(self) -> Batch:
        return Batch.declaring("", self.row_ids.to_arrow(), self.col_ids.to_arrow())


def ingest_inputs(
    inputs: Inputs,
    store: Address | None,
    storing: Storing,
    frame: Frame | None = None,
    *,
    is_lasting: bool = False,
) -> Matrix:
    """Add inputs to a store, or to a temporary one. One that `is_lasting` notes its files, and takes none twice."""
    temporary = ScratchFolder(current_runtime().scratch) if store is None else None
    root = temporary.path if temporary else locate(store or "").absolute()
    with opening_store(root):
        old = latest_snapshot(root)
        if old and old.ledger:
            raise InputError(f"{root} belongs to a nightly home. Give new files to `sparsemc nightly`.")
        kind, rule = settled_options(root, old, inputs, storing, frame)
        files = old.files if old else {}
        if is_lasting:
            inputs, files = without_known_files(inputs, files)
        with Transaction(root, fingerprint(inputs.fingerprint, kind, old and old.number)) as transaction:
            log = write_log(inputs, transaction, old, kind, frame.declaration() if frame else None)
            if old and not log.segments and log.weights == old.event_weights:
                return matrix.open(root)
            if not old and not log.row_lines.any():
                raise InputError(f"{inputs.names}: no entries were found.")
            if not (old or frame or inputs.are_wide):
                warn_of_odd_shape(log)
            with explaining_repeats(inputs, lambda: (log.row_ids, log.col_ids), rule):
                snapshot = _with_log(transaction, old, inputs, log, rule, frame)
            transaction.commit(snapshot := dataclasses.replace(snapshot, files=files))
    return Matrix(root, snapshot, log.row_ids, log.col_ids, *stored_views(root, snapshot, temporary))


def _with_log(
    transaction: Transaction,
    old: Snapshot | None,
    inputs: Inputs,
    log: Log,
    rule: RepeatRule | None,
    frame: Frame | None,
) -> Snapshot:
    """Sort the log into blocks, and return the snapshot that has them."""
    segments, selection = (*(old.segments if old else ()), *log.segments), Selection(log.weights)
    merged, added, row_lines = old, tuple(log.segments), log.row_lines
    if old and changes_weights(old, log.weights):
        merged, added = None, segments
        row_lines = lines_by_row(transaction.root, segments, len(log.row_ids), selection)
    adds_up = rule is None and log.adds_up and len(inputs.sources) == 1
    rule = "sum" if adds_up else rule or usual_rule(log.kind)
    bounds = frame.bounds if frame else None
    snapshot = Snapshot(
        number=old.number + 1 if old else 1,
        kind=log.kind,
        repeat_rule=rule,
        row_type=log.row_ids.type,
        col_type=log.col_ids.type,
        segments=segments,
        blocks=(),
        wide=old.wide if old else inputs.are_wide,
        skipped=log.skipped,
        event_weights=log.weights,
        columns=columns_to_remember(old, inputs.reading, log),
        is_unordered=inputs.has_tables or bool(old and old.is_unordered),
    )
    cols = len(log.col_ids)
    blocks = sort_log(
        transaction, merged, added, row_lines, cols, snapshot.sorting_rule, selection, fixed_bounds=bounds
    )
    if adds_up and sum(block.entries for block in blocks) == row_lines.sum():
        rule = usual_rule(log.kind)  # nothing was repeated, so later input need not add up
    return dataclasses.replace(snapshot, blocks=blocks, repeat_rule=rule)


def changes_weights(old: Snapshot, weights: Weights) -> bool:
    return any(weights[event] != weight for event, weight in old.event_weights.items())


def columns_to_remember(old: Snapshot | None, reading: Reading, log: Log) -> dict[str, Any] | None:
    """The first choice holds, until flags name other columns."""
    flags = reading.row, reading.col, reading.value, reading.time, reading.event, reading.event_id
    is_chosen = any(flag is not None and not isinstance(flag, bool) for flag in flags)
    remembered = old.columns if old else None
    return dataclasses.asdict(log.roles) if log.roles and (is_chosen or not remembered) else remembered


def warn_of_odd_shape(log: Log) -> None:
    rows, cols, lines = len(log.row_ids), len(log.col_ids), log.row_lines.sum()
    if log.row_lines.max() == 1 < lines // 10:
        logger.warning(
            worded("No row id repeats. If this is a table with a column for each item, pass `--wide`.")
        )
    elif log.roles and not log.roles.are_ids_named and cols > max(5 * rows, lines / 2, 50):
        row, col = (flag(role, log.roles.positions[other], log.roles.names) for role, other in _SWAPPED)
        logger.warning(
            "There are %s rows, and %s columns with hardly an entry each, so the sides may be swapped. Lists are "
            "of columns, for rows. To swap them, pass %s.",
            f"{rows:,}",
            f"{cols:,}",
            worded(f"`{row} {col}`"),
        )


def settled_options(
    root: Location,
    old: Snapshot | None,
    inputs: Inputs,
    storing: Storing,
    frame: Frame | None = None,
) -> tuple[Kind | None, RepeatRule | None]:
    """Return the kind and the rule for repeats, which a store's own decide, and have the inputs read to suit."""
    kind, rule = storing.kind, storing.duplicates
    inputs.seeks_placeholders = kind is None and frame is None
    if old:
        check_fixed(root, old, storing)
        kind, rule = old.kind, old.repeat_rule
        inputs.remembered = Roles(**old.columns) if old.columns else None
    reading, earlier = inputs.reading, old or frame
    stores = [source.snapshot for source in inputs.sources if isinstance(source, Matrix)]
    inputs.weights = {}
    for known in (*stores, *([earlier] if earlier else [])):
        inputs.weights |= known.event_weights
    inputs.weights |= reading.weights
    if old and old.event_weights and reading.event is False:
        alike = shlex.quote(",".join(f"{event}=1" for event in old.event_weights))
        raise InputError(f"{root} keeps types of event. To treat them alike, pass `--event-weights {alike}`.")
    if reading.wide:
        return kind, rule
    if kind == "values" and (reading.event or reading.weights):
        raise InputError(
            "Events are counted, so --event and --event-weights do not go with the kind 'values'."
        )
    if kind == "events" and not any(isinstance(source, Matrix) for source in inputs.sources):
        reading = dataclasses.replace(reading, value=False)
    elif kind == "values" and reading.value is None:
        reading = dataclasses.replace(reading, value=True)
    if reading.event is None and reading.weights:
        reading = dataclasses.replace(reading, event=True)
    elif reading.event is None and (kind == "values" or (earlier and not earlier.event_weights)):
        reading = dataclasses.replace(reading, event=False)
    inputs.reading = reading
    return kind, rule


def usual_rule(kind: Kind) -> RepeatRule:
    return "last" if kind == "values" else "sum"


def check_fixed(root: Location, stored: Snapshot, storing: Storing) -> None:
    for name, asked, fixed in (
        ("kind", storing.kind, stored.kind),
        ("duplicates", storing.duplicates, stored.repeat_rule),
    ):
        if asked not in (None, fixed):
            raise InputError(f"{root} was created with `--{name} {fixed}`. For {asked}, make a new store.")


@contextlib.contextmanager
def explaining_repeats(
    inputs: Inputs, ids: Callable[[], tuple[Ids, Ids]], rule: RepeatRule | None
) -> Iterator[None]:
    try:
        yield
    except RepeatedCellError as repeat:
        row, col = (side.text[position] for side, position in zip(ids(), repeat.args, strict=True))
        raise _explain_repeat(inputs, row, col, rule) from None


def _explain_repeat(inputs: Inputs, row: pa.Scalar, col: pa.Scalar, rule: RepeatRule | None) -> InputError:
    def places() -> Iterator[tuple[str, str]]:
        for batch in inputs.batches():
            same = [
                pc.equal(ids.cast(pa.large_string()), one)
                for ids, one in ((batch.row, row), (batch.col, col))
            ]
            yield from ((batch.place(k), batch.part) for k in np.flatnonzero(flags(pc.and_(*same))).tolist())

    *first, (again, part) = list(itertools.islice(places(), 2)) or [(inputs.names, "")]
    earlier = f"was given before, at {first[0][0]}" if first else "is in the store already"
    remedy = (
        ". Remove one, or change --duplicates."
        if rule == "error"
        else ", with another value. A table keeps its rows in no order, and their times do not say which is the "
        "latest. Name a column that does with --time, or begin a new store with `--duplicates mean`."
    )
    refusal = RepeatError(f"{again}: the cell ({shown(row)}, {shown(col)}) {earlier}{remedy}")
    refusal.part = part
    return refusal
