"""Turning one input's raw columns into batches, or into an error that names the line."""

import logging
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.bad_lines import BadLines
from sparsemc.ingestion.batch import Batch, Faults, flags, shown
from sparsemc.ingestion.numbers import NumberReader
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.roles import Roles
from sparsemc.ingestion.times import TimeReader
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.strings import text_buffers
from sparsemc.store.snapshots import Kind

log = logging.getLogger(__name__)

# Squares of larger values, summed, could overflow.
LARGEST_VALUE = 1e100
LONGEST_ID = 4096


def check_values(values: Array, faults: Faults, cells: "pa.Array | Array") -> None:
    """Note the values that no method could use. `cells` are the same, as the user wrote them."""

    def describe(k: int) -> str:
        if np.isfinite(values[k]):
            return f"the value {shown(cells[k])} is beyond ±{LARGEST_VALUE:g}. Fix it, or change its unit."
        text = "''" if isinstance(cells[k], pa.Scalar) and not cells[k].is_valid else shown(cells[k])
        problem = "the value is empty" if text == "''" else f"the value {text} is not a finite number"
        return f"{problem}. Fix it, or drop such lines with --na-values {text}."

    faults.note(~(np.abs(values) <= LARGEST_VALUE), describe)


def checked_ids(cells: pa.Array, source: str, role: str, faults: Faults) -> pa.Array:
    ids = as_id_array(cells, f"{source}: the {role} ids")
    if ids.null_count:
        faults.note(flags(ids.is_null()), lambda k: f"the {role} id is missing. Fix or remove it.")
    if ids.type == pa.large_string():
        lengths = np.diff(text_buffers(ids)[0])
        faults.note(lengths == 0, lambda k: f"the {role} id is empty. Fix or remove it.")
        faults.note(
            lengths > LONGEST_ID,
            lambda k: f"the {role} id is over {LONGEST_ID:,} bytes. Is a quote left open?",
        )
        faults.note(
            _undecodable(ids),
            lambda k: f"the id {shown(ids[k])} is not UTF-8. Name the file's --encoding, such as cp1252.",
            of_file=True,
        )
    return ids


class Cleaner:
    def __init__(self, source: str, roles: Roles, reading: Reading) -> None:
        self._source, self._missing = source, list(reading.na_values)
        self._numbers, self._times = (
            NumberReader(reading.decimal),
            TimeReader(reading.time_format, roles.holds_dates),
        )
        self._kind: Kind | None = (
            "counts" if roles.holds_counts else None if "value" in roles.positions else "events"
        )
        self._missing_numbers = reading.na_numbers
        self._dropped, self._bad = 0, BadLines(source, reading)

    def clean(self, columns: Mapping[str, pa.Array], faults: Faults) -> Batch:
        row, col = (checked_ids(columns[role], self._source, role, faults) for role in ("row", "col"))
        time = self._times.read(self._plain(columns["time"]), faults) if "time" in columns else None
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
        )
        return batch.where(sound if keep is None else sound & keep)

    def finish(self) -> None:
        self._bad.save()
        if self._dropped:
            log.warning(
                "%s: dropped %s lines whose value is one of --na-values.", self._source, f"{self._dropped:,}"
            )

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


def _undecodable(text: pa.Array) -> Array:
    offsets, data = text_buffers(text)
    if data[offsets[0] : offsets[-1]].max(initial=0) >= 0x80:
        try:
            text.validate(full=True)
        except pa.ArrowInvalid:
            cells = text.cast(pa.large_binary()).fill_null(b"").to_pylist()
            return np.array([cell.decode(errors="ignore").encode() != cell for cell in cells])
    return np.zeros(0, bool)
