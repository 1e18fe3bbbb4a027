"""A model's errors on entries that it was not fitted on."""

import math
import os
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.progress import stage
from sparsemc.figures import Figures
from sparsemc.ingestion.ingest import Frame, ingest_inputs
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.model.model import Model, as_model
from sparsemc.model.predictor import Cells, Predictor


def evaluate(model: Model | str | os.PathLike[str], test: Any, **reading: Any) -> Figures:
    """Compare a model, and a baseline of biases alone, with test entries.

    Args:
        model: A model, or where one is saved.
        test: A matrix, a store, or anything that `ingest` takes, with its options in `reading`.
    """
    model = as_model(model)
    test = _lined_up(model, test, Reading(**reading))
    bounds = test.view.bounds
    with stage("Evaluating"):
        sums = sum(
            run_pass(_errors, test.view, model.predictors(bounds), model.predictors(bounds, model.baseline))
        )
    entries, unknown, squares, sizes, baseline_squares, baseline_sizes = np.asarray(sums).tolist()
    return Figures(
        entries=int(entries),
        unknown=int(unknown),
        rmse=math.sqrt(squares / entries),
        mae=sizes / entries,
        baseline_rmse=math.sqrt(baseline_squares / entries),
        baseline_mae=baseline_sizes / entries,
    )


def _lined_up(model: Model, test: Any, reading: Reading) -> Matrix:
    """Return the test entries in the model's own positions and blocks, with any new ids after them."""
    if isinstance(test, Matrix) and test.row_ids is model.row_ids and test.col_ids is model.col_ids:
        return test
    return ingest_inputs(
        Inputs(test, reading), None, model.kind, None, Frame(model.row_ids, model.col_ids, model.seen.bounds)
    )


def _errors(block: Block, model: Predictor, baseline: Predictor) -> Array:
    cells = Cells(np.arange(block.rows), block.indptr, block.indices)
    predicted = model.predict(cells)
    sums = [len(block.data), np.count_nonzero(predicted["basis"])]
    for value in (predicted["value"], baseline.predict(cells)["value"]):
        errors = value - block.data
        sums += [errors @ errors, np.abs(errors).sum()]
    return np.array(sums, np.float64)
