"""Measuring a model, or another tool's lists, on test entries."""

import dataclasses
from typing import Annotated, Any

import numpy as np

from sparsemc.api.inputs import as_matrix, following, lined_up
from sparsemc.api.model import Model, as_model
from sparsemc.errors import InputError
from sparsemc.evaluation.list_figures import Judging, Trial
from sparsemc.evaluation.metrics import metrics
from sparsemc.evaluation.other_lists import judge_lists
from sparsemc.evaluation.truth import errors_against
from sparsemc.fitting.trend import recent_degrees
from sparsemc.ingestion.build.history import HistoryRule, seen_types
from sparsemc.ingestion.reading import Reading, Storing
from sparsemc.matrix.matrix import Matrix
from sparsemc.options import NO_FLAG, takes
from sparsemc.store.locations import Address
from sparsemc.summaries import Summary


@takes(Judging, Reading)
def evaluate(
    model: Model | Address | None = None,
    test: Any = None,
    *,
    lists: Any = None,
    train: Any = None,
    seen: Any = None,
    truth: Annotated[Any, NO_FLAG] = None,
    weights: Annotated[Any, NO_FLAG] = None,
    **options: Any,
) -> Summary:
    """Measure a model's values and its lists on test entries, beside biases alone and popularity.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home. With lists, leave it out.
        test: A store, or anything that `ingest` takes.
        lists: Any tool's lists to judge in a model's place, with the columns row, rank and col.
        train: The entries that those lists were made from.
        seen: With lists, the types of event that took a column off them. By default all.
        truth: In place of a test, the true matrix M, or a tuple (L, R) with M = L·Rᵀ. `error` is ‖W∘(model − M)‖_F.
        weights: That W, likewise, or as `diagnose` gives it. By default all 1.
    """
    if truth is not None or weights is not None:
        if model is None or truth is None or test is not None:
            raise InputError("Give a model and `truth`, with any `weights`, and no test entries.")
        return errors_against(as_model(model), truth, weights)
    reading, judging = Reading.among(options), Judging.among(options)
    if (lists is None) != (train is None):
        raise InputError(
            "--lists and --train go together: the lists, and the entries that they were made from."
        )
    if lists is not None:
        # There is no model, so the first argument is among the test's.
        given = [
            one
            for part in (model, test)
            for one in (part if isinstance(part, list) else [part])
            if one is not None
        ]
        return _of_lists(lists, as_matrix(train, reading.given()), given, reading, judging, seen)
    if model is None or test is None:
        raise InputError("Give a model and test entries, or --lists and --train with test entries.")
    if seen is not None:
        raise InputError("A model keeps the --seen of its fit. Here it is for --lists.")
    model = as_model(model)
    if isinstance(test, Matrix) and test.row_ids is model.row_ids and test.col_ids is model.col_ids:
        return metrics(model, test, judging)
    if reading.value is False or model.kind == "events":  # among values, times decide which repeat counts
        return metrics(
            model, lined_up(model, test, dataclasses.replace(reading, time=False), "events"), judging
        )
    # Lists are judged on any kind of entries.
    return metrics(
        model, lined_up(model, test, reading, None if model.estimate.ranks else model.kind), judging
    )


def _of_lists(
    lists: Any, train: Matrix, test_inputs: list[Any], reading: Reading, judging: Judging, seen: Any
) -> Summary:
    if not test_inputs or any(isinstance(one, Model) for one in test_inputs):
        raise InputError("With --lists, give test entries and no model.")
    test = following(train, test_inputs, reading, Storing())
    ranks = following(
        test,
        lists,
        Reading(value="rank", time=False, event=False),
        Storing(kind="values", duplicates="error"),
    )
    row_degrees, col_degrees = np.pad(train.degrees[0], (0, test.shape[0] - train.shape[0])), train.degrees[1]
    history = HistoryRule(seen_types=seen_types(seen, train)).history(train).extended(test.view.bounds)
    degrees = row_degrees, col_degrees, recent_degrees(train.liked)
    return judge_lists(
        ranks,
        Trial(test, history, *degrees, np.flatnonzero(col_degrees), judging),
    )
