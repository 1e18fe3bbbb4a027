"""The commands. The library is imported only once one runs, so that `--help` is quick."""

import functools
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import sparsemc as smc
from sparsemc.cli.options import EntryColumns, Fitting, LogColumns, PairColumns, Running, given
from sparsemc.cli.results import show
from sparsemc.cli.session import running, table_command

app = App(
    name="sparsemc",
    help="Matrix completion for data too big for memory.",
    version=smc.__version__,
    help_format="plaintext",
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)

Paths = Annotated[list[Path], Parameter(negative="")]
_LOG, _FITTING, _RUNNING = LogColumns(), Fitting(), Running()
_ENTRIES, _PAIRS = EntryColumns(), PairColumns()


@app.command(sort_key=0)
def complete(
    inputs: Paths,
    /,
    *,
    out: Path,
    fitting: Fitting = _FITTING,
    log: LogColumns = _LOG,
    run: Running = _RUNNING,
) -> None:
    """The main job: ingest, diagnose, validate, fit, and write the results.

    Args:
        inputs: Files, folders of them, or a store.
        out: The folder for the results.
    """
    with running(run):
        summary = smc.complete(
            inputs, out, seed=run.seed, overwrite=run.overwrite, **given(fitting), **log.reading()
        )
    brief = {name: summary[name] for name in ("rows", "cols", "entries", "duplicates", "method", "rank")}
    brief |= {"sampling": summary.diagnosis.meaning, "held_out": summary.validation, "results": str(out)}
    show(summary if run.json else brief, run.json)


@app.command(sort_key=1)
def ingest(inputs: Paths, /, *, store: Path, log: LogColumns = _LOG, run: Running = _RUNNING) -> None:
    """Create a store, or append to one.

    Args:
        inputs: Files, or folders of them.
        store: The store's folder.
    """
    with running(run):
        summary = smc.ingest(inputs, store, **log.reading()).summary()
    show(summary, run.json)


@app.command(sort_key=2)
def diagnose(
    data: Paths,
    /,
    *,
    rank: int = 1,
    noise: float = 0.0,
    largest: float | None = None,
    log: LogColumns = _LOG,
    run: Running = _RUNNING,
) -> None:
    """Measure how unevenly the entries are sampled, and what that allows.

    Args:
        data: A store, or input files.
        rank: The rank that the error bound assumes.
        noise: The noise's standard deviation that it assumes.
        largest: The largest entry that it assumes. By default, the largest observed.
    """
    with running(run):
        found = smc.diagnose(data, rank=rank, noise=noise, largest=largest, seed=run.seed, **log.reading())
    show(found, run.json)


@app.command(sort_key=3)
def fit(
    data: Paths,
    /,
    *,
    model: Path,
    fitting: Fitting = _FITTING,
    log: LogColumns = _LOG,
    run: Running = _RUNNING,
) -> None:
    """Fit a model and save it.

    Args:
        data: A store, or input files.
        model: The folder for the model.
    """
    from sparsemc.jobs.fit import fit_and_save

    with running(run):
        summary = fit_and_save(
            data, model, log.reading(), seed=run.seed, overwrite=run.overwrite, **given(fitting)
        )
    show(summary, run.json)


@app.command(sort_key=4)
def predict(
    model: Path,
    pairs: Paths,
    /,
    *,
    out: Path | None = None,
    columns: PairColumns = _PAIRS,
    run: Running = _RUNNING,
) -> None:
    """Predict the value of each pair of ids.

    Args:
        model: A model, or a folder that `complete` wrote.
        pairs: Files of row and column ids.
        out: A .csv or .parquet file. By default, CSV on stdout.
    """
    table_command(functools.partial(smc.predict, model, pairs, **columns.reading()), out, run)


@app.command(sort_key=7)
def evaluate(
    model: Path, test: Paths, /, *, columns: EntryColumns = _ENTRIES, run: Running = _RUNNING
) -> None:
    """Measure a model's errors on test entries, beside a baseline's.

    Args:
        model: A model, or a folder that `complete` wrote.
        test: A store, or input files.
    """
    with running(run):
        found = smc.evaluate(model, test, **columns.reading())
    show(found, run.json)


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
    run: Running = _RUNNING,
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
