"""The commands that answer from a model."""

import functools
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import sparsemc as smc
from sparsemc.cli.app import app
from sparsemc.cli.options import (
    ENTRIES,
    RUNNING,
    EntryColumns,
    Flag,
    Paths,
    Repeatable,
    Running,
)
from sparsemc.cli.results import show
from sparsemc.cli.session import running, table_command


@app.command(sort_key=4)
def predict(
    model: Path,
    pairs: Paths | None = None,
    /,
    *,
    out: Path | None = None,
    missing: Flag = False,
    history: Path | None = None,
    columns: EntryColumns = ENTRIES,
    run: Running = RUNNING,
) -> None:
    """Predict the value of each pair of ids.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        pairs: Files of row and column ids.
        out: A .csv or .parquet file. By default, CSV on stdout.
        missing: In place of PAIRS, predict every unobserved cell.
        history: A file of entries. Its rows are folded in from them, without a refit.
    """
    job = functools.partial(
        smc.predict, model, pairs, missing=missing, history=history, **columns.reading(out)
    )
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
    columns: EntryColumns = ENTRIES,
    run: Running = RUNNING,
) -> None:
    """List each row's best unseen columns.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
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
        functools.partial(smc.recommend, model, history=history, **choices, **columns.reading(out)), out, run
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
    run: Running = RUNNING,
) -> None:
    """List the columns most like a column.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        to: A column id. Repeat it for several.
        top: The length of each list.
        out: A .csv or .parquet file. By default, CSV on stdout.
        allow: A file of column ids, one a line. Only these are offered.
        deny: A file of column ids that are never offered.
    """
    table_command(functools.partial(smc.similar, model, to, top=top, allow=allow, deny=deny), out, run)


@app.command(sort_key=9)
def export(model: Path, /, *, out: Path, ranking: Flag = False, run: Running = RUNNING) -> None:
    """Write a model's factors with their ids, as rows.parquet and cols.parquet.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        out: The folder for the two files.
        ranking: Write the factors that `recommend` ranks by, where the model has those beside its values.
    """
    with running(run):
        written = smc.export(model, out, ranking=ranking, overwrite=run.overwrite)
    show(written, run.json)
