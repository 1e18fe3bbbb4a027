"""The commands that make and look after stored data."""

from pathlib import Path
from typing import Literal

import sparsemc as smc
from sparsemc.cli.app import app
from sparsemc.cli.options import LOG, RUNNING, Duration, Flag, LogColumns, Paths, Running
from sparsemc.cli.results import show
from sparsemc.cli.session import running


@app.command(sort_key=1)
def ingest(inputs: Paths, /, *, store: Path, log: LogColumns = LOG, run: Running = RUNNING) -> None:
    """Create a store, or append to one.

    Args:
        inputs: Files, or folders of them.
        store: The store's folder.
    """
    with running(run):
        summary = smc.ingest(inputs, store, **log.reading(store)).summary()
    show(summary, run.json)


@app.command(sort_key=8)
def split(
    data: Paths,
    /,
    *,
    train: Path,
    test: Path,
    share: float = 0.1,
    by: Literal["random", "time"] = "random",
    log: LogColumns = LOG,
    run: Running = RUNNING,
) -> None:
    """Split entries into a file to train on and one to test on.

    Args:
        data: A store, or input files.
        train: A .csv or .parquet file.
        test: Another.
        share: The share to test on.
        by: Draw those at random, or take the latest.
    """
    from sparsemc.jobs.split import write_split

    with running(run):
        written = write_split(
            data, train, test, run.overwrite, share=share, by=by, seed=run.seed, **log.reading(train)
        )
    show(written, run.json)


@app.command(sort_key=20)
def synth(
    *,
    out: Path,
    rows: int = 2000,
    cols: int = 500,
    entries: int | None = None,
    rank: int = 5,
    noise: float = 0.1,
    row_skew: float = 0.4,
    col_skew: float = 0.9,
    levels: int | None = None,
    run: Running = RUNNING,
) -> None:
    """Write a planted low-rank log of any size.

    Args:
        out: A .csv or .parquet file.
        rows: The number of rows.
        cols: The number of columns.
        entries: How many cells to observe, on average. By default, 50 a row, or a tenth of all if that is fewer.
        rank: The planted rank. An entry has variance 1.
        noise: The standard deviation of the noise.
        row_skew: How unevenly rows are sampled: the σ of their lognormal weights. 0 is uniform.
        col_skew: The same for columns.
        levels: Round the values to a rating scale from 1 to this.
    """
    shape = {"rows": rows, "cols": cols, "entries": entries, "row_skew": row_skew, "col_skew": col_skew}
    with running(run):
        made = smc.synth(
            out, rank=rank, noise=noise, levels=levels, seed=run.seed, overwrite=run.overwrite, **shape
        )
    show(made, run.json)


@app.command(sort_key=15)
def verify(path: Path, /, *, run: Running = RUNNING) -> None:
    """Read all of a store or model, and check it. Damage is exit status 4.

    Args:
        path: A store, a model, or a folder that `complete` wrote.
    """
    with running(run):
        found = smc.verify(path)
    show(found, run.json)


@app.command(sort_key=16)
def prune(
    path: Path, /, *, older_than: Duration = None, dry_run: Flag = False, run: Running = RUNNING
) -> None:
    """Remove what crashed writers left, and blocks that appends have replaced.

    Args:
        path: A store, a model, or a folder that `complete` wrote.
        older_than: Spare whatever was written or replaced more recently than this. By default 1d.
        dry_run: Only count.
    """
    with running(run):
        found = smc.prune(path, dry_run=dry_run, **({} if older_than is None else {"older_than": older_than}))
    show(found, run.json)
