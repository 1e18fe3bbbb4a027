"""Taking parts out of the store again: for a refused candidate, or a rollback."""

import dataclasses
from collections.abc import Callable

from sparsemc.matrix.matrix import stored_ids
from sparsemc.nights.aside import set_aside
from sparsemc.nights.contents import arranged
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger, Part, Run
from sparsemc.nights.surveys import by_part


def go_back(home: Home, ledger: Ledger, to: Run, reason: Callable[[Part], str | None]) -> list[Part]:
    """Commit the ledger with the store as a run had it, and return the parts set aside.

    A later part for which there is no `reason` waits to be taken again.
    """
    old = home.snapshot
    assert old is not None
    segments, ids = by_part(old.segments), stored_ids(home.store, old.segments, (old.row_type, old.col_type))
    later = []
    for part in ledger.parts:
        if part.status == "taken" and part.name in segments and (part.run is None or part.run > to.number):
            copied = set_aside(home, part, segments[part.name], ids, reason(part) or "")
            later.append(copied if copied.reason else dataclasses.replace(copied, status="waiting"))
    # A table's removals are found again, on the next night.
    kept = (p for p in ledger.parts if p.lines or not p.replaces or (p.run or 0) <= to.number)
    ledger = dataclasses.replace(ledger, parts=tuple(kept)).with_parts(later, in_place=True)
    model = home.model(to)
    with home.transaction() as transaction:
        snapshot = arranged(transaction, old, ledger, to.choices.window, model.event_weights)
        snapshot = dataclasses.replace(snapshot, row_type=model.row_ids.type, col_type=model.col_ids.type)
        home.commit(ledger, snapshot, transaction)
    return [part for part in later if part.status == "aside"]
