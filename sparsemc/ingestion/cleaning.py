"""Turning one input's raw columns into batches, or into an error that names the line."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.advice import worded
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.bad_lines import BadLines
from sparsemc.ingestion.batch import Batch, Faults, flags, shown
from sparsemc.ingestion.events import MOST_TYPES
from sparsemc.ingestion.fields import ESCAPE_ADVICE
from sparsemc.ingestion.infer.cells import MISSING_WORDS
from sparsemc.ingestion.infer.roles import Roles
from sparsemc.ingestion.numbers import NumberReader
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.times import TimeReader
from sparsemc.matrix.ids import as_id_array, id_keys
from sparsemc.matrix.strings import text_buffers
from sparsemc.store.snapshots import Kind

log = logging.getLogger(__name__)

# Squares of larger values, summed, could overflow.
LARGEST_VALUE = 1e100
LONGEST_ID = 4096
# The column in which a home's copies of files keep their event ids.
HASHED_EVENT_ID = "hash_of_event_id"
_MISSING_IDS = pa.array(MISSING_WORDS, pa.large_string())
# Spaces that a spreadsheet or a web page leaves around an id, and that nobody sees.
_UNSEEN = "\u00a0\u2007\u202f\u200b\ufeff"


def read_table(table: Table, roles: Roles, reading: Reading) -> Iterator[Batch]:
    cleaner = Cleaner(table.source, roles, reading)
    for part, faults in table.parts(list(roles.positions.values())):
        yield cleaner.clean(dict(zip(roles.positions, part, strict=True)), faults)
    cleaner.finish()


def check_values(values: Array, faults: Faults, cells: "pa.Array | Array") -> None:
    """Note the values that no method could use. `cells` are the same, as the user wrote them."""

    def describe(k: int) -> str:
        if np.isfinite(values[k]):
            return f"the value {shown(cells[k])} is beyond ±{LARGEST_VALUE:g}. Fix it, or change its unit."
        text = "''" if isinstance(cells[k], pa.Scalar) and not cells[k].is_valid else shown(cells[k])
        problem = "the value is empty" if text == "''" else f"the value {text} is not a finite number"
        return f"{problem}. Fix it, or drop such lines with `--na-values {text}`."

    faults.note(~(np.abs(values) <= LARGEST_VALUE), describe)


def checked_ids(
    cells: pa.Array, source: str, role: str, faults: Faults, remedy: str = "Fix or remove it."
) -> pa.Array:
    ids = as_id_array(cells, f"{source}: the {role} ids")
    if ids.null_count:
        faults.note(flags(ids.is_null()), lambda k: f"the {role} id is missing. {remedy}")
    if ids.type == pa.large_string():
        is_garbled = undecodable(ids)
        ids = ids if is_garbled.any() else trimmed(ids)
        lengths = np.diff(text_buffers(ids)[0])
        faults.note(lengths == 0, lambda k: f"the {role} id is empty. {remedy}")
        faults.note(
            lengths > LONGEST_ID,
            lambda k: f"the {role} id is over {LONGEST_ID:,} bytes. Is a quote left open?",
        )
        faults.note(
            is_garbled,
            lambda k: f"the id {shown(ids[k])} is not UTF-8. Name the file's --encoding, such as cp1252.",
            of_file=True,
        )
    return ids


def trimmed(ids: pa.Array) -> pa.Array:
    if _highest_byte(ids) < 0x80:
        return ids
    has_unseen = pc.not_equal(pc.utf8_trim(ids, _UNSEEN), ids)
    return pc.if_else(has_unseen, pc.utf8_trim(ids, _UNSEEN + " "), ids)


class IdReader:
    """Reads one file's row ids or column ids. Until one is text, words like NA are missing ids."""

    def __init__(self, source: str, role: str, roles: Roles, reading: Reading) -> None:
        self._source, self._role = source, role
        self._checks_escapes = reading.escape is None
        self._has_text = self._has_numbers = False
        self._remedy = "Pass `--on-bad-lines skip` to leave such lines out"
        if other := roles.alternative(role):
            self._remedy += f", or `{other}` to use those ids"
        self._remedy += "."

    def read(self, cells: pa.Array, faults: Faults) -> pa.Array:
        ids = checked_ids(cells, self._source, self._role, faults, self._remedy)
        if ids.type != pa.large_string() or _highest_byte(ids) <= ord("9"):
            self._has_numbers |= len(ids) > 0
            return ids
        faults.note(
            self._missing(ids), lambda k: f"the {self._role} id is missing: {shown(ids[k])}. {self._remedy}"
        )
        if self._checks_escapes and faults.text and _has_backslash(ids):
            faults.note(flags(pc.match_substring(ids, '\\"')), lambda k: ESCAPE_ADVICE, of_file=True)
        return ids

    def _missing(self, ids: pa.Array) -> Array:
        if not self._has_text:
            is_word = pc.is_in(ids, _MISSING_IDS)
            others = ids.filter(pc.invert(is_word))
            self._has_text = bool(pc.any(pc.match_substring_regex(others, r"[^\d.-]")).as_py())
            self._has_numbers |= len(others) > 0
            # In a line or two, NA may be Namibia.
            if not self._has_text and (self._has_numbers or len(ids) > 10):
                return flags(is_word)
        return flags(pc.equal(ids, "\\N")) if _has_backslash(ids) else np.zeros(0, bool)


class Cleaner:
    def __init__(self, source: str, roles: Roles, reading: Reading) -> None:
        self._source, self._missing = source, list(reading.na_values)
        self._numbers = NumberReader(reading.decimal)
        self._times = TimeReader(reading.time_format, roles.holds_dates)
        self._roles = roles
        self._ids = [IdReader(source, role, roles, reading) for role in ("row", "col")]
        self._kind: Kind | None = "events"
        if "value" in roles.positions:
            self._kind = "counts" if roles.holds_counts or "event" in roles.positions else None
        self._missing_numbers = reading.na_numbers
        self._dropped, self._bad = 0, BadLines(source, reading)

    def clean(self, columns: Mapping[str, pa.Array], faults: Faults) -> Batch:
        row = self._ids[0].read(columns["row"], faults)
        col = self._ids[1].read(columns["col"], faults)
        event = self._events(columns["event"], faults) if "event" in columns else None
        time = self._times.read(self._plain(columns["time"]), faults) if "time" in columns else None
        event_id = self._event_ids(columns["event_id"], faults) if "event_id" in columns else None
        value = keep = None
        if "value" in columns:
            value, keep = self._values(self._plain(columns["value"]), faults)
        sound = self._bad.sound(faults, list(columns.values()))
        if keep is not None:
            self._dropped += int(np.count_nonzero(sound & ~keep))
        batch = Batch(
            self._source,
            faults.place,
            row,
            col,
            value,
            time,
            self._kind,
            skipped=int(np.count_nonzero(~sound)),
            event=event,
            event_id=event_id,
            roles=self._roles,
            is_inferred=self._numbers.has_inferred or self._times.has_inferred,
        )
        return batch.where(sound if keep is None else sound & keep)

    def finish(self) -> None:
        self._bad.save()
        if self._dropped:
            message = worded("%s: dropped %s lines whose value is one of --na-values.")
            log.warning(message, self._source, f"{self._dropped:,}")

    def _event_ids(self, cells: pa.Array, faults: Faults) -> Array:
        if self._roles.name("event_id") == HASHED_EVENT_ID:
            return np.asarray(cells)
        remedy = "Fix it, or pass --no-event-id."
        ids = checked_ids(cells, self._source, "event", faults, remedy).cast(pa.large_string()).fill_null("")
        faults.note(
            flags(pc.is_in(ids, _MISSING_IDS)), lambda k: f"the event id is {shown(ids[k])}. {remedy}"
        )
        return id_keys(ids)

    def _events(self, cells: pa.Array, faults: Faults) -> pa.DictionaryArray:
        """Return the types, in which case and the spaces around them make no difference."""
        spelled = self._plain(cells).cast(pa.large_string()).fill_null("").dictionary_encode()
        if len(spelled.dictionary) > MOST_TYPES:
            raise InputError(
                f"{self._source} has over {MOST_TYPES} types of event, which is the limit. Check --event, or pass "
                "--no-event."
            )
        raw = spelled.dictionary.cast(pa.large_binary()).to_pylist()
        types = [cell.decode(errors="replace").strip().casefold() for cell in raw]
        is_blank = np.array([not event for event in types], bool)[spelled.indices.to_numpy()]
        faults.note(is_blank, lambda k: "the type of event is empty. Fix it, or pass --no-event.")
        return pa.DictionaryArray.from_arrays(spelled.indices, pa.array(types, pa.large_string()))

    def _plain(self, cells: pa.Array) -> pa.Array:
        """Return numbers and times as they are, and all else as large strings."""
        if pa.types.is_primitive(cells.type) or pa.types.is_decimal(cells.type):
            return cells
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowException:
            raise InputError(f"{self._source}: a column of {cells.type} holds no values or times.") from None

    def _values(self, cells: pa.Array, faults: Faults) -> tuple[Array, Array | None]:
        """Return the values, and which to keep if not all."""
        missing = np.zeros(len(cells), bool)
        if cells.type == pa.large_string():
            if self._missing:
                missing = flags(pc.is_in(cells.fill_null(""), pa.array(self._missing, pa.large_string())))
                cells = pc.if_else(missing, "0", cells)
            values = self._numbers.read(cells, faults)
        elif pa.types.is_temporal(cells.type):
            raise InputError(f"{self._source}: the value column holds times. Choose another with --value.")
        else:
            values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            if not {"", "nan"}.isdisjoint(word.lower() for word in self._missing):
                missing = np.isnan(values)
                values = np.where(missing, 0, values)
        if self._missing:
            missing = missing | np.isin(values, self._missing_numbers)
        check_values(np.where(missing, 0, values) if self._missing else values, faults, cells)
        return values, ~missing if missing.any() else None


def _bytes(text: pa.Array) -> Array:
    offsets, data = text_buffers(text)
    return data[offsets[0] : offsets[-1]]


def _highest_byte(text: pa.Array) -> int:
    return int(_bytes(text).max(initial=0))


def _has_backslash(text: pa.Array) -> bool:
    return bool((_bytes(text) == ord("\\")).any())


def undecodable(text: pa.Array) -> Array:
    if _highest_byte(text) >= 0x80:
        try:
            text.validate(full=True)
        except pa.ArrowInvalid:
            cells = text.cast(pa.large_binary()).fill_null(b"").to_pylist()
            return np.array([cell.decode(errors="ignore").encode() != cell for cell in cells])
    return np.zeros(0, bool)
