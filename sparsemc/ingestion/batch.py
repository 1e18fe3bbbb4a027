"""A stretch of input, checked and typed, whatever it came from."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.infer.roles import Roles
from sparsemc.store.snapshots import Kind

# Names where the k-th line of a batch is in the user's input.
Place: TypeAlias = Callable[[int], str]


@dataclass(frozen=True)
class Batch:
    """`kind` is set where the input itself settles it. `declared` ids exist even without entries.

    `event` is a dictionary array of types. `event_id` has 64-bit hashes. `adds_up` is for
    a format in which a cell's repeats are summed.
    A source's first batch `is_first`. One `is_inferred` if some lines settled how others are read.
    """

    source: str
    place: Place
    row: pa.Array
    col: pa.Array
    value: Array | None = None
    time: Array | None = None
    kind: Kind | None = None
    declared: tuple[pa.Array, pa.Array] | None = None
    part: str = ""
    skipped: int = 0
    event: pa.DictionaryArray | None = None
    roles: Roles | None = None
    adds_up: bool = False
    is_first: bool = False
    is_inferred: bool = False
    event_id: Array | None = None

    @staticmethod
    def declaring(source: str, rows: pa.Array, cols: pa.Array) -> "Batch":
        return Batch(source, str, rows[:0], cols[:0], declared=(rows, cols))

    def __len__(self) -> int:
        return len(self.row)

    @property
    def event_types(self) -> list[str]:
        """Those that some line has."""
        return (
            [] if self.event is None else self.event.dictionary.take(self.event.indices.unique()).to_pylist()
        )

    def where(self, keep: Array) -> "Batch":
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        arrays = {name: getattr(self, name) for name in ("row", "col", "value", "time", "event", "event_id")}
        taken = {name: array.take(kept) for name, array in arrays.items() if array is not None}
        return dataclasses.replace(self, place=lambda k: self.place(kept[k]), **taken)


class Faults:
    """Gathers what is wrong with a batch's lines, so that the earliest is the one reported.

    `text` gives a line as the user wrote it, where the input is text.
    """

    def __init__(self, place: Place, text: Callable[[int], str] | None = None) -> None:
        self.place, self.text = place, text
        self._found: list[tuple[Array, Callable[[int], str], bool]] = []

    def note(self, bad: Array, describe: Callable[[int], str], *, of_file: bool = False) -> None:
        """A fault `of_file` is in how the whole is read, so skipping its lines would drop good data."""
        if bad.any():
            self._found.append((bad, describe, of_file))

    def of_lines(self, kept: Array) -> "Faults":
        """Return the faults of only these lines, numbered anew."""

        def renumbered(of_line: Callable[[int], str]) -> Callable[[int], str]:
            return lambda k: of_line(kept[k])

        fewer = Faults(renumbered(self.place), self.text and renumbered(self.text))
        for bad, describe, of_file in self._found:
            fewer.note(bad[kept], renumbered(describe), of_file=of_file)
        return fewer

    def stop_at_first(self, *, of_file_only: bool = False) -> None:
        found = [
            (int(np.argmax(bad)), how) for bad, how, of_file in self._found if of_file or not of_file_only
        ]
        if found:
            line, describe = min(found, key=lambda fault: fault[0])
            raise InputError(f"{self.place(line)}: {describe(line)}")

    def reasons(self) -> dict[int, str]:
        """Return each bad line's first fault, in the order of the lines."""
        first = {int(k): describe for bad, describe, _ in reversed(self._found) for k in np.flatnonzero(bad)}
        return {k: first[k](k) for k in sorted(first)}


def flags(mask: pa.Array) -> Array:
    """Return an Arrow mask in NumPy, with nulls false."""
    return np.asarray(mask.fill_null(False).to_numpy(zero_copy_only=False))


def shown(cell: object) -> str:
    """Quote a user's text for a message: short, and without control characters."""
    text = (
        cell.as_buffer().to_pybytes().decode(errors="replace")
        if isinstance(cell, pa.LargeStringScalar)
        else str(cell)
    )
    return repr(text if len(text) <= 60 else text[:57] + "...")
