"""What every command does around its work."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import sparsemc as smc
from sparsemc.cli.display import reporting
from sparsemc.cli.options import Running
from sparsemc.cli.results import show


@contextlib.contextmanager
def running(run: Running, prints_table: bool = False) -> Iterator[None]:
    place = smc.runtime(
        threads=run.threads,
        workers=run.workers,
        scheduler=run.scheduler,
        memory=run.memory,
        scratch=run.scratch,
        worker_wait=run.worker_wait,
    )
    with reporting(run.quiet, prints_table), place:
        yield


def table_command(job: Callable[..., Any], out: Path | None, run: Running) -> None:
    """Run a job whose result is a table, which goes to `out` or else to stdout."""
    with running(run, prints_table=out is None):
        result = job(out=out or (None if run.json else sys.stdout.buffer), overwrite=run.overwrite)
    if out:
        show(result, run.json)
    elif run.json:
        show({"lines": len(result), "table": result.to_pylist()}, as_json=True)
