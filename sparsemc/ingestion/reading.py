"""What a user may say about how input is laid out."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sparsemc.errors import InputError
from sparsemc.ingestion.events import Weights, parsed_weights
from sparsemc.options import Options, Several, option
from sparsemc.store.locations import Address, locate
from sparsemc.store.snapshots import Kind, RepeatRule


@dataclass(frozen=True, kw_only=True)
class Storing(Options):
    """Both are fixed when a store is created."""

    heading = "Reading input"

    kind: Kind | None = option(None, "What the entries are. By default the columns decide.")
    duplicates: RepeatRule | None = option(
        None, "What a repeated cell means. By default the last for values, and else the sum."
    )


@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    """Anything left as None is worked out from the input. For a column, False means that there is none."""

    heading = "Reading input"

    row: str | int | None = option(None, "The column of row ids, by name or by position from 1.")
    col: str | int | None = option(None, "The column of column ids.")
    value: str | int | bool | None = option(None, "The column of values. Without one, each line is an event.")
    time: str | int | bool | None = option(None, "The column of times.")
    event: str | int | bool | None = option(
        None, "The column with each line's type of event, such as view or purchase."
    )
    event_weights: str | Mapping[str, float] | None = option(
        None,
        "What each type of event adds to its cell, such as view=1,purchase=8,return=-8. Usual types have their own.",
    )
    layout: Literal["entries", "lists", "blocks"] | None = option(
        None,
        "Each line is an entry; or a row id and its column ids; or an entry below a line like 17: with its column id.",
    )
    sep: str | None = option(None, "The separator. A space means any run of spaces.")
    header: bool | None = option(None, "Whether the first line names the columns.")
    escape: bool | None = option(None, "Whether a backslash escapes a quote, as Spark writes it.")
    encoding: str | None = option(None, "The text's encoding, if it is not UTF-8 and has no byte-order mark.")
    na_values: Several = option((), 'A value that means "not observed". Its lines are dropped and counted.')
    decimal: Literal[".", ","] | None = option(None, "The decimal mark, where a file leaves it in doubt.")
    time_format: str | None = option(
        None, "How dates are spelled, such as %d/%m/%Y, where a file leaves it in doubt."
    )
    wide: bool = option(
        False, "The input is a table with blanks, which has a column for each of the matrix's."
    )
    sheet: str | None = option(None, "The sheet of a workbook, where several hold data.")
    on_bad_lines: Literal["stop", "skip"] = option(
        "stop", "Stop at a line that cannot be read, or skip, count and save all such lines."
    )
    bad_lines: Address | None = option(
        None,
        "The folder to save them in. By default a command's output and .bad-lines, or else sparsemc.bad-lines.",
    )
    # Only a night counts by event ids, so the option is declared there.
    event_id: str | int | bool | None = False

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

    def __post_init__(self) -> None:
        super().__post_init__()
        words = [self.na_values] if isinstance(self.na_values, str | int | float) else self.na_values
        object.__setattr__(self, "na_values", tuple(map(str, words)))
        if self.wide and (self.col or self.value is not None or self.time or self.event or self.layout):
            raise InputError(
                "A table under --wide has no --col, --value, --time, --event or --layout: its columns are the matrix's."
            )
        if self.weights and self.event is False:
            raise InputError("Give --event-weights or --no-event, not both.")
        if self.on_bad_lines == "skip":
            # Workers may be in other folders.
            object.__setattr__(self, "bad_lines", locate(self.bad_lines or "sparsemc.bad-lines").absolute())
        if self.sep is not None and not (
            0 < len(self.sep.encode()) <= 8 and set(self.sep).isdisjoint('"\r\n')
        ):
            raise InputError(
                f"{self.sep!r} cannot separate fields. Give --sep 1 to 8 characters, such as ';'."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"The --encoding {self.encoding!r} is unknown. Try cp1252, latin-1 or utf-16."
            ) from None
