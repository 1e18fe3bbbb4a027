"""Predicting a file of pairs, a batch at a time."""

import dataclasses
import logging
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.figures import Figures
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.jobs.delivery import Destination, deliver
from sparsemc.model.model import Model, as_model

log = logging.getLogger(__name__)


def predict(
    model: Model | str | os.PathLike[str],
    pairs: Any,
    out: Destination = None,
    *,
    overwrite: bool = False,
    **reading: Any,
) -> "pa.Table | Figures":
    """Predict each pair, in order. Return the table, or write it to `out` and return its length.

    Args:
        model: A model, or where one is saved.
        pairs: Anything that `ingest` takes, with its options in `reading`. Values and times are ignored.
        out: A .csv or .parquet file, or a binary stream for CSV.
    """
    inputs = Inputs(pairs, dataclasses.replace(Reading(**reading), value=False, time=False))
    return deliver(_predictions(as_model(model), inputs), out, ["row", "col", "value", "basis"], overwrite)


def _predictions(model: Model, inputs: Inputs) -> Iterator[pa.Table]:
    schema, pairs, unknown = None, 0, 0
    with stage("Predicting") as update:
        for batch in filter(len, inputs.batches()):
            table = model.predict_table(batch.row, batch.col)
            schema = schema or table.schema
            if table.schema != schema:
                raise InputError(
                    f"{batch.source} has ids of another type than the input before it. Predict it alone."
                )
            yield table
            pairs += len(table)
            unknown += pc.sum(pc.not_equal(table["basis"], "model")).as_py()
            update(inputs.share_read, f"{pairs:,} pairs")
    if not pairs:
        yield model.predict_table([], [])
    if unknown:
        log.warning("%s of %s pairs got a fallback, which `basis` names.", f"{unknown:,}", f"{pairs:,}")
