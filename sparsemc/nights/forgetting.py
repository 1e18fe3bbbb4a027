"""Erasing ids from a nightly home, for good."""

import dataclasses
import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fitting.features.newcomers import with_newcomers
from sparsemc.ingestion.batch import flags
from sparsemc.ingestion.id_lists import read_id_list, read_ids_and_role
from sparsemc.ingestion.slices import Banned
from sparsemc.matrix.ids import Ids, id_keys
from sparsemc.matrix.trees import Group, write_tree
from sparsemc.model.fitted import FittedModel
from sparsemc.model.io import read_model
from sparsemc.model.reshaping import logged_only, without
from sparsemc.nights.contents import arranged
from sparsemc.nights.erasing import erased_copy, erased_segments
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger, Run
from sparsemc.nights.runs import listing_of, write_model_and_lists
from sparsemc.nights.screens import Screens
from sparsemc.report.catalogue import describe_lists
from sparsemc.report.summary import read_summary, write_summary
from sparsemc.store.pruning import empty_old_manifests
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

_ERASED = "A file could not be read. The message was erased, as it may have held a forgotten id."


def forget(home: Home, listed: Any, listed_cols: Any) -> tuple[Ledger, int]:
    """Return the ledger, and how many ids were erased. A home without data is left for its first commit to change."""
    if listed is None and listed_cols is None:
        return home.ledger, 0
    old, ledger, ids = home.snapshot, home.ledger, home.ids
    before = home.banned(ledger)
    rows, cols = _by_side(listed, listed_cols, ids, before)
    banned = Banned(np.union1d(before.rows, id_keys(rows)), np.union1d(before.cols, id_keys(cols)))
    if (len(banned.rows), len(banned.cols)) == (len(before.rows), len(before.cols)):
        return ledger, 0
    gone = np.isin(ids[0].keys, banned.rows), np.isin(ids[1].keys, banned.cols)
    counts = [int(side.sum()) for side in gone]
    carried = _carried_among(home, banned)
    with home.adding("forgotten", "keys") as path:
        write_tree(path, Group(rows=banned.rows, cols=banned.cols))
    ledger = dataclasses.replace(ledger, forgotten=path.name)
    if old is None:
        return ledger, 0
    with stage("Forgetting"), home.transaction() as transaction:
        parts = (
            dataclasses.replace(p, reason=_ERASED) if p.status == "unreadable" else p for p in ledger.parts
        )
        ledger = dataclasses.replace(ledger, parts=tuple(erased_copy(home, part, banned) for part in parts))
        if any(counts):
            window = ledger.current.choices.window if ledger.current else None
            old = arranged(transaction, erased_segments(transaction, old, *gone), ledger, window, {})
        quotes = any(run.quotes_input for run in ledger.runs)
        has_features = any(
            run.choices.features or run.status == "refused" for run in ledger.runs if run.folder
        )
        if any(counts) or quotes or has_features or len(banned.cols) > len(before.cols):
            ledger = dataclasses.replace(
                ledger, runs=tuple(_erased_run(home, run, gone, banned) for run in ledger.runs)
            )
        home.commit(ledger, old, transaction)
    assert home.snapshot is not None
    empty_old_manifests(home.store, home.snapshot, whole=1)
    counts = [logged + further for logged, further in zip(counts, carried, strict=True)]
    log.warning(
        "Erased %s rows and %s columns. All the ids listed will stay out.", *(f"{n:,}" for n in counts)
    )
    return home.ledger, sum(counts)


def _carried_among(home: Home, banned: Banned) -> list[int]:
    """Count the rows and the columns that only the current features have."""
    if not ((run := home.ledger.current) and run.choices.features):
        return [0, 0]
    model = read_model(home.folder(run) / "model")
    sides = zip((model.row_ids, model.col_ids), model.added, (banned.rows, banned.cols), strict=True)
    return [int(np.isin(ids.keys[len(ids) - added :], keys).sum()) for ids, added, keys in sides]


def _by_side(
    listed: Any, listed_cols: Any, ids: tuple[Ids, Ids], before: Banned
) -> tuple[pa.Array, pa.Array]:
    """Listed ids are rows', unless a header says otherwise, or one is text that only a column has.

    Text that the store has on neither side may be among any night's features, so it is kept out of both.
    """
    found, role = read_ids_and_role([] if listed is None else listed, ids[0])
    is_text = ~flags(pc.match_substring_regex(found, r"^-?\d+$"))
    keys = id_keys(found)
    is_row = (ids[0].positions(found) >= 0) | np.isin(keys, before.rows)
    may_be_col = (role is None) & is_text & ~is_row
    is_col = (role == "col") | (may_be_col & ((ids[1].positions(found) >= 0) | np.isin(keys, before.cols)))
    cols = read_id_list([] if listed_cols is None else listed_cols, ids[1])
    return found.filter(~is_col), pa.concat_arrays([found.filter(is_col | may_be_col), cols])


def _erased_run(home: Home, run: Run, gone: tuple[Array, Array], banned: Banned) -> Run:
    run = _unquoted(run)
    if not run.folder:
        return run
    old = home.folder(run)
    model = logged_only(read_model(old / "model")) if run.status == "published" else None
    masks = [side[:length] for side, length in zip(gone, model.shape, strict=True)] if model else []
    # Under a window, some ids have no entries.
    degrees = (np.asarray(model.row_degrees), model.col_degrees) if model else ()
    if any(mask[own > 0].all() for mask, own in zip(masks, degrees, strict=True)):
        if run == home.ledger.current:
            raise InputError("That would forget all of the current model. Remove the home instead.")
        return dataclasses.replace(run, folder="")
    with home.adding("runs", f"{run.number:06}") as folder:
        summary = _erased_summary(read_summary(old), banned, home.ledger)
        if model:
            screens = Screens.of_run(old)
            model = with_newcomers(_erased_features(without(model, *masks), banned))
            model = dataclasses.replace(model, denied=screens.denied)
            write_model_and_lists(folder, model, run.choices, screens)
            summary.update(describe_lists(model, listing_of(run.choices)))
        write_summary(folder, summary)
    return dataclasses.replace(run, folder=folder.name)


def _erased_features(model: FittedModel, banned: Banned) -> FittedModel:
    rows, cols = model.row_features, model.col_features
    return dataclasses.replace(
        model,
        row_features=rows and rows.without(banned.rows),
        col_features=cols and cols.without(banned.cols),
    )


def _erased_summary(summary: Summary, banned: Banned, ledger: Ledger) -> Summary:
    """A summary names ids in its examples, in two tables of columns, and in its reasons."""
    summary.pop("examples", None)
    for night in (summary.nightly, *summary.nightly.history):
        night["reasons"] = _unquoted(ledger.runs[night.run - 1]).reasons
    for holder, name in ((summary, "most_listed"), (summary.get("validation") or {}, "by_column")):
        if records := holder.get(name):
            gone = np.isin(id_keys(pa.array([str(record["col"]) for record in records])), banned.cols)
            holder[name] = [record for record, is_gone in zip(records, gone, strict=True) if not is_gone]
    return summary


def _unquoted(run: Run) -> Run:
    return dataclasses.replace(run, reasons=[_ERASED], quotes_input=False) if run.quotes_input else run
