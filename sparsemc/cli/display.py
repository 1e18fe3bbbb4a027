"""Progress and notices on stderr: bars on a terminal, plain lines in a log."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from sparsemc.execution.progress import Update, displaying
from sparsemc.options import Options, option
from sparsemc.summaries import printable

_SECONDS_BETWEEN_LINES = 10


@dataclass(frozen=True, kw_only=True)
class Display(Options):
    heading = "Running"

    quiet: bool = option(False, "Print no progress or notices.")
    json: bool = option(False, "Print the result as one JSON object.")


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


class _Notices(logging.Handler):
    """Says each notice once, though a job may fit or read twice."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = ("Note: " if record.levelno >= logging.WARNING else "") + record.getMessage()
        if message not in self._said:
            self._said.add(message)
            say(message)


def _finished(title: str, detail: str, started: float) -> None:
    say(f"{title}: done in {time.monotonic() - started:.1f} s" + (f" ({detail})" if detail else ""))


@contextlib.contextmanager
def _lines(title: str) -> Iterator[Update]:
    started = printed = time.monotonic()
    latest = ""

    def update(share: float | None, detail: str) -> None:
        nonlocal printed, latest
        latest = detail
        if time.monotonic() - printed > _SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            say(f"{title}: {detail}" + ("" if share is None else f" ({share:.0%})"))

    yield update
    _finished(title, latest, started)


class _Bars:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        texts = (TextColumn(field, markup=False) for field in ("{task.description}", "{task.fields[detail]}"))
        columns = next(texts), BarColumn(), TimeElapsedColumn(), next(texts)
        self.progress = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )

    @contextlib.contextmanager
    def __call__(self, title: str) -> Iterator[Update]:
        started, task = time.monotonic(), self.progress.add_task(title, total=None, detail="")
        fields = self.progress.tasks[-1].fields

        def update(share: float | None, detail: str) -> None:
            self.progress.update(task, total=None if share is None else 1, completed=share, detail=detail)

        try:
            yield update
        finally:
            self.progress.remove_task(task)
        _finished(title, fields["detail"], started)


@contextlib.contextmanager
def reporting(quiet: bool, prints_table: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("sparsemc"), _Notices()
    with contextlib.ExitStack() as stack:
        if not quiet:
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
            # Bars would be drawn over a table on the same terminal.
            if sys.stderr.isatty() and not (prints_table and sys.stdout.isatty()):
                bars = _Bars()
                stack.enter_context(bars.progress)
                stack.enter_context(displaying(bars))
            else:
                stack.enter_context(displaying(_lines))
        yield
