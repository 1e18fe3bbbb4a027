"""Reading inputs into a store's segments: in this process, or a run of files on each worker.

A run numbers its ids by itself. Runs after the first are then renumbered, so only ids reach the client.
"""

import contextlib
import dataclasses
import functools
import itertools
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import DamagedError, InputError
from sparsemc.execution.memory import ID_COPIES, shortage, usable
from sparsemc.execution.progress import Update, stage
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import read_ahead
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.build.census import TooManyIdsError, census
from sparsemc.ingestion.build.ids import IdRegistry
from sparsemc.ingestion.build.segments import (
    SegmentWriter,
    read_segment,
    segment_arrays,
    segment_ids,
    write_segment,
)
from sparsemc.ingestion.events import Weights, settled_weights
from sparsemc.ingestion.infer.kinds import KindJudge
from sparsemc.ingestion.infer.roles import Roles
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.spelling import check_spelling
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import stored_ids
from sparsemc.matrix.passes import each, run_pass
from sparsemc.store.files import members, write_whole
from sparsemc.store.locations import Location, locate
from sparsemc.store.snapshots import IdType, Kind, Segment, Snapshot, Transaction

log = logging.getLogger(__name__)

# In batches.
_READ_AHEAD, _NUMBER_AHEAD = 4, 4
# Batches in flight, and a segment as it is put together and compressed.
_READING_BYTES = 200_000_000
# At most, in the hash tables as they double.
_BYTES_PER_ID = 130


@dataclass(frozen=True)
class Log:
    """New segments, all the ids with them, and each row's new lines.

    `weights` has all the types of event, old and new. `roles` and `adds_up` are those of the first batch.
    """

    kind: Kind
    segments: list[Segment]
    row_ids: Ids
    col_ids: Ids
    row_lines: Array
    skipped: int
    weights: Weights
    roles: Roles | None
    adds_up: bool


@dataclass(frozen=True)
class _Run:
    """Inputs to read in order. Only the first run starts from the ids that are there: `old` and `declared`."""

    inputs: Inputs
    root: Location
    prefix: str
    progress: Location | None
    kind: Kind | None
    memory: int
    ahead: int
    old: Snapshot | None = None
    declared: Batch | None = None


@dataclass(frozen=True)
class _Read:
    segments: list[Segment]
    row_lines: Array
    types: tuple[IdType, IdType]
    judge: KindJudge
    skipped: int
    roles: Roles | None
    adds_up: bool


def write_log(
    inputs: Inputs, transaction: Transaction, old: Snapshot | None, kind: Kind | None, declared: Batch | None
) -> Log:
    """Read inputs into new segments, whose ids go on from those of `old`."""
    runtime = current_runtime()
    on_workers = runtime.executor.is_remote and inputs.are_files
    parts = inputs.in_runs(runtime.slots) if on_workers else [inputs]
    memory = runtime.thread_memory if on_workers else runtime.memory
    ahead = _READ_AHEAD * (len(parts) < runtime.slots)
    runs, prefix = [], transaction.new_name()
    for k, part in enumerate(parts):
        progress = (
            transaction.unfinished / f"{fingerprint(part.fingerprint, k)}.json" if inputs.are_files else None
        )
        first = (old, declared) if k == 0 else (None, None)
        runs.append(_Run(part, transaction.root, f"{prefix}-{k:03}", progress, kind, memory, ahead, *first))
    with stage("Reading") as update:
        first_read, *later = run_pass(_read_run, each(runs)) if on_workers else [_read_run(runs[0], update)]
        inputs.check_unchanged()
        if on_workers and (skipped := sum(read.skipped for read in (first_read, *later))):
            if not members(locate(inputs.reading.bad_lines or "")):
                raise InputError(
                    f"The workers saved {skipped:,} bad lines in a {inputs.reading.bad_lines} of their own. "
                    "Give --bad-lines a folder that they share."
                )
            log.warning(
                "Skipped %s bad lines, which are saved in %s.", f"{skipped:,}", inputs.reading.bad_lines
            )
        for read in later:
            first_read.judge.absorb(read.judge)
        kind = first_read.judge.conclude(inputs.names)
        segments = (*(old.segments if old else ()), *first_read.segments)
        events = {event for read in (first_read, *later) for s in read.segments for event in s.event_types}
        found = Log(
            kind,
            first_read.segments,
            *stored_ids(transaction.root, segments, first_read.types),
            first_read.row_lines,
            sum(read.skipped for read in (first_read, *later)),
            settled_weights(inputs.names, events, inputs.weights),
            first_read.roles,
            first_read.adds_up,
        )
        return _joined(found, later, transaction) if later else found


def _read_run(run: _Run, update: Update = lambda share, detail: None) -> _Read:
    judge, position, adopted = KindJudge(run.kind, run.inputs.seeks_placeholders), (0, 0), list[Segment]()
    types = (run.old.row_type, run.old.col_type) if run.old else None
    if run.progress and run.progress.is_file():
        with contextlib.suppress(DamagedError):
            judge, position, adopted, types, lines = _resumed(run, run.progress)
    known = (*(run.old.segments if run.old else ()), *adopted)
    ids = stored_ids(run.root, known, types) if types else None
    writer = SegmentWriter(run.root, run.prefix, *(ids or (None, None)))
    roles, adds_up = None, False
    if adopted:
        writer.adopt(adopted, lines)
        writer.skipped = json.loads(run.progress.read_bytes())["skipped"] if run.progress else 0
    elif run.declared is not None:
        writer.add(run.declared)

    def numbered(batches: Iterator[tuple[tuple[int, int], Batch]]) -> Iterator[list[Callable[[], object]]]:
        """Yield what there is to write after each batch."""
        nonlocal roles, adds_up
        for position, batch in batches:
            if len(batch):
                judge.check(batch)
            if batch.is_first:
                check_spelling(batch, (writer.rows.find, writer.cols.find))
            roles, adds_up = roles or batch.roles, adds_up or batch.adds_up
            writer.add(batch)
            if _reading_bytes(writer.table_bytes, writer.text_bytes) > usable(run.memory) and writer.is_full:
                raise _too_many_ids(writer, (later for _, later in batches), run.memory)
            update(run.inputs.share_read, f"{writer.lines:,} lines")
            notes: list[Callable[[], object]] = []
            if writer.is_full:
                writer.flush()
                if run.progress:
                    notes = [functools.partial(write_whole, run.progress, _progress(writer, position, judge))]
            # Even nothing, so that an interrupted ingest waits for one batch, and not for a whole segment.
            yield [*writer.take_writes(), *notes]
        writer.flush()
        yield writer.take_writes()

    # Three threads, if there are cores for them: one parses, one gives ids their positions, and this one writes.
    with (
        contextlib.closing(read_ahead(run.inputs.numbered_batches(position), run.ahead)) as batches,
        contextlib.closing(read_ahead(numbered(batches), _NUMBER_AHEAD * bool(run.ahead))) as stretches,
    ):
        for write in itertools.chain.from_iterable(stretches):
            write()
    return _Read(writer.segments, writer.row_lines, writer.types, judge, writer.skipped, roles, adds_up)


def _reading_bytes(table_bytes: int, text_bytes: int) -> int:
    return table_bytes + (ID_COPIES - 1) * text_bytes + _READING_BYTES


def _too_many_ids(writer: SegmentWriter, rest: Iterable[Batch], memory: int) -> TooManyIdsError:
    whole = census((writer.rows.ids().text, writer.cols.ids().text), writer.lines, rest)
    working = _reading_bytes(_BYTES_PER_ID * (whole.rows + whole.cols), whole.id_bytes)
    what = f"Reading about {whole.rows:,} × {whole.cols:,} ids"
    return TooManyIdsError(shortage(working, memory, what), whole, working)


def _progress(writer: SegmentWriter, position: tuple[int, int], judge: KindJudge) -> bytes:
    note = {
        "segments": [vars(segment) for segment in writer.segments],
        "next": (position[0], position[1] + 1),
        "types": writer.types,
        "skipped": writer.skipped,
        "judge": judge.verdict(),
    }
    return json.dumps(note).encode()


def _resumed(
    run: _Run, path: Location
) -> tuple[KindJudge, tuple[int, int], list[Segment], tuple[IdType, IdType], Array]:
    """Take up the segments of an interrupted run of the same input."""
    note = json.loads(path.read_bytes())
    segments = [Segment(**segment) for segment in note["segments"]]
    judge = KindJudge(run.kind, run.inputs.seeks_placeholders, **note["judge"])
    lines = np.zeros(sum(s.new_rows for s in (*(run.old.segments if run.old else ()), *segments)), np.int64)
    for segment in segments:
        np.add.at(lines, read_segment(run.root, segment, "row"), 1)
        if judge.suspect and segment.has_value:
            judge.watch(read_segment(run.root, segment, "value"))
    log.info("Resuming after the %s lines that an interrupted ingest had read.", f"{lines.sum():,}")
    return judge, tuple(note["next"]), segments, tuple(note["types"]), lines


def _joined(first: Log, later: list[_Read], transaction: Transaction) -> Log:
    root, sides = transaction.root, (IdRegistry(first.row_ids), IdRegistry(first.col_ids))
    segments, row_lines = list(first.segments), first.row_lines
    for read in later:
        positions, orders = ([np.empty(0, np.int32)], [np.empty(0, np.int32)]), []
        for segment in read.segments:
            for side, own, ids, id_type in zip(
                sides, positions, segment_ids(root, segment), read.types, strict=True
            ):
                own.append(side.positions(Ids(ids, id_type).to_arrow()))
            orders.append((segment, transaction.new_name(), *(side.take_new() for side in sides)))
        rows, cols = map(np.concatenate, positions)
        segments += run_pass(_renumber, each(orders), root, rows, cols)
        row_lines = np.pad(row_lines, (0, len(sides[0]) - len(row_lines)))
        row_lines[rows] += read.row_lines
    transaction.discard(itertools.chain.from_iterable(read.segments for read in later))
    return dataclasses.replace(
        first, segments=segments, row_ids=sides[0].ids(), col_ids=sides[1].ids(), row_lines=row_lines
    )


def _renumber(
    order: tuple[Segment, str, object, object], root: Location, rows: Array, cols: Array
) -> Segment:
    segment, name, new_rows, new_cols = order
    arrays = segment_arrays(root, segment)
    arrays |= {"row": rows[arrays["row"]], "col": cols[arrays["col"]]}
    return write_segment(
        root, name, (segment.source, segment.part), arrays, new_rows, new_cols, segment.event_types
    )
