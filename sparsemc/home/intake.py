"""Reading what is new into the store, but for the files that the gate objects to."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sparsemc.errors import InputError
from sparsemc.fingerprints import fingerprint
from sparsemc.home.arrivals import Arrival, check_unchanged
from sparsemc.home.aside import set_aside
from sparsemc.home.contents import arranged
from sparsemc.home.counting import counted_once, without_false_news
from sparsemc.home.home import Home
from sparsemc.home.ledger import Ledger, Part
from sparsemc.home.surveys import Sample, by_part, samples
from sparsemc.home.whereabouts import Whereabouts, folder_of, is_of_dataset
from sparsemc.ingestion.census import TooManyIdsError
from sparsemc.ingestion.events import settled_weights
from sparsemc.ingestion.excerpts import Banned
from sparsemc.ingestion.ingest import (
    columns_to_remember,
    explaining_repeats,
    settled_options,
    usual_rule,
    warn_of_odd_shape,
)
from sparsemc.ingestion.kinds import KindJudge
from sparsemc.ingestion.log import Log, write_log
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.spelling import check_spelling
from sparsemc.store.snapshots import Snapshot, Transaction, opening_store

log = logging.getLogger(__name__)

# Given the new log, its parts and a sample of each, says why some of the parts are suspect.
Gate = Callable[[Log, list[Part], dict[str, Sample]], dict[str, str]]


@dataclass
class Intake:
    """`options` are those of `ingest`. `rejected` gathers the parts that are suspect or unreadable."""

    home: Home
    ledger: Ledger
    options: dict[str, Any]
    window: float | None
    places: Whereabouts
    rejected: list[Part] = dataclasses.field(default_factory=list)

    def take(self, arrivals: list[Arrival], gate: Gate | None, finish: Callable[["Intake"], Ledger]) -> None:
        """Commit the arrivals that pass, with the ledger that `finish` makes. Those are read again if any fails."""
        with opening_store(self.home.store):
            while arrivals:
                inputs = self._inputs(arrivals)
                with self.home.transaction(
                    fingerprint(inputs.fingerprint, self.home.snapshot)
                ) as transaction:
                    try:
                        new = self._read(inputs, transaction)
                    except TooManyIdsError:
                        raise
                    except InputError:
                        if (readable := self._readable(arrivals)) == arrivals:
                            raise
                        arrivals = readable
                        continue
                    check_unchanged(arrivals, inputs.reading.encoding)
                    arrivals, new = counted_once(
                        self.home, self.ledger, self.places, transaction, arrivals, new
                    )
                    if len(passed := self._passed(arrivals, new, gate)) < len(arrivals):
                        arrivals, gate = passed, None
                        continue
                    ledger = self._with_taken(arrivals)
                    try:
                        with explaining_repeats(inputs, new):
                            snapshot = arranged(
                                transaction, self._old(new), ledger, self.window, new.weights, new
                            )
                    except InputError as error:
                        arrivals = self._without_culprit(arrivals, error)
                        continue
                    if not self.home.snapshot:
                        warn_of_odd_shape(new)
                    self.ledger = without_false_news(self.home, ledger, snapshot)
                    columns = columns_to_remember(self.home.snapshot, inputs.reading, new)
                    self.home.commit(
                        finish(self), dataclasses.replace(snapshot, columns=columns), transaction
                    )
                    return
            if (old := self.home.snapshot) is None:
                raise InputError("No entries were found in the input, and the home has none yet.")
            with self.home.transaction() as transaction:
                weights = Reading.among(self.options).weights
                if weights and not old.event_weights:
                    raise InputError(
                        "The home holds no types of event, so --event-weights has nothing to weigh."
                    )
                snapshot, ledger = arranged(transaction, old, self.ledger, self.window, weights), finish(self)
                if snapshot is not old or ledger != self.home.ledger:
                    self.home.commit(ledger, snapshot, transaction)

    def _inputs(self, arrivals: Sequence[Arrival]) -> Inputs:
        banned: Banned | None = self.home.banned(self.ledger) if self.ledger.forgotten else None
        inputs = Inputs([arrival.excerpt for arrival in arrivals], Reading.among(self.options), banned)
        asked = self.options.get("kind"), self.options.get("duplicates")
        self._kind, self._rule = settled_options(self.home.store, self.home.snapshot, inputs, *asked)
        return inputs

    def _read(self, inputs: Inputs, transaction: Transaction) -> Log:
        return write_log(inputs, transaction, self.home.snapshot, self._kind, None)

    def _old(self, new: Log) -> Snapshot:
        rule = self._rule or usual_rule(new.kind)
        return self.home.snapshot or Snapshot(0, new.kind, rule, "string", "string", (), (), wide=False)

    def _readable(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Read each alone, to find which cannot be. A new home sets none aside: there, the options may be at fault."""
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
        return readable

    def _without_culprit(self, arrivals: list[Arrival], error: InputError) -> list[Arrival]:
        """Reject the file that an error, such as a forbidden repeat, begins by naming."""
        culprit = next((one for one in arrivals if str(error).startswith(f"{one.excerpt.name}, ")), None)
        if culprit is None or culprit.part.copy or not self.home.snapshot:
            raise error
        self._reject_unreadable(culprit, error)
        return [arrival for arrival in arrivals if arrival is not culprit]

    def _reject_unreadable(self, arrival: Arrival, error: InputError) -> None:
        tried = fingerprint(Reading.among(self.options), lasting=True)
        part = dataclasses.replace(arrival.part, status="unreadable", reason=str(error), reading=tried)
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

    def _passed(self, arrivals: list[Arrival], new: Log, gate: Gate | None) -> list[Arrival]:
        segments = by_part(new.segments)
        checked = {
            a.part.name: segments[a.part.name] for a in arrivals if a.part.lines and not a.part.accepted
        }
        parts = [arrival.part for arrival in arrivals if arrival.part.name in checked]
        reasons = gate(new, parts, samples(self.home.store, checked)) if gate and checked else {}
        for arrival in arrivals:
            if reason := reasons.get(name := arrival.part.name):
                part = set_aside(self.home, arrival.part, segments[name], (new.row_ids, new.col_ids), reason)
                self._reject(dataclasses.replace(arrival, part=part))
        return [arrival for arrival in arrivals if arrival.part.name not in reasons]

    def _reject(self, arrival: Arrival) -> None:
        self.rejected.append(arrival.part)
        # The path may yet bring a sound correction of what it held before.
        files = {arrival.part.path: [arrival.stamp, arrival.rewrites or arrival.part.origin]}
        self.ledger = dataclasses.replace(
            self.ledger.with_parts([arrival.part]), files=self.ledger.files | files
        )

    def _with_taken(self, arrivals: list[Arrival]) -> Ledger:
        files, latest = (
            dict(self.ledger.files),
            {part.path: part.name for part in sorted(self.ledger.parts, key=lambda part: part.met)},
        )
        files |= self.places.departures(
            {folder_of(a.part.path) for a in arrivals if is_of_dataset(a.part.path) and not a.excerpt.member}
        )
        for arrival in arrivals:
            part = arrival.part
            if not part.copy:
                # An empty file says nothing about what its path will hold next.
                files[part.path] = [
                    arrival.stamp,
                    part.origin if part.lines else arrival.rewrites or part.origin,
                ]
            elif latest[part.path] == part.name:
                files[part.path] = [files[part.path][0], part.origin]
        parts = [
            dataclasses.replace(arrival.part, status="taken", copy="", reason="") for arrival in arrivals
        ]
        return dataclasses.replace(self.ledger.with_parts(parts), files=files)
