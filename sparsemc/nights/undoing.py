"""Taking a home's data back to what a run had, for a rollback or a refused model."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable

from sparsemc.nights.contents import arranged
from sparsemc.nights.home import Home
from sparsemc.nights.intake.aside import set_aside
from sparsemc.nights.ledger import Ledger, Part, Run
from sparsemc.nights.lines.edits import edited
from sparsemc.nights.lines.log import LineLog
from sparsemc.nights.lines.sets import by_segment, union


def go_back(home: Home, ledger: Ledger, to: Run, reason: Callable[[Part], str | None]) -> list[Part]:
    """Commit the ledger with the store as a run had it, and return the parts set aside.

    A later part for which there is no `reason` waits to be taken again.
    """
    old, holdings = home.snapshot, home.holdings(to)
    assert old is not None
    later = [
        part for part in ledger.parts if part.status == "taken" and (part.run or to.number + 1) > to.number
    ]
    log, ids, batches = (
        LineLog(home.store, old.segments),
        home.ids,
        defaultdict[tuple[str, int], list[Part]](list),
    )
    for part in later:
        batches[part.dataset, part.batch].append(part)
    copies = []
    for parts in batches.values():
        is_news = any(part.drops or not home.lines(part.holds) <= holdings.held for part in parts)
        for part in parts:
            lines, why = home.lines(part.holds), reason(part)
            if part.in_table:
                # The table is read again, with these lines left out.
                lines = lines - holdings.held if why and part.is_active else lines - lines
            if is_news and lines:
                part = dataclasses.replace(
                    part, status="aside" if why else "waiting", reason=why or "", may_replace=part.drops
                )
                copies.append(set_aside(home, log, ids, part, lines, lines))
    # What changed nothing, and a table's removals, are found again on the next night.
    noted = {part.name for part in copies if not part.in_table}
    ledger = ledger.to_read_again([part for part in later if part.name not in noted])
    restored = [part for part in ledger.parts if (part.retired_in or 0) > to.number]
    ledger = ledger.with_parts(
        dataclasses.replace(part, retired_in=None, stays=False) for part in restored
    ).with_parts(copies)

    segments = [segment for segment in old.segments if segment.number < to.next_segment]
    stored = union(
        own for number, own in by_segment(home.lines(ledger.stored)).items() if number < to.next_segment
    )
    ledger = dataclasses.replace(ledger, holdings=to.holdings, stored=home.record(stored))
    model, changed = home.model(to), by_segment(home.holdings().counted ^ holdings.counted)
    with home.transaction() as transaction:
        segments, _ = edited(transaction, segments, changed, stored, holdings.counted)
        snapshot = arranged(transaction, old, segments, ledger, to.choices.window, model.event_weights)
        snapshot = dataclasses.replace(snapshot, row_type=model.row_ids.type, col_type=model.col_ids.type)
        home.commit(ledger, snapshot, transaction)
    return [part for part in copies if part.status == "aside"]
