"""Erasing ids from a nightly home, for good."""

import dataclasses
import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.advice import worded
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
from sparsemc.nights.erasing import erased_lines, erased_part
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger, Run
from sparsemc.nights.redaction import without_ids
from sparsemc.nights.runs import listing_of, write_model_and_lists
from sparsemc.nights.screens import Screens
from sparsemc.report.catalogue import describe_lists
from sparsemc.report.summary import read_summary, write_summary
from sparsemc.store.pruning import empty_old_manifests
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)


def forget(home: Home, listed: Any, listed_cols: Any) -> tuple[Ledger, int]:
    """Return the ledger, and how many ids were erased. A home without data is left for its first commit to change.

    Where rows and columns are the same things, a forgotten row is a forgotten column too, whenever it was listed.
    """
    old, ledger, before = home.snapshot, home.ledger, home.banned(home.ledger)
    is_asked = listed is not None or listed_cols is not None
    if not (is_asked or len(before.rows)):
        return ledger, 0
    banned, is_graph = before, _is_graph(home)
    if is_asked:
        rows, cols = _by_side(listed, listed_cols, home.ids, before, is_graph)
        banned = Banned(np.union1d(before.rows, id_keys(rows)), np.union1d(before.cols, id_keys(cols)))
    banned = Banned(banned.rows, np.union1d(banned.rows, banned.cols)) if is_graph else banned
    if len(banned.keys) == len(before.keys) and not (is_asked and ledger.may_quote_ids):
        return ledger, 0
    ids = home.ids
    gone = np.isin(ids[0].keys, banned.rows), np.isin(ids[1].keys, banned.cols)
    counts = [
        int(side.sum()) + carried for side, carried in zip(gone, _carried_among(home, banned), strict=True)
    ]
    with home.adding("forgotten", "keys") as path:
        write_tree(path, Group(rows=banned.rows, cols=banned.cols))
    ledger = dataclasses.replace(ledger, forgotten=path.name, may_quote_ids=False)
    if old is None:
        return ledger, 0
    with stage("Forgetting"), home.transaction() as transaction:
        empty_old_manifests(home.store, old.number, has_gaps=home.ledger.may_quote_ids)
        parts = tuple(erased_part(home, part, banned) for part in ledger.parts)
        ledger = dataclasses.replace(ledger, parts=parts, forgotten_at=old.number + 1)
        if any(side.any() for side in gone):
            ledger, old = erased_lines(home, transaction, ledger, gone)
        runs = tuple(_erased_run(home, run, gone, banned) for run in ledger.runs)
        home.commit(dataclasses.replace(ledger, runs=runs), old, transaction)
    log.warning(
        "Erased %s rows and %s columns. All the ids listed will stay out.", *(f"{n:,}" for n in counts)
    )
    return home.ledger, sum(counts)


def _is_graph(home: Home) -> bool:
    run = home.ledger.current
    return run is not None and (home.model(run).excludes_self if run.is_graph is None else run.is_graph)


def _carried_among(home: Home, banned: Banned) -> list[int]:
    """Count the rows and the columns that only the current features have."""
    if not ((run := home.ledger.current) and run.choices.features):
        return [0, 0]
    model = read_model(home.folder(run) / "model")
    sides = zip((model.row_ids, model.col_ids), model.added, (banned.rows, banned.cols), strict=True)
    return [int(np.isin(ids.keys[len(ids) - added :], keys).sum()) for ids, added, keys in sides]


def _by_side(
    listed: Any, listed_cols: Any, ids: tuple[Ids, Ids], before: Banned, is_graph: bool
) -> tuple[pa.Array, pa.Array]:
    """Listed ids are rows', unless a header says otherwise, or one is text that only a column has.

    Text that is no column's id may yet come as one, as in a graph or a swapped file, so it is kept out of both sides.
    """
    found, role = read_ids_and_role([] if listed is None else listed, ids[0])
    is_text = ~flags(pc.match_substring_regex(found, r"^-?\d+(\.0)?$"))
    keys = id_keys(found)
    is_row = (ids[0].positions(found) >= 0) | np.isin(keys, before.rows)
    is_logged_col = ids[1].positions(found) >= 0
    is_col = (role == "col") | (
        (role is None) & is_text & ~is_row & (is_logged_col | np.isin(keys, before.cols))
    )
    if not is_graph and (both := np.count_nonzero(is_text & ~is_col & is_logged_col)):
        log.warning(
            worded(f"{both:,} of the ids are columns too, and stay so. --forget-cols erases columns.")
        )
    cols = read_id_list([] if listed_cols is None else listed_cols, ids[1])
    return found.filter(~is_col | is_graph), pa.concat_arrays(
        [found.filter(is_col | (is_text & ~is_logged_col)), cols]
    )


def _erased_run(home: Home, run: Run, gone: tuple[Array, Array], banned: Banned) -> Run:
    run = dataclasses.replace(run, reasons=[without_ids(reason, banned.keys) for reason in run.reasons])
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
        return dataclasses.replace(run, folder="", holdings={})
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
    """A summary names ids in its examples, in two tables of columns, and in the paths in its messages."""
    summary.pop("examples", None)
    for night in (summary.nightly, *summary.nightly.history):
        night["reasons"] = [without_ids(reason, banned.keys) for reason in ledger.runs[night.run - 1].reasons]
    summary.nightly["notes"] = [without_ids(note, banned.keys) for note in summary.nightly.notes]
    for file in summary.nightly.files:
        file["file"] = without_ids(file.file, banned.keys)
    for holder, name in ((summary, "most_listed"), (summary.get("validation") or {}, "by_column")):
        if records := holder.get(name):
            gone = np.isin(id_keys(pa.array([str(record["col"]) for record in records])), banned.cols)
            holder[name] = [record for record, is_gone in zip(records, gone, strict=True) if not is_gone]
    return summary
