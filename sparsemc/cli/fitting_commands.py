"""The commands that measure data and fit models."""

from pathlib import Path
from typing import Literal

import sparsemc as smc
from sparsemc.cli.app import app
from sparsemc.cli.options import (
    ENTRIES,
    FITTING,
    LOG,
    RUNNING,
    EntryColumns,
    Fitting,
    Flag,
    LogColumns,
    Paths,
    Running,
    given,
)
from sparsemc.cli.results import brief, show, with_sizes
from sparsemc.cli.session import running


@app.command(sort_key=0)
def complete(
    inputs: Paths,
    /,
    *,
    out: Path,
    top: int = 10,
    split: Literal["random", "time"] | None = None,
    plan: Flag = False,
    fitting: Fitting = FITTING,
    log: LogColumns = LOG,
    run: Running = RUNNING,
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
    options = given(fitting) | log.reading(out)
    with running(run):
        summary = smc.complete(
            inputs, out, top=top, split=split, seed=run.seed, overwrite=run.overwrite, **options
        )
    show(summary if run.json else brief(summary) | {"results": str(out)}, run.json)


@app.command(sort_key=2)
def diagnose(
    data: Paths,
    /,
    *,
    model: Path | None = None,
    rank: int | None = None,
    noise: float = 0.0,
    largest: float | None = None,
    max_norm: Flag = False,
    alpha: float | None = None,
    log: LogColumns = LOG,
    run: Running = RUNNING,
) -> None:
    """Measure how unevenly the entries are sampled, and what that allows.

    Args:
        data: A store, or input files.
        model: A model of these data, whose coherence and rank are then used.
        rank: The rank that the bounds assume. By default the model's, or 1.
        noise: The noise's standard deviation that they assume.
        largest: The largest entry that they assume. By default, the largest observed.
        max_norm: Also give the parameters and bounds of the max-norm theorems.
        alpha: The max norm that those assume. By default √rank times the largest entry.
    """
    with running(run):
        found = smc.diagnose(
            data,
            model=model,
            rank=rank,
            noise=noise,
            largest=largest,
            max_norm=max_norm,
            alpha=alpha,
            seed=run.seed,
            **log.reading(),
        )
    show(found, run.json)


@app.command(sort_key=3)
def fit(
    data: Paths,
    /,
    *,
    model: Path,
    plan: Flag = False,
    fitting: Fitting = FITTING,
    log: LogColumns = LOG,
    run: Running = RUNNING,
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
            data, model, log.reading(model), seed=run.seed, overwrite=run.overwrite, **given(fitting)
        )
    show(summary, run.json)


@app.command(sort_key=7)
def evaluate(model: Path, test: Paths, /, *, columns: EntryColumns = ENTRIES, run: Running = RUNNING) -> None:
    """Measure a model on test entries, beside baselines.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        test: A store, or input files.
    """
    with running(run):
        found = smc.evaluate(model, test, **columns.reading())
    show(found, run.json)


def _show_plan(data: list[Path], fitting: Fitting, log: LogColumns, run: Running) -> None:
    options = {name: option for name, option in given(fitting).items() if name not in ("max_iter", "tol")}
    with running(run):
        found = smc.plan(data, **options, **log.reading())
    show(found if run.json else with_sizes(found), run.json)
