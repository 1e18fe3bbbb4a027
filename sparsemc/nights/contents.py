"""Making the store hold what the ledger says: its active parts, within the window."""

import dataclasses

import numpy as np

from sparsemc.errors import InputError
from sparsemc.ingestion.build.log import Log
from sparsemc.ingestion.build.selection import Selection
from sparsemc.ingestion.build.sorting import lines_by_row, sort_log
from sparsemc.ingestion.events import Weights
from sparsemc.ingestion.ingest import changes_weights
from sparsemc.matrix.times import believable_span
from sparsemc.nights.ledger import Ledger
from sparsemc.store.snapshots import Snapshot, Transaction


def arranged(
    transaction: Transaction,
    old: Snapshot,
    ledger: Ledger,
    window: float | None,
    weights: Weights,
    log: Log | None = None,
) -> Snapshot:
    """Return the snapshot that the ledger describes. If it can, it merges the log into the old blocks.

    `weights` are for some types of event. The others keep theirs.
    """
    weights = old.event_weights | weights
    since, added = _since(ledger, window), log.segments if log else []
    taken = {part.name for part in ledger.parts if part.status == "taken"}
    orders = {
        p.name: p.order for p in ledger.active if since is None or p.newest is None or p.newest >= since
    }
    # Parts are only ever given up from the end, so the ids that stay keep their positions.
    segments = tuple(
        dataclasses.replace(s, retired=s.part not in orders)
        for s in (*old.segments, *added)
        if s.part in taken
    )
    new = dataclasses.replace(old, segments=segments, since=since, event_weights=weights)
    in_use = [segment for segment in segments if not segment.retired]
    in_order = sorted(in_use, key=lambda segment: orders[segment.part])
    in_blocks = [segment for segment in old.segments if not segment.retired]
    if not any(segment.lines for segment in in_use):
        raise InputError("No entries would be left in the home.")
    if new == old and old.blocks:
        return old
    if log:
        new = dataclasses.replace(
            new, row_type=log.row_ids.type, col_type=log.col_ids.type, skipped=log.skipped
        )
    appends = set(in_order[: len(in_blocks)]) == set(in_blocks) and in_order[len(in_blocks) :] == added
    appends &= not changes_weights(old, weights)
    (rows, cols), rule = new.shape, old.sorting_rule
    selection = Selection(weights, since)
    if log and appends and since is None and old.since is None and bool(old.blocks) == bool(in_blocks):
        blocks = sort_log(transaction, old, added, log.row_lines, cols, rule, selection)
    else:
        row_lines = lines_by_row(transaction.root, in_order, rows, selection)
        blocks = sort_log(transaction, None, in_order, row_lines, cols, rule, selection)
    return dataclasses.replace(new, blocks=blocks)


def _since(ledger: Ledger, window: float | None) -> float | None:
    if window is None:
        return None
    if not (times := [part.newest for part in ledger.active if part.newest is not None]):
        raise InputError("--window needs times, and these data have none. Name their column with --time.")
    # A file dated in the future must not empty the window.
    latest = believable_span(np.array(times))[1]
    return max(newest for newest in times if newest <= latest) - window
