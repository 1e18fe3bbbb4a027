"""Progress of long work. The library is silent unless a display is installed."""

import contextlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TypeAlias

# Takes the share done, where it is known, and a few words on the state of the work.
Update: TypeAlias = Callable[[float | None, str], None]
Display: TypeAlias = Callable[[str], AbstractContextManager[Update]]

_display: ContextVar[Display | None] = ContextVar("sparsemc_display", default=None)
_seconds: ContextVar[dict[str, float] | None] = ContextVar("sparsemc_seconds", default=None)


@contextlib.contextmanager
def stage(title: str) -> Iterator[Update]:
    """Announce a stage of work, and yield the function that reports on it."""
    display, seconds, started = _display.get(), _seconds.get(), time.monotonic()
    before = sum(seconds.values()) if seconds else 0
    with display(title) if display else contextlib.nullcontext(lambda share, detail: None) as update:
        yield update
    if seconds is not None:
        inner = sum(seconds.values()) - before
        seconds[title] = seconds.get(title, 0) + time.monotonic() - started - inner


@contextlib.contextmanager
def timing() -> Iterator[dict[str, float]]:
    """Yield a dict that gathers the seconds of each stage, less those of the stages inside it."""
    token = _seconds.set(seconds := dict[str, float]())
    try:
        yield seconds
    finally:
        _seconds.reset(token)


@contextlib.contextmanager
def displaying(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
