"""Ending a command on SIGTERM or Ctrl-C, wherever the signal finds it."""

import contextlib
import signal
import sys
from collections.abc import Iterator
from typing import Any

_RETRY_SECONDS = 0.01


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Raise SIGTERM as an exception, so that temporary files are removed.

    Python drops an exception that is raised inside a finalizer. So one of these, or of Ctrl-C, is raised
    again a moment later, and at the latest as the block ends.
    """
    dropped: list[int] = []
    usual_hook = sys.unraisablehook

    def stop(number: int, frame: object) -> None:
        sys.exit(128 + number)

    def note_dropped(unraisable: Any) -> None:
        if not isinstance(unraisable.exc_value, SystemExit | KeyboardInterrupt):
            usual_hook(unraisable)
            return
        dropped.append(signal.SIGTERM if isinstance(unraisable.exc_value, SystemExit) else signal.SIGINT)
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(dropped[-1]))
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)

    signal.signal(signal.SIGTERM, stop)
    sys.unraisablehook = note_dropped
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        # Only finalizers run from here on, so an exception could no longer set the exit status.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        sys.unraisablehook = usual_hook
    if dropped:
        sys.exit(128 + dropped[-1])
