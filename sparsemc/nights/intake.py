"""Reading what is new into the store, but for the files that the gate objects to."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.build.census import TooManyIdsError
from sparsemc.ingestion.build.log import Log, write_log
from sparsemc.ingestion.events import settled_weights
from sparsemc.ingestion.infer.kinds import KindJudge
from sparsemc.ingestion.ingest import (
    RepeatError,
    columns_to_remember,
    explaining_repeats,
    settled_options,
    usual_rule,
    warn_of_odd_shape,
)
from sparsemc.ingestion.slices import Banned
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.spelling import check_spelling
from sparsemc.nights import file_gate, habits
from sparsemc.nights.arrivals import Arrival, check_unchanged
from sparsemc.nights.aside import set_aside
from sparsemc.nights.contents import arranged
from sparsemc.nights.counting import counted_once, without_false_news
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.options import Request
from sparsemc.nights.surveys import by_part, samples
from sparsemc.nights.whereabouts import Whereabouts, folder_of, is_of_dataset
from sparsemc.store.snapshots import Snapshot, Transaction, opening_store

log = logging.getLogger(__name__)


class Intake:
    """`ledger` comes to have the arrivals, and `rejected` gathers those that are suspect or unreadable."""

    def __init__(
        self, home: Home, ledger: Ledger, request: Request, window: float | None, note: Callable[[str], None]
    ) -> None:
        self.home = home
        self.ledger = ledger
        self.rejected: list[Part] = []
        self._request = request
        self._window = window
        self._note = note
        self._places = Whereabouts(ledger, [file.name for file in request.files])

    @contextlib.contextmanager
    def reading(self, arrivals: list[Arrival]) -> Iterator[None]:
        """Read the arrivals that pass, for the block to `commit`. Those are read again if any fails."""
        is_checked = False
        with opening_store(self.home.store):
            while arrivals:
                inputs = self._inputs(arrivals)
                job = fingerprint(inputs.fingerprint, self.home.snapshot)
                with self.home.transaction(job) as transaction:
                    try:
                        new = write_log(inputs, transaction, self.home.snapshot, self._kind, None)
                    except InputError as error:
                        arrivals = self._readable(arrivals, error)
                        continue
                    check_unchanged(arrivals, inputs.reading.encoding)
                    arrivals, new = counted_once(
                        self.home, self.ledger, self._places, transaction, arrivals, new
                    )
                    if not is_checked and len(passed := self._passed(arrivals, new)) < len(arrivals):
                        arrivals, is_checked = passed, True
                        continue
                    try:
                        self._sort(transaction, inputs, arrivals, new)
                    except RepeatError as error:
                        arrivals = self._without_culprit(arrivals, error)
                        continue
                    yield
                    return
            with self.home.transaction() as transaction:
                self._rearrange(transaction)
                yield

    def commit(self, ledger: Ledger) -> None:
        if self._snapshot is not self.home.snapshot or ledger != self.home.ledger:
            self.home.commit(ledger, self._snapshot, self._transaction)

    def _sort(self, transaction: Transaction, inputs: Inputs, arrivals: list[Arrival], new: Log) -> None:
        ledger, stored = self._with_taken(arrivals), self.home.snapshot
        rule = self._rule or usual_rule(new.kind)
        old = stored or Snapshot(0, new.kind, rule, "string", "string", (), (), False)
        old = dataclasses.replace(old, is_unordered=old.is_unordered or inputs.has_tables)
        with explaining_repeats(inputs, new, rule):
            snapshot = arranged(transaction, old, ledger, self._window, new.weights, new)
        if stored is None:
            warn_of_odd_shape(new)
        self.ledger = without_false_news(self.home, ledger, snapshot)
        columns = columns_to_remember(stored, inputs.reading, new)
        self._snapshot = dataclasses.replace(snapshot, columns=columns)
        self._transaction = transaction

    def _rearrange(self, transaction: Transaction) -> None:
        """With no file to read, a new window, new weights or a table's removals may still change the data."""
        old, weights = self.home.snapshot, self._request.reading.weights
        if old is None:
            raise InputError("No entries were found in the input, and the home has none yet.")
        if weights and not old.event_weights:
            raise InputError("The home holds no types of event, so --event-weights has nothing to weigh.")
        self._snapshot = arranged(transaction, old, self.ledger, self._window, weights)
        self._transaction = transaction

    def _inputs(self, arrivals: Sequence[Arrival]) -> Inputs:
        banned: Banned | None = self.home.banned(self.ledger) if self.ledger.forgotten else None
        inputs = Inputs([arrival.file for arrival in arrivals], self._request.reading, banned)
        self._kind, self._rule = settled_options(
            self.home.store, self.home.snapshot, inputs, self._request.storing
        )
        return inputs

    def _readable(self, arrivals: list[Arrival], cause: InputError) -> list[Arrival]:
        """Read each alone, to find which cannot be. A new home sets none aside: there, the options may be at fault."""
        if isinstance(cause, TooManyIdsError):
            raise cause
        readable = []
        for arrival in arrivals:
            error = self._fault(arrival)
            if error and arrival.whole_lines and not self._fault(shorter := arrival.without_last_line()):
                log.warning(
                    "%s: its last line is unfinished, and is left for a later night.", arrival.part.path
                )
                readable.append(shorter)
            elif error and self.home.snapshot and not arrival.part.copy:
                self._reject_unreadable(arrival, error)
            else:
                readable.append(arrival)
        if readable == arrivals:
            raise cause
        return readable

    def _without_culprit(self, arrivals: list[Arrival], error: RepeatError) -> list[Arrival]:
        culprit = next((one for one in arrivals if one.part.name == error.part), None)
        if culprit is None or culprit.part.copy or not self.home.snapshot:
            raise error
        self._reject_unreadable(culprit, error)
        return [arrival for arrival in arrivals if arrival is not culprit]

    def _reject_unreadable(self, arrival: Arrival, error: InputError) -> None:
        tried = fingerprint(self._request.reading, lasting=True)
        part = dataclasses.replace(arrival.part, status="unreadable", reason=error.args[0], reading=tried)
        self._reject(dataclasses.replace(arrival, part=part))

    def _fault(self, arrival: Arrival) -> InputError | None:
        inputs = self._inputs([arrival])
        judge, (rows, cols), events = KindJudge(self._kind), self.home.ids, set[str]()
        try:
            for batch in filter(len, inputs.batches()):
                judge.check(batch)
                check_spelling(batch, (rows.positions, cols.positions))
                events.update(batch.event_types)
            settled_weights(inputs.names, events, inputs.weights)
        except InputError as error:
            return error
        return None

    def _passed(self, arrivals: list[Arrival], new: Log) -> list[Arrival]:
        """Put the files through the file gate, and set aside those that it objects to."""
        segments, last, ids = by_part(new.segments), self.home.ledger.current, (new.row_ids, new.col_ids)
        checked = {
            a.part.name: segments[a.part.name] for a in arrivals if a.part.lines and not a.part.accepted
        }
        if not (last and checked):
            return arrivals
        with stage("Checking the new files"):
            model, sampled = self.home.model(last), samples(self.home.store, checked)
            objections = file_gate.objections(model, last.signal, sampled, ids)
        passed = []
        for arrival in arrivals:
            part = arrival.part
            reason = part.name in checked and (
                objections.reasons.get(part.name)
                or habits.misdated(self.home.ledger, part)
                or habits.rekeyed(self.home.ledger, part, sampled[part.name], model.shape[1])
            )
            if reason:
                part = dataclasses.replace(part, is_swapped=part.name in objections.swapped)
                part = set_aside(self.home, part, checked[part.name], ids, reason)
                self._reject(dataclasses.replace(arrival, part=part))
            else:
                passed.append(arrival)
        if objections.has_small_files and passed == arrivals:
            fewest = f"{file_gate.FEWEST_ENTRIES:,}"
            self._note(
                f"The small files have under {fewest} entries, so only their scale and ids were checked."
            )
        return passed

    def _reject(self, arrival: Arrival) -> None:
        self.rejected.append(arrival.part)
        # The path may yet bring a sound correction of what it held before.
        files = {arrival.part.path: [arrival.stamp, arrival.rewrites or arrival.part.origin]}
        ledger = self.ledger.with_parts([arrival.part])
        self.ledger = dataclasses.replace(ledger, files=ledger.files | files)

    def _with_taken(self, arrivals: list[Arrival]) -> Ledger:
        files = dict(self.ledger.files)
        latest = {part.path: part.name for part in sorted(self.ledger.parts, key=lambda part: part.sequence)}
        files |= self._places.departures(
            {folder_of(a.part.path) for a in arrivals if is_of_dataset(a.part.path) and not a.file.member}
        )
        for arrival in arrivals:
            part = arrival.part
            if not part.copy:
                # An empty file says nothing about what its path will hold next.
                origin = part.origin if part.lines else arrival.rewrites or part.origin
                files[part.path] = [arrival.stamp, origin]
            elif latest[part.path] == part.name:
                files[part.path] = [files[part.path][0], part.origin]
        parts = [
            dataclasses.replace(arrival.part, status="taken", copy="", reason="") for arrival in arrivals
        ]
        return dataclasses.replace(self.ledger.with_parts(parts), files=files)
