"""Predicting a file of pairs, a batch at a time."""

import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.api.delivery import Destination, deliver
from sparsemc.api.model import Model, as_model
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.ingestion.spelling import check_spelling
from sparsemc.options import takes
from sparsemc.serving.batches import serving
from sparsemc.serving.predicting import as_table, predict_pairs
from sparsemc.store.files import Output
from sparsemc.store.locations import Address
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)


@takes(Output, Reading)
def predict(
    model: Model | Address,
    pairs: Any = None,
    out: Destination = None,
    *,
    missing: bool = False,
    history: Any = None,
    append: bool = False,
    **options: Any,
) -> "pa.Table | Summary":
    """Predict each pair, in order. Return the table, or write it to `out` and return its length.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        pairs: Row and column ids, as anything that `ingest` takes. Times are used if the model drifts.
        out: A .csv or .parquet file.
        missing: In place of pairs, predict every unobserved cell. With a history, of its rows only.
        history: A file of entries. Its rows are folded in from them, without a refit.
        append: Add the history to what the model knows of a row, where it would take its place.
    """
    reading, overwrite = Reading.among(options), Output.among(options).overwrite
    if missing == (pairs is not None):
        raise InputError("Give either pairs to predict, or --missing.")
    if append and history is None:
        raise InputError("--append goes with a --history.")
    if reading.wide and history is None:
        raise InputError(
            "Pairs are no table under --wide. To fill one, give that to `complete`, or use --history with --missing."
        )
    fitted = as_model(model)
    folded = None if history is None else fitted.fold_in(history, append=append, **reading.given())
    if missing:
        tables = _missing(folded or fitted)
    else:
        time = reading.time if fitted.estimate.drift else False
        ids_alone = dataclasses.replace(reading, value=False, time=time, event=False, event_weights=None)
        tables = _predictions(fitted, folded, Inputs(pairs, dataclasses.replace(ids_alone, wide=False)))
    with serving(fitted):
        return deliver(tables, out, ["row", "col", "value", "basis"], overwrite)


def _missing(model: Model) -> Iterator[pa.Table]:
    cells = model.shape[0] * model.shape[1] - int(np.sum(np.asarray(model.row_degrees), dtype=np.int64))
    done = 0
    with stage(f"Predicting {cells:,} cells") as update:
        for table in model.predict_missing():
            yield table
            done += len(table)
            update(done / max(cells, 1), "")


def _predictions(model: Model, folded: Model | None, inputs: Inputs) -> Iterator[pa.Table]:
    schema, pairs, unknown = None, 0, 0
    with stage("Predicting") as update:
        for batch in filter(len, inputs.batches()):
            check_spelling(batch, (model.row_ids.positions, model.col_ids.positions))
            table = _predict_batch(model, folded, batch)
            schema = schema or table.schema
            if table.schema != schema:
                raise InputError(
                    f"{batch.source} has ids of another type than the input before it. Predict it alone."
                )
            yield table
            pairs += len(table)
            unknown += pc.sum(pc.is_in(table["basis"], pa.array(["row", "col", "global"]))).as_py()
            update(inputs.share_read, f"{pairs:,} pairs")
    if not pairs:
        yield model.predict_table([], [])
    if unknown:
        log.warning("%s of %s pairs got a fallback, which `basis` names.", f"{unknown:,}", f"{pairs:,}")


def _predict_batch(model: Model, folded: Model | None, batch: Batch) -> pa.Table:
    def table_of(one: Model) -> pa.Table:
        return as_table(batch.row, batch.col, predict_pairs(one, batch.row, batch.col, batch.time))

    if folded is None:
        return table_of(model)
    is_folded = folded.row_ids.positions(batch.row) >= 0
    return pa.concat_tables([table_of(model), table_of(folded)]).take(
        np.arange(len(batch)) + len(batch) * is_folded
    )
