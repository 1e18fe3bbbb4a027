"""Measuring a model on test entries."""

import dataclasses
from typing import Any

from sparsemc.api.inputs import lined_up
from sparsemc.api.model import Model, as_model
from sparsemc.evaluation.metrics import metrics
from sparsemc.ingestion.reading import Reading
from sparsemc.matrix.matrix import Matrix
from sparsemc.options import takes
from sparsemc.store.locations import Address
from sparsemc.summaries import Summary


@takes(Reading)
def evaluate(model: Model | Address, test: Any, **options: Any) -> Summary:
    """Measure a model's values and its top-10 lists on test entries, beside biases alone and popularity.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        test: A store, or anything that `ingest` takes.
    """
    model, reading = as_model(model), Reading.among(options)
    if isinstance(test, Matrix) and test.row_ids is model.row_ids and test.col_ids is model.col_ids:
        return metrics(model, test)
    is_bare = reading.value is False or (model.estimate.ranks and model.kind == "values")
    kind = "events" if is_bare else model.kind
    if kind == "events":  # among values, times decide which repeat counts
        reading = dataclasses.replace(reading, time=False)
    return metrics(model, lined_up(model, test, reading, kind))
