"""What a home remembers: the files that it has met, which lines it holds, and its runs.

A set of lines is recorded as text, which `Home.lines` reads.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

OnRewrite: TypeAlias = Literal["keep", "replace"]


@dataclass(frozen=True)
class Part:
    """What one night found new in one file: all of it, or the bytes from `start` to `stop` that it grew by.

    Attributes:
        path: For people. It lacks any id that the real path has.
        file: A hash of the real path.
        dataset: A hash of what is rewritten as one: the file, a folder of Spark's parts, or a table.
        digest: Of the content up to `stop`.
        partition: A hash of any folders such as `date=2024-01-01`. The same bytes in another are other lines.
        version: Shared by a whole file and the parts that it then grew by.
        sequence: Its number, in the order in which parts were found.
        batch: Shared by the parts that were found together.
        order: Its place in the log, which decides between repeats of a cell.
        status: Only the lines of those taken are in the store. One that is `waiting` is taken on the next night,
            and one that is `undecided` once --on-rewrite is given.
        replaces: The `file` of each that its batch of the dataset takes the place of. Only the first part has these.
        ends_mid_line: Its last line had no line break, and may have been unfinished.
        holds: The set of the lines that it has, wherever they first came from.
        holds_some: `holds` may lack lines that came in another file first, as in a home of format 2.
        lacks_refused: Its file also had lines that were refused before. `holds` lacks them, as does a copy of that.
        had: If it was ever set aside, the set of its lines under the numbers that they had then. Without times of
            day, only this tells which lines of its copy are also another's.
        size, lines: How many lines it holds; and how many it added, or has in its `copy`.
        drops: It corrected lines, or had some dropped.
        times: Its earliest and its latest, without stray ones.
        run: The first published run that had it.
        retired_in: The first run for which a later version had taken its place.
        stays: It is retired, and all its lines stay for good. So a copy of it is still nothing new.
        copy: The name of its lines under `aside/`.
        reading: If a check or the reader refused it, a fingerprint of the options with which it was tried.
        may_replace: It is set aside, and would have taken the place of earlier lines, which stay meanwhile.
        known_cols: The share of its new lines in columns that the home had already.
        repeated: Without times of day, the share of its lines that the home had already.
        is_swapped: The gate took its two id columns to be swapped.
    """

    name: str
    path: str
    file: str
    dataset: str
    digest: str
    partition: str
    start: int
    stop: int
    version: str
    sequence: int
    batch: int
    order: int
    in_table: bool = False
    status: Literal["taken", "aside", "undecided", "waiting", "unreadable"] = "taken"
    replaces: list[str] = field(default_factory=list)
    ends_mid_line: bool = False
    has_event_id: bool = False
    holds: str = ""
    holds_some: bool = False
    lacks_refused: bool = False
    had: str = ""
    size: int = 0
    lines: int = 0
    drops: bool = False
    times: list[float] = field(default_factory=list)
    run: int | None = None
    retired_in: int | None = None
    stays: bool = False
    accepted: bool = False
    reason: str = ""
    copy: str = ""
    reading: str = ""
    may_replace: bool = False
    known_cols: float | None = None
    repeated: float | None = None
    is_swapped: bool = False

    @property
    def is_active(self) -> bool:
        return self.status == "taken" and self.retired_in is None

    @property
    def newest(self) -> float | None:
        return self.times[-1] if self.times else None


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
        holdings: The sets of the `Holdings` that it was made from, while it is kept.
        next_segment: The segments from this number on came after it.
        event_weights: Those that its data were added up with.
        held_share: Of the entries, held out for the gate.
        signal: How well its model foretold those, for new files to be measured against.
        is_graph: Its rows and columns are the same things, as in a log of who follows whom.
    """

    number: int
    time: str
    status: Literal["published", "refused", "undone"]
    folder: str
    reasons: list[str]
    figures: dict[str, Any]
    choices: Choices = field(default_factory=Choices)
    growth: Growth = field(default_factory=Growth)
    holdings: dict[str, str] = field(default_factory=dict)
    next_segment: int = 0
    event_weights: dict[str, float] = field(default_factory=dict)
    held_share: float = 1.0
    signal: float = 0.0
    is_graph: bool | None = None


@dataclass(frozen=True)
class Ledger:
    """It is part of the store's manifest.

    Attributes:
        stamps: For each `Part.file`, text that changes when the file does.
        tables: For each table's `Part.dataset`, hashes of its `id`, its `path` and its folder's `name`.
        holdings: The sets of the current `Holdings`.
        stored: The set of the lines in the store's segments: those that are held, or that a kept run held.
        next_part, next_segment: Numbers that none has had.
        forgotten: The name, under `forgotten/`, of the keys of the ids that must stay out.
        forgotten_at: The number of the first manifest that has none of those ids.
        may_quote_ids: Reports or manifests of format 2 are left, whose messages may quote any id.
        garbage: Paths in the home that nothing needs, as of this ledger.
    """

    parts: tuple[Part, ...] = ()
    runs: tuple[Run, ...] = ()
    stamps: dict[str, str] = field(default_factory=dict)
    tables: dict[str, dict[str, str]] = field(default_factory=dict)
    holdings: dict[str, str] = field(default_factory=dict)
    stored: str = ""
    next_part: int = 1
    next_segment: int = 0
    keep: int = 7
    on_rewrite: OnRewrite | None = None
    forgotten: str = ""
    forgotten_at: int = 0
    may_quote_ids: bool = False
    garbage: tuple[str, ...] = ()
    version: int = 3

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Ledger":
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
        """The parts that are taken, and in no model yet."""
        return [part for part in self.parts if part.status == "taken" and part.run is None]

    @property
    def news(self) -> list[Part]:
        """Those of the pending parts that changed which lines count."""
        return [part for part in self.pending if part.lines or part.drops]

    @property
    def active(self) -> list[Part]:
        """The parts that are taken, and whose place no later version has taken."""
        return [part for part in self.parts if part.is_active]

    @property
    def line_sets(self) -> set[str]:
        """All that it records."""
        holdings = (self.holdings, *(run.holdings for run in self.runs))
        return {
            self.stored,
            *(one for part in self.parts for one in (part.holds, part.had)),
            *(one for own in holdings for one in own.values()),
        }

    def with_parts(self, parts: Iterable[Part]) -> "Ledger":
        """Return the ledger with these parts in place of their namesakes, or else at its end."""
        every = {part.name: part for part in (*self.parts, *parts)}
        return dataclasses.replace(self, parts=tuple(every.values()))

    def without_parts(self, parts: Iterable[Part]) -> "Ledger":
        names = {part.name for part in parts}
        return dataclasses.replace(self, parts=tuple(part for part in self.parts if part.name not in names))

    def noting(self, part: Part, stamp: str) -> "Ledger":
        """Return the ledger with a part that is not taken, and with any stamp, so that its file is not read again."""
        stamps = self.stamps | ({part.file: stamp} if stamp else {})
        return dataclasses.replace(self.with_parts([part]), stamps=stamps)

    def to_read_again(self, parts: list[Part]) -> "Ledger":
        """Return the ledger as if these parts had not been found."""
        files = {part.file for part in parts}
        stamps = {file: stamp for file, stamp in self.stamps.items() if file not in files}
        return dataclasses.replace(self.without_parts(parts), stamps=stamps)

    def with_run(self, run: Run) -> "Ledger":
        return dataclasses.replace(self, runs=(*self.runs, run)).trimmed()

    def trimmed(self) -> "Ledger":
        """Let go of the folders of all but the last `keep` published runs, and of as many refused nights."""
        refused = [run for run in self.runs if run.status == "refused" and run.folder]
        staying = {run.number for run in (*self.kept[-self.keep :], *refused[-self.keep :])}
        runs = (
            r if r.number in staying else dataclasses.replace(r, folder="", holdings={}) for r in self.runs
        )
        # No rollback can bring back a part that was retired before the oldest of them.
        oldest = min((run.number for run in self.kept if run.number in staying), default=0)
        parts = (
            part
            if part.retired_in is None or part.retired_in > oldest
            else dataclasses.replace(part, holds="")
            for part in self.parts
            if part.stays or part.retired_in is None or part.retired_in > oldest
        )
        return dataclasses.replace(self, runs=tuple(runs), parts=tuple(parts))
