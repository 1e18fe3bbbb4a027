"""Reading a night's arrivals with the home's options, and finding those that cannot be read."""

import dataclasses
from collections.abc import Sequence

from sparsemc.errors import InputError
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.build.log import Log, write_log
from sparsemc.ingestion.events import settled_weights
from sparsemc.ingestion.infer.kinds import KindJudge
from sparsemc.ingestion.ingest import settled_options
from sparsemc.ingestion.reading import Reading, Storing
from sparsemc.ingestion.slices import Banned
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.spelling import check_spelling
from sparsemc.nights.home import Home
from sparsemc.nights.intake.arrivals import check_unchanged
from sparsemc.nights.updates import Arrival
from sparsemc.store.snapshots import Kind, RepeatRule, Snapshot, Transaction


@dataclasses.dataclass(frozen=True)
class Reader:
    home: Home
    reading: Reading
    storing: Storing
    banned: Banned

    @property
    def fingerprint(self) -> str:
        """Of the options, so that a file that they could not take is tried again with others."""
        # Left to itself, `event_id` counts as it did before there was such an option.
        event_id = self.reading.event_id
        given = () if event_id is None else (event_id,)
        return fingerprint(dataclasses.replace(self.reading, event_id=False), *given, lasting=True)

    def inputs(
        self, arrivals: Sequence[Arrival], old: Snapshot | None
    ) -> tuple[Inputs, Kind | None, RepeatRule | None]:
        inputs = Inputs(
            [arrival.file for arrival in arrivals],
            self.reading,
            self.banned if len(self.banned.keys) else None,
        )
        kind, rule = settled_options(self.home.store, old, inputs, self.storing)
        # Once there is a model, the gate looks for them, and can be overruled file by file.
        inputs.seeks_placeholders &= self.home.ledger.current is None
        return inputs, kind, rule

    def read(self, transaction: Transaction, arrivals: list[Arrival], old: Snapshot | None) -> Log:
        inputs, kind, _ = self.inputs(arrivals, old)
        written = write_log(inputs, transaction, old, kind, None)
        check_unchanged(arrivals, self.reading.encoding)
        return written

    def fault(self, arrival: Arrival) -> InputError | None:
        """Read a file alone, and return why it cannot be read."""
        inputs, kind, _ = self.inputs([arrival], self.home.snapshot)
        judge, (rows, cols), events = KindJudge(kind), self.home.ids, set[str]()
        try:
            for batch in filter(len, inputs.batches()):
                judge.check(batch)
                check_spelling(batch, (rows.positions, cols.positions))
                events.update(batch.event_types)
            settled_weights(inputs.names, events, inputs.weights)
        except InputError as error:
            return error
        return None
