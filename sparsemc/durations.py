"""Lengths of time, as the command and the library both take them."""

import re
from datetime import timedelta

from sparsemc.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800, "y": 31557600}


def as_seconds(length: float | str | timedelta, flag: str) -> float:
    """Return a length such as "90d" or "inf" in seconds. `flag` names its option in an error."""
    if not isinstance(length, str):
        return length.total_seconds() if isinstance(length, timedelta) else length
    if not (match := re.fullmatch(r"(inf|\d+\.?\d*) ?([smhdwy]?)", length.strip().lower())):
        raise InputError(f"{flag} must be a length of time like 90m, 12h, 7d, 2w or 1y, not {length!r}.")
    return float(match[1]) * _SECONDS.get(match[2], 1)
