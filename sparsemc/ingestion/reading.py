"""What a user may say about how input is laid out."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from sparsemc.errors import InputError

_OF_THE_STORE = {"kind", "duplicates"}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Anything left as None is worked out from the input.

    Attributes:
        row, col, value, time: A column's name or 1-based position. False, for the last two, means none.
        sep: The separator of a text file. A space stands for any run of spaces.
        header: Whether a text file names its columns.
        encoding: Of a text file without a byte-order mark. The default is UTF-8.
        na_values: Values that mean "not observed". Their lines are dropped and counted.
        decimal: The decimal mark, "." or ",".
        time_format: How dates are spelled, in `strptime` codes.
    """

    row: str | int | None = None
    col: str | int | None = None
    value: str | int | bool | None = None
    time: str | int | bool | None = None
    sep: str | None = None
    header: bool | None = None
    encoding: str | None = None
    na_values: Sequence[str] = ()
    decimal: str | None = None
    time_format: str | None = None

    @staticmethod
    def among(options: dict[str, Any]) -> "Reading":
        """Return the reading that some of `ingest`'s options describe."""
        return Reading(**{name: options[name] for name in options.keys() - _OF_THE_STORE})

    def __post_init__(self) -> None:
        if isinstance(self.na_values, str):
            object.__setattr__(self, "na_values", (self.na_values,))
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
