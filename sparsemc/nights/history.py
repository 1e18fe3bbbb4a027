"""Looking back at a nightly home's runs, and going back to one."""

import dataclasses

from sparsemc.advice import worded
from sparsemc.errors import InputError
from sparsemc.nights.contents import reclaim
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger
from sparsemc.nights.undoing import go_back
from sparsemc.summaries import Summary


def history(home: Home) -> Summary:
    """Return a home's `runs`, oldest first, which of them is `current`, and the files `set_aside`."""
    ledger = home.ledger
    aside = [
        Summary(
            file=part.path,
            lines=part.lines,
            status=part.status,
            reason=worded(part.reason),
            copy=str(home.root / "aside" / part.copy) if part.copy else None,
        )
        for part in ledger.parts
        if part.status != "taken"
    ]
    return Summary(
        current=ledger.current.number if ledger.current else None, runs=run_records(ledger), set_aside=aside
    )


def run_records(ledger: Ledger) -> list[Summary]:
    return [
        Summary(
            run=run.number,
            time=run.time,
            status=run.status,
            kept=bool(run.folder),
            **run.figures,
            reasons=run.reasons,
        )
        for run in ledger.runs
    ]


def roll_back(home: Home, to: int | None) -> Summary:
    """Make the run before the current one, or run `to`, current again."""
    ledger = home.ledger
    earlier = {run.number: run for run in ledger.kept[:-1]}
    if not earlier:
        raise InputError(
            f"{home.root} keeps no run before its current one, so there is nothing to go back to."
        )
    if (target := earlier.get(max(earlier) if to is None else to)) is None:
        raise InputError(
            f"--to must be one of the earlier runs that are kept: {', '.join(map(str, earlier))}."
        )
    undone = [run.number for run in ledger.runs if run.status == "published" and run.number > target.number]
    runs = (
        dataclasses.replace(r, status="undone", folder="", holdings={}) if r.number in undone else r
        for r in ledger.runs
    )
    ledger = dataclasses.replace(ledger, runs=tuple(runs))
    aside = go_back(
        home, ledger, target, lambda part: f"Run {part.run} was rolled back." if part.run else None
    )
    reclaim(home)
    return Summary(
        run=target.number, undone=undone, set_aside=list(dict.fromkeys(part.path for part in aside))
    )
