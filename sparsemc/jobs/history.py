"""Looking back at a nightly home's runs, and going back to one."""

import dataclasses

from sparsemc.errors import InputError
from sparsemc.figures import Figures
from sparsemc.home.home import Home, changing_home
from sparsemc.home.ledger import Ledger
from sparsemc.home.undoing import go_back
from sparsemc.store.locations import Address


def history(home: Address) -> Figures:
    """Return a home's `runs`, oldest first, which of them is `current`, and the files `set_aside`."""
    found = Home(home)
    ledger = found.ledger
    aside = [
        Figures(
            file=part.path,
            lines=part.lines,
            status=part.status,
            reason=part.reason,
            copy=str(found.root / "aside" / part.copy) if part.copy else None,
        )
        for part in ledger.parts
        if part.status != "taken"
    ]
    return Figures(
        current=ledger.current.number if ledger.current else None, runs=run_records(ledger), set_aside=aside
    )


def run_records(ledger: Ledger) -> list[Figures]:
    return [
        Figures(
            run=run.number,
            time=run.time,
            status=run.status,
            kept=bool(run.folder),
            **run.figures,
            reasons=run.reasons,
        )
        for run in ledger.runs
    ]


def rollback(home: Address, *, to: int | None = None) -> Figures:
    """Make the run before the current one, or run `to`, current again. The files of the runs undone are set aside."""
    with changing_home(home) as found:
        ledger = found.ledger
        earlier = {run.number: run for run in ledger.kept[:-1]}
        if not earlier:
            raise InputError(
                f"{home} keeps no run before its current one, so there is nothing to go back to."
            )
        if (target := earlier.get(max(earlier) if to is None else to)) is None:
            raise InputError(
                f"--to must be one of the earlier runs that are kept: {', '.join(map(str, earlier))}."
            )
        undone = [
            run.number for run in ledger.runs if run.status == "published" and run.number > target.number
        ]
        runs = (
            dataclasses.replace(r, status="undone", folder="") if r.number in undone else r
            for r in ledger.runs
        )
        aside = go_back(
            found,
            dataclasses.replace(ledger, runs=tuple(runs)),
            target,
            lambda part: f"Run {part.run} was rolled back." if part.run else None,
        )
    return Figures(
        run=target.number, undone=undone, set_aside=list(dict.fromkeys(part.path for part in aside))
    )
