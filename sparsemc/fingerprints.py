"""Short names for what a job was asked to do, by which it knows its own unfinished work."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from sparsemc import __version__


def fingerprint(*parts: Any, lasting: bool = False) -> str:
    """Unless it is `lasting`, it differs between versions of sparsemc.

    A record counts by its fields that are not at their defaults, so a new field or class name changes nothing.
    """
    text = repr((None if lasting else __version__, _plain(parts)))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _plain(part: Any) -> Any:
    """Return Python's own numbers, text and lists, whose spelling does not change."""
    if isinstance(part, np.ndarray):
        return hashlib.sha256(np.ascontiguousarray(part).data).hexdigest()
    if isinstance(part, np.generic):
        return part.item()
    if dataclasses.is_dataclass(part):
        fields = {f.name: (_plain(getattr(part, f.name)), _default(f)) for f in dataclasses.fields(part)}
        return sorted([name, value] for name, (value, default) in fields.items() if value != default)
    if isinstance(part, dict):
        return _plain(sorted(part.items()))
    if isinstance(part, list | tuple):
        return [_plain(member) for member in part]
    return part if isinstance(part, str | bytes | int | float | None) else str(part)


def _default(field: "dataclasses.Field[Any]") -> Any:
    return _plain(field.default if field.default_factory is dataclasses.MISSING else field.default_factory())
