"""Progress and notices on stderr: bars on a terminal, plain lines in a log."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from sparsemc.execution.progress import Update, displaying, no_display
from sparsemc.execution.progress_lines import Lines, Standing, say
from sparsemc.options import Options, option

# A stage that is quicker than this is not worth a line.
_LEAST_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Display(Options):
    heading = "Running"

    quiet: bool = option(False, "Print no progress or notices.")
    json: bool = option(False, "Print the result as one JSON object.")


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
        standing, task = Standing(title), self.progress.add_task(title, total=None, detail="")

        def update(share: float | None, detail: str) -> None:
            standing.update(share, detail)
            told = ", ".join(filter(None, (detail, standing.time_left)))
            self.progress.update(task, total=None if share is None else 1, completed=share, detail=told)

        try:
            yield update
        finally:
            self.progress.remove_task(task)
        if standing.elapsed >= _LEAST_SECONDS:
            say(standing.finished())


@contextlib.contextmanager
def reporting(quiet: bool, prints_table: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("sparsemc"), _Notices()
    with contextlib.ExitStack() as stack:
        if quiet:
            stack.enter_context(displaying(no_display))
        else:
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
                stack.enter_context(displaying(Lines(_LEAST_SECONDS)))
        yield
