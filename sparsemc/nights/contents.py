"""Making the store hold what the ledger says: the lines that count, within the window, and no needless others."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sparsemc.errors import InputError
from sparsemc.ingestion.build.selection import Selection
from sparsemc.ingestion.build.sorting import lines_by_row, sort_log
from sparsemc.ingestion.events import Weights
from sparsemc.ingestion.ingest import changes_weights
from sparsemc.matrix.times import believable_span
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger
from sparsemc.nights.lines.edits import edited
from sparsemc.nights.lines.sets import by_segment, union
from sparsemc.store.snapshots import Segment, Snapshot, Transaction


def arranged(
    transaction: Transaction,
    old: Snapshot,
    segments: Sequence[Segment],
    ledger: Ledger,
    window: float | None,
    weights: Weights,
) -> Snapshot:
    """Return the snapshot of these segments. If they only add to the old ones, it merges them into the old blocks.

    `weights` are for some types of event. The others keep theirs.
    """
    weights, since = old.event_weights | weights, _since(ledger, window)
    segments = tuple(
        dataclasses.replace(
            s, retired=s.is_dropped or (since is not None and max(s.times, default=since) < since)
        )
        for s in segments
    )
    new = dataclasses.replace(old, segments=segments, since=since, event_weights=weights)
    in_order, in_blocks = _in_use(new), _in_use(old)
    if not in_order:
        raise InputError("No entries would be left in the home.")
    appends = [s.name for s in in_order[: len(in_blocks)]] == [s.name for s in in_blocks] and bool(old.blocks)
    appends &= (
        since == old.since and not changes_weights(old, weights) and all(np.less_equal(old.shape, new.shape))
    )
    added = in_order[len(in_blocks) :] if appends else in_order
    if not added and new.shape == old.shape:
        return new
    (rows, cols), selection = new.shape, Selection(weights, since)
    row_lines = lines_by_row(transaction.root, added, rows, selection) if added else np.zeros(rows, np.int64)
    blocks = sort_log(
        transaction, old if appends else None, added, row_lines, cols, old.sorting_rule, selection
    )
    return dataclasses.replace(new, blocks=blocks)


def _in_use(snapshot: Snapshot) -> list[Segment]:
    return sorted(
        (s for s in snapshot.segments if s.lines and not s.retired), key=lambda segment: segment.order
    )


def _since(ledger: Ledger, window: float | None) -> float | None:
    if window is None:
        return None
    if not (times := [part.newest for part in ledger.active if part.newest is not None]):
        raise InputError("--window needs times, and these data have none. Name their column with --time.")
    # A file dated in the future must not empty the window.
    latest = believable_span(np.array(times))[1]
    return max(newest for newest in times if newest <= latest) - window


def reclaim(home: Home) -> None:
    """Remove from the store the lines that neither the home nor any kept run holds."""
    ledger, holdings = home.ledger, home.holdings()
    needed = union([holdings.held, *(home.holdings(run).held for run in ledger.kept)])
    if home.snapshot is None or not (unneeded := home.lines(ledger.stored) - needed):
        return
    with home.transaction() as transaction:
        segments, _ = edited(
            transaction, home.snapshot.segments, by_segment(unneeded), needed, holdings.counted
        )
        segments = [dataclasses.replace(s, retired=s.retired or s.is_dropped) for s in segments]
        snapshot = dataclasses.replace(home.snapshot, segments=tuple(segments))
        home.commit(dataclasses.replace(ledger, stored=home.record(needed)), snapshot, transaction)
