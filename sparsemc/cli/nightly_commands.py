"""The commands of a nightly home."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import sparsemc as smc
from sparsemc.cli.app import app
from sparsemc.cli.display import say
from sparsemc.cli.options import (
    FITTING,
    LOG,
    RUNNING,
    Duration,
    Fitting,
    Flag,
    LogColumns,
    Paths,
    Running,
    given,
)
from sparsemc.cli.results import show
from sparsemc.cli.session import running


@app.command(sort_key=10)
def nightly(
    inputs: Paths,
    /,
    *,
    home: Path,
    top: int | None = None,
    keep: int | None = None,
    window: Duration = None,
    deny: Path | None = None,
    accept: Annotated[list[Path] | None, Parameter(negative="", consume_multiple=False)] = None,
    forget: Path | None = None,
    forget_cols: Path | None = None,
    retune: Flag = False,
    force: Flag = False,
    require_new: Flag = False,
    fitting: Fitting = FITTING,
    log: LogColumns = LOG,
    run: Running = RUNNING,
) -> None:
    """Take in what is new, refit, and publish if the gate agrees. A refusal is exit status 3.

    The method and its options, --top, --keep, --window and --deny last until they are given again.

    Args:
        inputs: Files, or folders of them.
        home: The folder for the store and the runs.
        top: The length of each row's list. At first 10.
        keep: How many published runs to keep. At first 7.
        window: Use only entries this close in time to the latest, such as 90d. inf is all.
        deny: A file of column ids that top.parquet never lists.
        accept: A file that was set aside, to take in after all. Repeat it for several.
        forget: A file of row ids to erase from the store and all runs, and to keep out.
        forget_cols: The same for column ids.
        retune: Choose the method's options afresh, and fit from cold.
        force: Publish the candidate even if it compares badly.
        require_new: Fail with exit status 2 if nothing is new.
    """
    options: dict[str, Any] = {
        "top": top,
        "keep": keep,
        "window": window,
        "deny": deny,
        "accept": accept or (),
    }
    options |= {"forget": forget, "forget_cols": forget_cols, "retune": retune, "force": force}
    try:
        with running(run):
            result = smc.nightly(
                inputs,
                home,
                require_new=require_new,
                seed=run.seed,
                **options,
                **given(fitting),
                **log.reading(home),
            )
    except smc.RefusedError as refusal:
        _show_night(refusal.result, run)
        raise
    _show_night(result, run)


def _show_night(result: dict[str, Any], run: Running) -> None:
    if run.quiet:  # so that cron mails them
        for warning in result.get("warnings", ()):
            say(f"Warning: {warning}")
    # Those have been said on stderr.
    show(
        {
            name: figure
            for name, figure in result.items()
            if run.json or name not in ("notes", "reasons", "warnings")
        },
        run.json,
    )


@app.command(sort_key=11)
def history(home: Path, /, *, run: Running = RUNNING) -> None:
    """List a home's runs, and the files that are set aside.

    Args:
        home: The folder that `nightly` keeps.
    """
    with running(run):
        found = smc.history(home)
    if not run.json:
        unshown = ("reasons", "method", "baseline_rmse", "baseline_log_loss", "baseline_ndcg", "recent_ndcg")
        refusals = [{"run": one["run"], "reason": reason} for one in found.runs for reason in one["reasons"]]
        runs = [{name: figure for name, figure in one.items() if name not in unshown} for one in found.runs]
        aside = [
            {name: one[name] for name in ("file", "lines", "status", "reason")} for one in found.set_aside
        ]
        found |= {"runs": runs, "set_aside": aside, "refusals": refusals}
    show(found, run.json)


@app.command(sort_key=12)
def rollback(home: Path, /, *, to: int | None = None, run: Running = RUNNING) -> None:
    """Make an earlier run current again, and set aside the files of the runs after it.

    Args:
        home: The folder that `nightly` keeps.
        to: The run's number. By default, the one before the current.
    """
    with running(run):
        found = smc.rollback(home, to=to)
    show(found, run.json)
