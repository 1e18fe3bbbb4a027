"""The commands. The library is imported only once one runs, so that `--help` is quick."""

import functools
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import sparsemc as smc
from sparsemc.cli.options import Duration, EntryColumns, Fitting, Flag, LogColumns, Repeatable, Running, given
from sparsemc.cli.results import brief, show, with_sizes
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
_ENTRIES = EntryColumns()


@app.command(sort_key=0)
def complete(
    inputs: Paths,
    /,
    *,
    out: Path,
    top: int = 10,
    split: Literal["random", "time"] | None = None,
    plan: Flag = False,
    fitting: Fitting = _FITTING,
    log: LogColumns = _LOG,
    run: Running = _RUNNING,
) -> None:
    """The main job: ingest, diagnose, validate, fit, and write the results.

    Args:
        inputs: Files, folders of them, or a store.
        out: The folder for the results.
        plan: Print the memory, disk and passes that a fit needs, and stop.
        top: The length of each row's list in top.parquet.
        split: How to hold entries out to validate. By default by time for timed events, and else at random.
    """
    if plan:
        _show_plan(inputs, fitting, log, run)
        return
    options = given(fitting) | log.reading()
    with running(run):
        summary = smc.complete(
            inputs, out, top=top, split=split, seed=run.seed, overwrite=run.overwrite, **options
        )
    show(summary if run.json else brief(summary) | {"results": str(out)}, run.json)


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
    plan: Flag = False,
    fitting: Fitting = _FITTING,
    log: LogColumns = _LOG,
    run: Running = _RUNNING,
) -> None:
    """Fit a model and save it.

    Args:
        data: A store, or input files.
        model: The folder for the model.
        plan: Print the memory, disk and passes that it needs, and stop.
    """
    if plan:
        _show_plan(data, fitting, log, run)
        return
    from sparsemc.jobs.fit import fit_and_save

    with running(run):
        summary = fit_and_save(
            data, model, log.reading(), seed=run.seed, overwrite=run.overwrite, **given(fitting)
        )
    show(summary, run.json)


@app.command(sort_key=4)
def predict(
    model: Path,
    pairs: Paths | None = None,
    /,
    *,
    out: Path | None = None,
    missing: Flag = False,
    history: Path | None = None,
    columns: EntryColumns = _ENTRIES,
    run: Running = _RUNNING,
) -> None:
    """Predict the value of each pair of ids.

    Args:
        model: A model, or a folder that `complete` wrote.
        pairs: Files of row and column ids.
        out: A .csv or .parquet file. By default, CSV on stdout.
        missing: In place of PAIRS, predict every unobserved cell.
        history: A file of entries. Its rows are folded in from them, without a refit.
    """
    job = functools.partial(smc.predict, model, pairs, missing=missing, history=history, **columns.reading())
    table_command(job, out, run)


@app.command(sort_key=5)
def recommend(
    model: Path,
    /,
    *,
    top: int = 10,
    rows: Annotated[Repeatable, Parameter(name="--for")] = None,
    out: Path | None = None,
    by: Literal["rank", "value"] | None = None,
    include_seen: Flag = False,
    allow: Path | None = None,
    deny: Path | None = None,
    history: Path | None = None,
    columns: EntryColumns = _ENTRIES,
    run: Running = _RUNNING,
) -> None:
    """List each row's best unseen columns.

    Args:
        model: A model, or a folder that `complete` wrote.
        top: The length of each list.
        rows: A row id. Repeat it for several. By default all rows, or with --history all of its rows.
        out: A .csv or .parquet file, or a folder for the workers to write parts in. By default, CSV on stdout.
        by: Order by predicted value, where the model would go by rank.
        include_seen: Offer a row the columns that it has too.
        allow: A file of column ids, one a line. Only these are offered.
        deny: A file of column ids that are never offered.
        history: A file of entries. Its rows are folded in from them, without a refit.
    """
    choices: dict[str, Any] = {
        "top": top,
        "rows": rows,
        "by": by,
        "include_seen": include_seen,
        "allow": allow,
        "deny": deny,
    }
    table_command(
        functools.partial(smc.recommend, model, history=history, **choices, **columns.reading()), out, run
    )


@app.command(sort_key=6)
def similar(
    model: Path,
    /,
    *,
    to: Repeatable,
    top: int = 10,
    out: Path | None = None,
    allow: Path | None = None,
    deny: Path | None = None,
    run: Running = _RUNNING,
) -> None:
    """List the columns most like a column.

    Args:
        model: A model, or a folder that `complete` wrote.
        to: A column id. Repeat it for several.
        top: The length of each list.
        out: A .csv or .parquet file. By default, CSV on stdout.
        allow: A file of column ids, one a line. Only these are offered.
        deny: A file of column ids that are never offered.
    """
    table_command(functools.partial(smc.similar, model, to, top=top, allow=allow, deny=deny), out, run)


@app.command(sort_key=7)
def evaluate(
    model: Path, test: Paths, /, *, columns: EntryColumns = _ENTRIES, run: Running = _RUNNING
) -> None:
    """Measure a model on test entries, beside baselines.

    Args:
        model: A model, or a folder that `complete` wrote.
        test: A store, or input files.
    """
    with running(run):
        found = smc.evaluate(model, test, **columns.reading())
    show(found, run.json)


@app.command(sort_key=8)
def split(
    data: Paths,
    /,
    *,
    train: Path,
    test: Path,
    share: float = 0.1,
    by: Literal["random", "time"] = "random",
    log: LogColumns = _LOG,
    run: Running = _RUNNING,
) -> None:
    """Split entries into a file to train on and one to test on.

    Args:
        data: A store, or input files.
        train: A .csv or .parquet file.
        test: Another.
        share: The share to test on.
        by: Draw those at random, or take the latest.
    """
    from sparsemc.jobs.export import write_split

    with running(run):
        written = write_split(
            data, train, test, run.overwrite, share=share, by=by, seed=run.seed, **log.reading()
        )
    show(written, run.json)


@app.command(sort_key=9)
def export(model: Path, /, *, out: Path, ranking: Flag = False, run: Running = _RUNNING) -> None:
    """Write a model's factors with their ids, as rows.parquet and cols.parquet.

    Args:
        model: A model, or a folder that `complete` wrote.
        out: The folder for the two files.
        ranking: Write the factors that `recommend` ranks by, where the model has those beside its values.
    """
    with running(run):
        written = smc.export(model, out, ranking=ranking, overwrite=run.overwrite)
    show(written, run.json)


@app.command(sort_key=15)
def verify(path: Path, /, *, run: Running = _RUNNING) -> None:
    """Read all of a store or model, and check it. Damage is exit status 4.

    Args:
        path: A store, a model, or a folder that `complete` wrote.
    """
    with running(run):
        found = smc.verify(path)
    show(found, run.json)


@app.command(sort_key=16)
def prune(
    path: Path, /, *, older_than: Duration = None, dry_run: Flag = False, run: Running = _RUNNING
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


def _show_plan(data: list[Path], fitting: Fitting, log: LogColumns, run: Running) -> None:
    options = {name: option for name, option in given(fitting).items() if name not in ("max_iter", "tol")}
    with running(run):
        found = smc.plan(data, **options, **log.reading())
    show(found if run.json else with_sizes(found), run.json)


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
