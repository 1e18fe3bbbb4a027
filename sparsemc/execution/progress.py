"""Progress of long work. The library is silent unless a display is installed."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TypeAlias

# Takes the share done, where it is known, and a few words on the state of the work.
Update: TypeAlias = Callable[[float | None, str], None]
Display: TypeAlias = Callable[[str], AbstractContextManager[Update]]

_display: ContextVar[Display | None] = ContextVar("sparsemc_display", default=None)


def stage(title: str) -> AbstractContextManager[Update]:
    """Announce a stage of work, and return the function that reports on it."""
    display = _display.get()
    return display(title) if display else contextlib.nullcontext(lambda share, detail: None)


@contextlib.contextmanager
def displaying(display: Display | None) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
