"""What a user may say about how input is laid out."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from sparsemc.errors import InputError
from sparsemc.ingestion.events import Weights, parsed_weights
from sparsemc.store.locations import Address, locate

_OF_THE_STORE = {"kind", "duplicates"}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Anything left as None is worked out from the input.

    Attributes:
        row, col, value, time, event: A column's name or 1-based position. False, for the last three, means none.
        event_weights: What each type of event adds to its cell: a mapping, or text like "view=1,purchase=8".
        layout: Of a text file: "entries" has one on each line. "lists" has a row id and then its column ids.
            "blocks" has a line like `17:` with a column id, above the lines of that column.
        escape: Whether a backslash escapes a quote in a text file, as Spark writes it.
        sep: The separator of a text file. A space stands for any run of spaces.
        header: Whether a text file names its columns.
        encoding: Of a text file without a byte-order mark. The default is UTF-8.
        na_values: Values that mean "not observed". Their lines are dropped and counted.
        decimal: The decimal mark, "." or ",".
        time_format: How dates are spelled, in `strptime` codes.
        wide: The input is a table with blanks, which has a column for each of the matrix's.
        sheet: The name of a workbook's sheet, where several hold data.
        on_bad_lines: "stop", or "skip" to count them and save them.
        bad_lines: The folder to save them in. By default `sparsemc.bad-lines`, in the current one.
    """

    row: str | int | None = None
    col: str | int | None = None
    value: str | int | bool | None = None
    time: str | int | bool | None = None
    event: str | int | bool | None = None
    event_weights: str | Mapping[str, float] | None = None
    layout: Literal["entries", "lists", "blocks"] | None = None
    escape: bool | None = None
    sep: str | None = None
    header: bool | None = None
    encoding: str | None = None
    na_values: Sequence[str] = ()
    decimal: str | None = None
    time_format: str | None = None
    wide: bool = False
    sheet: str | None = None
    on_bad_lines: Literal["stop", "skip"] | None = None
    bad_lines: Address | None = None

    @property
    def na_numbers(self) -> list[float]:
        """Those of `na_values` that are numbers, which match however they are spelled."""
        numbers = []
        for word in self.na_values:
            with contextlib.suppress(ValueError):
                numbers.append(float(word))
        return numbers

    @property
    def weights(self) -> Weights:
        return {} if self.event_weights is None else parsed_weights(self.event_weights)

    @staticmethod
    def among(options: dict[str, Any]) -> "Reading":
        """Return the reading that some of `ingest`'s options describe."""
        return Reading(**{name: options[name] for name in options.keys() - _OF_THE_STORE})

    def __post_init__(self) -> None:
        words = [self.na_values] if isinstance(self.na_values, str | int | float) else self.na_values
        object.__setattr__(self, "na_values", tuple(map(str, words)))
        if self.on_bad_lines not in (None, "stop", "skip"):
            raise InputError(f"--on-bad-lines must be stop or skip, not {self.on_bad_lines!r}.")
        if self.wide and (self.col or self.value is not None or self.time or self.event or self.layout):
            raise InputError(
                "A --wide table has no --col, --value, --time, --event or --layout: its columns are the matrix's."
            )
        if self.layout not in (None, "entries", "lists", "blocks"):
            raise InputError(f"--layout must be entries, lists or blocks, not {self.layout!r}.")
        if self.weights and self.event is False:
            raise InputError("Give --event-weights or --no-event, not both.")
        if self.on_bad_lines == "skip":
            # Workers may be in other folders.
            object.__setattr__(self, "bad_lines", locate(self.bad_lines or "sparsemc.bad-lines").absolute())
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be . or , and not {self.decimal!r}.")
        if self.sep is not None and not (
            0 < len(self.sep.encode()) <= 8 and set(self.sep).isdisjoint('"\r\n')
        ):
            raise InputError(
                f"--sep {self.sep!r} cannot separate fields. Give 1 to 8 characters, such as ';'."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding} is unknown. Try cp1252, latin-1 or utf-16."
            ) from None


def split_options(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options that `ingest` takes, and the others."""
    names = {*_OF_THE_STORE, *(field.name for field in fields(Reading))}
    return {name: options[name] for name in options.keys() & names}, {
        name: options[name] for name in options.keys() - names
    }
