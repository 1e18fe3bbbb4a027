"""Reading times, as seconds since 1970 in UTC."""

import re
import time
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.ingestion.batch import Faults, flags, shown
from sparsemc.ingestion.infer.cells import MISSING_WORDS, filled
from sparsemc.ingestion.numbers import plain_numbers

_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{2,4}(?![\d.])|.*\b[A-Z][a-z]{2,8}\b.*\b(19|20)\d\d\b|\d\d?-[A-Z][a-z]{2}-\d\d"
)
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?")
_EPOCH = re.compile(r"\d+([.,]\d*)?|\d\.\d+[eE]\+?\d+")
# From 1979 to 2103, in seconds, milliseconds, microseconds or nanoseconds.
_EPOCH_RANGES = [(3e8 * unit, 4.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]

_CLOCK = (
    r"(?:(?:T|,? +|, at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[AaPp][Mm])?"
    r" ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_DAY = r"^(?:[A-Z][a-z]{2,8}day,? |(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?P<day>.+?)"
# As `date` and Twitter spell it: Tue Apr 03 18:00:09 +0000 2012.
_YEAR_LAST = r"^(\w{3} \w{3} +\d\d?) (\d\d:\d\d:\d\d(?: \S+)?) (\d{4})$"
# In order of preference. Neighbours in one tuple can spell the same text with different meanings.
_DAY_FORMATS = [
    ("%Y-%m-%d",), ("%Y/%m/%d",), ("%Y.%m.%d",), ("%Y%m%d",), ("%d.%m.%Y",), ("%d.%m.%y",),
    ("%m/%d/%Y", "%d/%m/%Y"), ("%m/%d/%y", "%d/%m/%y"), ("%m-%d-%Y", "%d-%m-%Y"), ("%m-%d-%y", "%d-%m-%y"),
    ("%d %b %Y",), ("%b %d, %Y",), ("%b %d %Y",), ("%d-%b-%Y",), ("%d-%b-%y",),
]  # fmt: skip
# A spreadsheet counts days from the end of 1899. These are 1968 to 2091.
_SPREADSHEET_DAYS, _SPREADSHEET_1970 = (25_000, 70_000), 25_569
_YEAR_1000, _YEAR_1995 = -3.06e10, 7.9e8
_BLANKS = pa.array(["", *MISSING_WORDS], pa.large_string())


def is_date(cell: str) -> bool:
    return bool(_DATE.match(cell))


def are_dates(cells: Sequence[str]) -> bool:
    """Say whether nearly all the cells are dates that can be read. A title may hold a month and a year too."""
    present = filled(cells)
    if sum(map(is_date, present)) <= 0.8 * len(present):
        return False
    return bool(np.isfinite(readable_seconds(present)).mean() > 0.8)


def are_epochs(cells: Sequence[str]) -> bool:
    """Say whether nearly all the cells are numbers that could be times."""

    def is_epoch(cell: str) -> bool:
        number = float(cell.replace(",", ".")) if _EPOCH.fullmatch(cell) else 0
        return bool(_COMPACT_DATE.fullmatch(cell)) or any(low < number < high for low, high in _EPOCH_RANGES)

    present = filled(cells)
    return sum(map(is_epoch, present)) > 0.8 * len(present)


def are_recent_epochs(cells: Sequence[str]) -> bool:
    """Say whether, read as times, they all lie between 1995 and a year from now."""
    seconds = readable_seconds(filled(cells))
    return bool(np.all((seconds > _YEAR_1995) & (seconds < time.time() + 366 * 86400)))


def readable_seconds(cells: Sequence[str]) -> Array:
    """Return the times that the cells spell, with NaN for any that is none."""
    return TimeReader(None, of_dates=False).read(pa.array(cells, pa.large_string()), Faults(str))


def _epoch_seconds(numbers: Array) -> Array:
    size = np.abs(numbers)
    return np.asarray(numbers / np.select([size > 1e17, size > 1e14, size > 1e11], [1e9, 1e6, 1e3], 1))


def _timestamp_seconds(stamps: pa.Array) -> Array:
    ticks = stamps.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.asarray(ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[stamps.type.unit])


def _formatted(text: pa.Array, spelling: str) -> Array:
    seconds = _timestamp_seconds(pc.strptime(text, spelling, "s", error_is_null=True))
    # %Y takes two digits for a year of the first century.
    return np.where(seconds > _YEAR_1000, seconds, np.nan)


def _in_format(text: pa.Array, spelling: str) -> Array:
    """Read times in a user's format, which may leave the clock out. Arrow has no %f, so that is cut off first."""
    if not (fraction := re.search(r"(.)%f", spelling)):
        return np.asarray(np.fmax(_formatted(text, spelling), _day_and_clock(text, spelling)))
    if fraction[1] == "S":
        pattern, whole = r"(?P<before>\d{14}|\d{6}|:\d\d)(?P<digits>\d+)", spelling.replace("%f", "")
    else:
        pattern = rf"(?P<before>\d\d[:.]?\d\d[:.]?\d\d){re.escape(fraction[1])}(?P<digits>\d+)"
        whole = spelling.replace(fraction[0], "")
    pattern += r"(?P<after>\D*|\s*[+-][\d:]+)$"
    digits = pc.struct_field(pc.extract_regex(text, pattern), "digits")
    fractions = plain_numbers(digits) / 10.0 ** pc.binary_length(digits).fill_null(0).to_numpy()
    return np.asarray(
        _formatted(pc.replace_substring_regex(text, pattern, r"\1\3"), whole) + np.nan_to_num(fractions)
    )


def _split_clock(text: pa.Array) -> tuple[pa.Array, Array]:
    """Return each text's day, and its time of day in UTC."""
    parts = pc.extract_regex(pc.replace_substring_regex(text, _YEAR_LAST, r"\1 \3 \2"), _DAY + _CLOCK)

    def number(name: str) -> Array:
        return np.nan_to_num(plain_numbers(pc.struct_field(parts, name)))

    def equals(name: str, word: str) -> Array:
        return flags(pc.equal(pc.utf8_lower(pc.struct_field(parts, name)), word))

    morning, afternoon = equals("half", "am"), equals("half", "pm")
    hour = np.where(morning | afternoon, number("hour") % 12 + 12 * afternoon, number("hour"))
    zone = (3600 * number("zone_hour") + 60 * number("zone_minute")) * np.where(equals("sign", "-"), -1, 1)
    clock = 3600 * hour + 60 * number("minute") + number("second") - zone
    return pc.struct_field(parts, "day"), np.where((hour <= 24) & (number("minute") < 60), clock, np.nan)


def _day_and_clock(text: pa.Array, day_format: str) -> Array:
    if day_format == "%Y-%m-%d":
        for zone in (None, "UTC"):
            try:
                return _timestamp_seconds(text.cast(pa.timestamp("us", zone)))
            except pa.ArrowInvalid:
                pass
    day, clock = _split_clock(text)
    return np.asarray(_formatted(day, day_format) + clock)


class TimeReader:
    """Reads one file's times, in the spelling that its first ones show. A blank time is unknown: NaN.

    It `has_inferred` once it has chosen whether the day or the month comes first.
    """

    def __init__(self, spelling: str | None, of_dates: bool) -> None:
        self._of_dates = of_dates
        self._order_is_open = self.has_inferred = False
        self._parse: Callable[[pa.Array], Array] | None = None
        if spelling:
            self._parse = lambda text: _in_format(text, spelling)

    def read(self, cells: pa.Array, faults: Faults) -> Array:
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("s"))
        if pa.types.is_timestamp(cells.type):
            return _timestamp_seconds(cells)
        if (self._parse is None or self._order_is_open) and cells.null_count < len(cells):
            self._parse = self._choose(cells, faults) or self._parse
        if self._parse is None:
            return np.full(len(cells), np.nan)
        seconds = self._parse(cells if self._parse is _epoch_times else cells.cast(pa.large_string()))
        if not np.isfinite(seconds).all():
            faults.note(
                ~np.isfinite(seconds) & flags(_is_filled(cells.cast(pa.large_string()))),
                lambda k: (
                    f"cannot read the time {shown(cells[k])}. Fix it, give its --time-format, "
                    "or pass --no-time."
                ),
            )
        return seconds

    def _choose(self, cells: pa.Array, faults: Faults) -> Callable[[pa.Array], Array] | None:
        text = cells.cast(pa.large_string())
        present = text.filter(_is_filled(text))
        if not len(present):
            return None
        self._order_is_open = False
        sample = present[:200].cast(pa.large_binary()).to_pylist()
        if all(_COMPACT_DATE.fullmatch(cell.decode(errors="replace")) for cell in sample):
            spelling = "%Y%m%d" if len(sample[0]) == 8 else "%Y%m%d%H%M%S"
            return lambda text: _formatted(text, spelling)
        if np.isfinite(numbers := _epoch_times(present[:200])).mean() >= 0.5:
            if self._of_dates and _SPREADSHEET_DAYS[0] < np.nanmedian(numbers) < _SPREADSHEET_DAYS[1]:
                # A fraction of a day falls just short of its second as often as not.
                return lambda text: np.round((_epoch_times(text) - _SPREADSHEET_1970) * 86400, 3)
            return _epoch_times
        first_days = _split_clock(present[:200])[0]
        rivals = max(
            _DAY_FORMATS, key=lambda group: max(np.isfinite(_formatted(first_days, f)).sum() for f in group)
        )
        self.has_inferred |= len(rivals) > 1
        readings = {spelling: _day_and_clock(text, spelling) for spelling in rivals}
        best, *others = sorted(rivals, key=lambda spelling: np.isnan(readings[spelling]).sum())
        for other in others:
            if np.isnan(readings[other]).sum() == np.isnan(readings[best]).sum():
                # Dates like 01/01/2024 settle nothing, so later ones must.
                self._order_is_open = True
                faults.note(
                    np.abs(readings[best] - readings[other]) > 0,
                    lambda k: (
                        f"{shown(text[k])} may have the day or the month first. Pass "
                        + " or ".join(f"`--time-format {spelling}`" for spelling in rivals)
                        + "."
                    ),
                    of_file=True,
                )
        return lambda text: _day_and_clock(text, best)


def _is_filled(text: pa.Array) -> pa.Array:
    return pc.and_(text.is_valid(), pc.invert(pc.is_in(text, _BLANKS)))


def _epoch_times(cells: pa.Array) -> Array:
    if cells.type != pa.large_string():
        return _epoch_seconds(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    numbers = plain_numbers(cells)
    if np.isnan(numbers).any():
        numbers = plain_numbers(pc.replace_substring(cells, ",", "."))
    return _epoch_seconds(numbers)
