"""Taking what is new into the store: finding it, reading it, counting it, and committing it with what is set aside."""

import dataclasses
import functools
import logging

from sparsemc.errors import InputError
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.build.census import TooManyIdsError
from sparsemc.ingestion.build.log import Log
from sparsemc.ingestion.infer.roles import Roles
from sparsemc.ingestion.ingest import (
    RepeatError,
    columns_to_remember,
    explaining_repeats,
    usual_rule,
    warn_of_odd_shape,
)
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix.ids import widest_type
from sparsemc.matrix.matrix import stored_ids
from sparsemc.nights.contents import arranged
from sparsemc.nights.home import Home
from sparsemc.nights.intake import messages
from sparsemc.nights.intake.arrivals import find_updates
from sparsemc.nights.intake.aside import accepting, waiting_updates
from sparsemc.nights.intake.listing import InputFile, keyed
from sparsemc.nights.intake.messages import Stop
from sparsemc.nights.intake.reader import Reader
from sparsemc.nights.intake.screening import Screening
from sparsemc.nights.intake.taking import Taking
from sparsemc.nights.intake.tonight import Tonight
from sparsemc.nights.ledger import Ledger
from sparsemc.nights.options import Request
from sparsemc.nights.record import Record
from sparsemc.nights.redaction import without_id_partitions, without_ids, without_quotes
from sparsemc.nights.updates import Arrival, Update
from sparsemc.store.snapshots import Snapshot, Transaction, opening_store

log = logging.getLogger(__name__)


class Intake:
    """`stops` gathers the files that are suspect, unreadable, or rewritten in a way that needs an answer."""

    def __init__(self, home: Home, ledger: Ledger, request: Request, record: Record) -> None:
        self.stops: list[Stop] = []
        self._home, self._request, self._record = home, request, record
        self._listed, self._ledger = keyed(request.files, ledger)
        self._reader = Reader(home, request.reading, request.storing, home.banned(ledger))

    def run(self) -> None:
        options, encoding = self._request.options, self._request.reading.encoding
        listed = self._listed
        self._ledger, accepted = accepting(self._ledger, options.accept, listed, encoding)
        with opening_store(self._home.store):
            self._take_waiting()
            self._ledger, again = self._to_read_again(listed)
            self._ledger, updates = find_updates(listed, self._ledger, encoding, again, self._shown)
            self._take([_with_accepted(update, accepted) for update in updates])

    def _take_waiting(self) -> None:
        """Take the versions that are accepted or answered for from their copies, in their order."""
        tried = set[str]()
        while True:
            self._ledger, updates = waiting_updates(self._home, self._ledger)
            if not (updates := [update for update in updates if update.arrivals[0].part.name not in tried]):
                return
            tried |= {update.arrivals[0].part.name for update in updates}
            self._take(updates)

    def _to_read_again(self, listed: dict[str, InputFile]) -> tuple[Ledger, set[str]]:
        """Return the ledger without the files that other options may mend, and the keys of those with more to tell."""
        ledger, snapshot, event_id = self._ledger, self._home.snapshot, self._request.reading.event_id
        latest = {
            part.file: part
            for part in sorted(ledger.parts, key=lambda part: (part.sequence, bool(part.reading)))
        }
        retried = [
            part
            for key, part in latest.items()
            if key in listed and part.reading not in ("", self._reader.fingerprint) and not part.accepted
            # A copy may be all that is left of a file that has changed since.
            if not part.copy or ledger.stamps.get(key) == listed[key].stamp
        ]
        held = Roles(**snapshot.columns) if snapshot and snapshot.columns else None
        has_ids = bool(held and "event_id" in held.positions)
        if held and has_ids and event_id and event_id is not True and not held.is_named("event_id", event_id):
            raise InputError(
                f"The home counts by the event ids in {held.name('event_id')!r}. For others, make a new home."
            )
        lacking = [
            p
            for p in ledger.active
            if (event_id and not has_ids) or (p.holds_some and ledger.on_rewrite == "replace")
        ]
        return ledger.to_read_again(retried), {part.file for part in lacking if latest[part.file].is_active}

    def _shown(self, text: str) -> str:
        """Return a path, or a message with paths, as it may be stored."""
        return without_ids(without_id_partitions(text, self._id_names), self._reader.banned.keys)

    @functools.cached_property
    def _id_names(self) -> set[str]:
        reading, snapshot = self._request.reading, self._home.snapshot
        held = (
            [Roles(**snapshot.columns).name(role) for role in ("row", "col")]
            if snapshot and snapshot.columns
            else []
        )
        return {str(reading.row), str(reading.col), *held}

    def _take(self, updates: list[Update]) -> None:
        """Commit the updates. If a file cannot be read, or repeats a cell where none may, begin again without it."""
        home, stops = self._home, list[Stop]()
        while True:
            arrivals = [arrival for update in updates for arrival in update.arrivals if not arrival.copies]
            inputs = self._reader.inputs(arrivals, home.snapshot)[0]
            with home.transaction(fingerprint(inputs.fingerprint, home.snapshot)) as transaction:
                try:
                    tonight = Tonight(
                        home, self._ledger, updates, functools.partial(self._reader.read, transaction)
                    )
                except InputError as error:
                    updates = self._readable(updates, error, stops)
                    continue
                try:
                    self._commit(transaction, tonight, inputs, stops)
                    return
                except RepeatError as error:
                    culprit = next((one for one in arrivals if one.part.name == error.part), None)
                    if culprit is None or culprit.part.copy or not home.snapshot:
                        raise
                    updates = [
                        self._unreadable(u, culprit, error, stops) if culprit in u.arrivals else u
                        for u in updates
                    ]

    def _readable(self, updates: list[Update], cause: InputError, stops: list[Stop]) -> list[Update]:
        """Read each file alone, to find which cannot be. A new home sets none aside: the options may be at fault."""
        if isinstance(cause, TooManyIdsError):
            raise cause
        readable = []
        for update in updates:
            for arrival in update.arrivals:
                if arrival.copies or arrival.part.copy or not (error := self._reader.fault(arrival)):
                    continue
                others = [one for one in update.arrivals if one is not arrival]
                if arrival.is_unchanged:
                    update = dataclasses.replace(
                        update, arrivals=others, replaces=update.replaces - {arrival.part.file}
                    )
                elif arrival.whole_lines and not self._reader.fault(shorter := arrival.without_last_line()):
                    log.warning(
                        "%s: its last line is unfinished, and is left for a later night.", arrival.file.name
                    )
                    update = dataclasses.replace(
                        update, arrivals=[shorter if one is arrival else one for one in update.arrivals]
                    )
                elif self._home.snapshot:
                    update = self._unreadable(update, arrival, error, stops)
            readable.append(update)
        if readable == updates:
            raise cause
        return readable

    def _unreadable(self, update: Update, arrival: Arrival, error: InputError, stops: list[Stop]) -> Update:
        reason = self._shown(without_quotes(error.args[0]))
        arrival = arrival.with_part(status="unreadable", reason=reason, reading=self._reader.fingerprint)
        stops.append(Stop(arrival.part, error.args[0]))
        self._ledger = self._ledger.noting(arrival.part, arrival.stamp)
        return update.refusing(arrival)

    def _commit(self, transaction: Transaction, tonight: Tonight, inputs: Inputs, stops: list[Stop]) -> None:
        home, record, old = self._home, self._record, self._base(tonight.written, inputs)
        ledger, segments, screening = self._ledger, tonight.old, None
        if tonight.updates:
            screening = Screening(home, tonight, ledger, latest_wins=old.repeat_rule in ("last", "error"))
            stops = [*stops, *messages.stops(screening, tonight)]
            if stops and not (home.snapshot or screening.count.holdings.held):
                raise InputError(stops[0].message)
            taking = Taking(home, tonight, screening)
            ledger = taking.ledger(ledger, self._listed, self._reader.fingerprint)
            segments = taking.segments(transaction)

        weights = tonight.written.weights if tonight.written else self._request.reading.weights
        ids = functools.partial(stored_ids, home.store, segments, ("string", "string"))
        with explaining_repeats(inputs, ids, old.repeat_rule):
            snapshot = arranged(transaction, old, segments, ledger, record.choices.window, weights)
        snapshot = self._described(snapshot, tonight)
        if screening:
            messages.tell_of(screening, record)
        if stops:
            ledger = record.refusing_files(ledger, [stop.part for stop in stops])
        if snapshot != home.snapshot or ledger != home.ledger:
            home.commit(ledger, snapshot, transaction)
        self._ledger, self.stops = home.ledger, self.stops + stops

    def _base(self, written: Log | None, inputs: Inputs) -> Snapshot:
        """Return the snapshot that tonight's goes on from, which for a new home is empty."""
        old, rule = self._home.snapshot, self._request.storing.duplicates
        if old is None and written:
            old = Snapshot(
                0, written.kind, rule or usual_rule(written.kind), "string", "string", (), (), False
            )
        if old is None:
            raise InputError("No entries were found in the input, and the home has none yet.")
        if self._request.reading.weights and not (written or old.event_weights):
            raise InputError("The home holds no types of event, so --event-weights has nothing to weigh.")
        return dataclasses.replace(old, is_unordered=old.is_unordered or inputs.has_tables)

    def _described(self, snapshot: Snapshot, tonight: Tonight) -> Snapshot:
        """Return the snapshot with what reading showed: the ids' types, the lines skipped and the columns' roles."""
        stored, written, reading = self._home.snapshot, tonight.written, self._request.reading
        if written:
            if stored is None:
                warn_of_odd_shape(written)
            types = [written.row_ids.type, written.col_ids.type]
            if stored and snapshot.shape != (len(written.row_ids), len(written.col_ids)):
                # An id that was left out must not make the others text.
                ids = stored_ids(self._home.store, snapshot.segments, (stored.row_type, stored.col_type))
                types = [widest_type(side.text, side.type) for side in ids]
            columns = columns_to_remember(stored, reading, written)
            snapshot = dataclasses.replace(
                snapshot, row_type=types[0], col_type=types[1], skipped=written.skipped, columns=columns
            )
        if reading.event_id is False and snapshot.columns:
            positions = {role: k for role, k in snapshot.columns["positions"].items() if role != "event_id"}
            snapshot = dataclasses.replace(snapshot, columns=snapshot.columns | {"positions": positions})
        return snapshot


def _with_accepted(update: Update, accepted: set[str]) -> Update:
    arrivals = [
        one.with_part(accepted=one.part.file in accepted and not update.in_table) for one in update.arrivals
    ]
    return dataclasses.replace(update, arrivals=arrivals)
