"""Progress of long work. Unless another display is installed, slow stages are told where a person is watching."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

from sparsemc.execution.progress_lines import FIRST_SECONDS, Lines

# Takes the share done, where it is known, and a few words on the state of the work.
Update: TypeAlias = Callable[[float | None, str], None]
Display: TypeAlias = Callable[[str], AbstractContextManager[Update]]

SLOW_STAGES = Lines(FIRST_SECONDS)


def no_display(_title: str) -> AbstractContextManager[Update]:
    return contextlib.nullcontext(lambda share, detail: None)


@dataclass
class _Passes:
    """A stage's share, counted by the visits of its passes."""

    update: Update
    expected: int
    begun: int = 0
    visits: int = 0
    visited: int = 0


_display: ContextVar[Display | None] = ContextVar("sparsemc_display", default=None)
_seconds: ContextVar[dict[str, float] | None] = ContextVar("sparsemc_seconds", default=None)
_passes: ContextVar[_Passes | None] = ContextVar("sparsemc_passes", default=None)


def _usual_display() -> Display:
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return SLOW_STAGES if is_watched else no_display


@contextlib.contextmanager
def stage(title: str) -> Iterator[Update]:
    """Announce a stage of work, and yield the function that reports on it."""
    display, seconds, started = _display.get() or _usual_display(), _seconds.get(), time.monotonic()
    before = sum(seconds.values()) if seconds else 0
    with display(title) as update:
        yield update
    if seconds is not None:
        inner = sum(seconds.values()) - before
        seconds[title] = seconds.get(title, 0) + time.monotonic() - started - inner


@contextlib.contextmanager
def stage_of_passes(title: str, expected: int) -> Iterator[None]:
    """Announce a stage that is so many passes, which then report on it themselves."""
    with stage(title) as update:
        token = _passes.set(_Passes(update, expected))
        try:
            yield
        finally:
            _passes.reset(token)


def note_pass(visits: int) -> None:
    if passes := _passes.get():
        passes.begun, passes.visits, passes.visited = passes.begun + 1, visits, 0


def note_visit() -> None:
    if passes := _passes.get():
        passes.visited += 1
        passes.update(min((passes.begun - 1 + passes.visited / passes.visits) / passes.expected, 1), "")


@contextlib.contextmanager
def timing() -> Iterator[dict[str, float]]:
    """Yield a dict that gathers the seconds of each stage, less those of the stages inside it."""
    token = _seconds.set(seconds := dict[str, float]())
    try:
        yield seconds
    finally:
        _seconds.reset(token)


@contextlib.contextmanager
def displaying(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
