"""Judging the lists of another tool, as a model's are judged."""

import logging

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.evaluation.list_figures import Trial
from sparsemc.evaluation.lists import Judged, on_rows, relevant_entries
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)


def judge_lists(lists: Matrix, trial: Trial) -> Summary:
    """`lists` has each listed column's rank as its value. Its ids begin with the test's."""
    rows, view = trial.rows, lists.view
    cols = np.concatenate(on_rows(_in_order, rows, view.bounds, view, trial.judging.top))
    judged = Judged.of(cols, relevant_entries(trial.baselines()["baseline_"], trial.test.liked.view, rows))
    is_judged = ~np.isnan(judged.ndcg)
    unlisted = int(np.count_nonzero(is_judged & (cols[:, 0] == NO_COLUMN)))
    if not np.any(cols < len(trial.col_degrees)) and is_judged.any():
        raise InputError(
            "No list has a row of the test entries with a column of the training ones. Check their ids."
        )
    if unlisted:
        log.warning(
            "%s of the %s rows judged have no list, and score 0.", f"{unlisted:,}", f"{is_judged.sum():,}"
        )
    found = Summary(entries=trial.test.entries, unlisted_rows=unlisted)
    trial.add_figures(found, judged)
    return found


def _in_order(rows: Array, lists: Block, top: int) -> Array:
    lists, cols = lists.take(rows), np.full((len(rows), top), NO_COLUMN, np.int32)
    places = lists.places(lists.data)
    cols[lists.per_entry(np.arange(len(rows)))[places < top], places[places < top]] = lists.indices[
        places < top
    ]
    return cols
