"""Short names for what a job was asked to do, by which it knows its own unfinished work."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from sparsemc import __version__


def fingerprint(*parts: Any, lasting: bool = False) -> str:
    """Unless it is `lasting`, it differs between versions of sparsemc."""
    text = repr((None if lasting else __version__, _plain(parts)))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _plain(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        return hashlib.sha256(np.ascontiguousarray(part).data).hexdigest()
    if dataclasses.is_dataclass(part):
        return type(part).__name__, [_plain(getattr(part, field.name)) for field in dataclasses.fields(part)]
    if isinstance(part, dict):
        return _plain(sorted(part.items()))
    return [_plain(member) for member in part] if isinstance(part, list | tuple) else part
