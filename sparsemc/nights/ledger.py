"""What a home remembers: the files that it has met, and its runs."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal

from sparsemc.fingerprints import fingerprint
from sparsemc.nights import format_1
from sparsemc.store.snapshots import Snapshot

# The stamp of a file that has left its folder.
GONE = "gone"


@dataclass(frozen=True)
class Part:
    """What one night found new in one file: bytes `start` to `stop` of its content.

    Attributes:
        digest: Of the content up to `stop`.
        origin: Shared by a file's first part, those that it grew by, and its corrections.
        corrects: It takes the place of the parts of its origin that were met before it.
        sequence: Its number, in the order in which parts were found.
        order: Its place in the log, which decides between repeats of a cell.
        status: Only those taken are in the store. One that is waiting is taken on the next night.
        ends_mid_line: Its last line had no line break, and may have been unfinished.
        copy: The name of its entries under `aside/`.
        newest: Its latest time.
        run: The first published run that had it.
        reading: If it is unreadable, a fingerprint of the options with which it was tried.
        replaces: The names of parts whose files have vanished, and whose place it takes.
        known_cols: The share of its lines in columns that the home had already.
        is_swapped: The gate took its two id columns to be swapped.
    """

    name: str
    path: str
    digest: str
    start: int
    stop: int
    origin: str
    sequence: int
    order: int
    corrects: bool = False
    status: Literal["taken", "aside", "waiting", "unreadable"] = "taken"
    ends_mid_line: bool = False
    accepted: bool = False
    reason: str = ""
    copy: str = ""
    lines: int = 0
    newest: float | None = None
    run: int | None = None
    reading: str = ""
    replaces: list[str] = field(default_factory=list)
    known_cols: float | None = None
    is_swapped: bool = False


@dataclass(frozen=True)
class Choices:
    """The options that last from night to night.

    Attributes:
        deny, allow: Fingerprints of the lists.
        listing: Those of `Listing` that are not at their defaults.
        features: For the rows' table and the columns', its `names` and a fingerprint of its `cells`. Or empty.
    """

    fitting: dict[str, Any] = field(default_factory=dict)
    top: int = 0
    window: float | None = None
    deny: str = ""
    allow: str = ""
    similar: int = 0
    listing: dict[str, Any] = field(default_factory=dict)
    features: list[Any] = field(default_factory=list)

    @property
    def feature_names(self) -> list[Any]:
        return [table and table["names"] for table in self.features]


@dataclass(frozen=True)
class Growth:
    """Counts of lines: in the last cold fit, added since, and in the last fit that was tuned."""

    at_cold: int = 0
    since_cold: int = 0
    at_tuning: int = 0


@dataclass(frozen=True)
class Run:
    """One night that was published or refused.

    Attributes:
        folder: Its name under `runs/`, while it is kept.
        figures: Those that `history` shows.
        basis: A fingerprint of the data that it was made from.
        held_share: Of the entries, held out for the gate.
        signal: How well its model foretold those, for new files to be measured against.
        quotes_input: Its reasons may hold the user's text, and so ids.
    """

    number: int
    time: str
    status: Literal["published", "refused", "undone"]
    folder: str
    reasons: list[str]
    figures: dict[str, Any]
    choices: Choices = field(default_factory=Choices)
    growth: Growth = field(default_factory=Growth)
    basis: str = ""
    held_share: float = 1.0
    signal: float = 0.0
    quotes_input: bool = False


@dataclass(frozen=True)
class Ledger:
    """`parts` that are taken are in the order of the store's segments.

    Attributes:
        files: For each path, a stamp that changes when the file does, and the origin of its content.
        forgotten: The name, under `forgotten/`, of the keys of the ids that must stay out.
        garbage: Paths in the home that nothing needs, as of this ledger.
    """

    parts: tuple[Part, ...] = ()
    runs: tuple[Run, ...] = ()
    files: dict[str, list[str]] = field(default_factory=dict)
    keep: int = 7
    forgotten: str = ""
    garbage: tuple[str, ...] = ()
    version: int = 2

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Ledger":
        fields = fields if "version" in fields else format_1.migrated(fields)
        runs = (
            Run(**run | {"choices": Choices(**run["choices"]), "growth": Growth(**run["growth"])})
            for run in fields["runs"]
        )
        parts = tuple(Part(**part) for part in fields["parts"])
        changes: dict[str, Any] = {"parts": parts, "runs": tuple(runs), "garbage": tuple(fields["garbage"])}
        return Ledger(**fields | changes)

    @property
    def kept(self) -> list[Run]:
        """The published runs that are still there, oldest first."""
        return [run for run in self.runs if run.status == "published" and run.folder]

    @property
    def current(self) -> Run | None:
        return self.kept[-1] if self.kept else None

    @property
    def next_run(self) -> int:
        return len(self.runs) + 1

    @property
    def pending(self) -> list[Part]:
        """The parts that are in the store, and in no model yet."""
        return [part for part in self.parts if part.status == "taken" and part.run is None and part.lines]

    @property
    def active(self) -> list[Part]:
        """The parts that are taken, and have not been corrected or replaced since."""
        taken = [part for part in self.parts if part.status == "taken"]
        in_sequence = sorted(taken, key=lambda part: part.sequence)
        corrected_at = {part.origin: part.sequence for part in in_sequence if part.corrects}
        replaced = self.replaced
        return [p for p in taken if p.sequence >= corrected_at.get(p.origin, 0) and p.name not in replaced]

    @property
    def replaced(self) -> set[str]:
        return {name for part in self.parts if part.status == "taken" for name in part.replaces}

    def basis(self, snapshot: Snapshot) -> str:
        events = {
            event for segment in snapshot.segments if not segment.retired for event in segment.event_types
        }
        weights = sorted((event, snapshot.event_weights[event]) for event in events)
        return fingerprint([part.name for part in self.active if part.lines], weights, lasting=True)

    def with_parts(self, parts: list[Part], *, in_place: bool = False) -> "Ledger":
        """Return the ledger with these parts at its end, or `in_place` of their namesakes."""
        new = {part.name: part for part in parts}
        if in_place:
            return dataclasses.replace(self, parts=tuple(new.get(part.name, part) for part in self.parts))
        return dataclasses.replace(
            self, parts=(*(part for part in self.parts if part.name not in new), *parts)
        )

    def with_run(self, run: Run) -> "Ledger":
        return dataclasses.replace(self, runs=(*self.runs, run)).trimmed()

    def trimmed(self) -> "Ledger":
        """Let go of the folders of all but the last `keep` published runs, and of as many refused nights."""
        refused = [run for run in self.runs if run.status == "refused" and run.folder]
        staying = {run.number for run in (*self.kept[-self.keep :], *refused[-self.keep :])}
        runs = (run if run.number in staying else dataclasses.replace(run, folder="") for run in self.runs)
        return dataclasses.replace(self, runs=tuple(runs))
