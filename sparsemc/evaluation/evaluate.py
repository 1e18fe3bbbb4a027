"""How a model does on entries that it was not fitted on."""

import dataclasses
import logging
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.errors import BAND_NAMES, degree_band, value_errors
from sparsemc.evaluation.lists import list_gains, spread_rows
from sparsemc.evaluation.signs import sign_errors
from sparsemc.execution.progress import stage
from sparsemc.figures import Figures
from sparsemc.ingestion.ingest import Frame, ingest_inputs
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.model.model import Model, as_model
from sparsemc.model.recommending import listers, offered_columns, popularity_listers
from sparsemc.model.serving import serving
from sparsemc.store.locations import Address

log = logging.getLogger(__name__)

_JUDGED_ROWS = 20_000


def evaluate(model: Model | Address, test: Any, **reading: Any) -> Figures:
    """Measure a model's values and its top-10 lists on test entries, beside biases alone and popularity.

    Args:
        model: A model, or where one is saved.
        test: A matrix, a store, or anything that `ingest` takes, with its options in `reading`.
    """
    model = as_model(model)
    test = lined_up(model, test, Reading(**reading))
    row_degrees = np.pad(np.asarray(model.row_degrees), (0, test.shape[0] - model.shape[0]))
    with stage("Evaluating"), serving(model):
        if model.estimate.ranks or test.kind == "events" != model.kind:
            known = test.view.by_row(row_degrees > 0), model.col_degrees_in(test.shape[1]) > 0
            found = Figures(entries=test.entries, unknown=sum(run_pass(_count_unknown, test.view, *known)))
        elif model.estimate.link:
            found = sign_errors(model, model.estimate.link, test)
        else:
            found = value_errors(model, test)
        _add_list_figures(found, model, test, row_degrees)
    if found.unknown == found.entries:
        log.warning("Every test entry has an id that the model lacks, so these figures are its fallback's.")
    return Figures(sorted(found.items(), key=lambda pair: isinstance(pair[1], list)))


def lined_up(model: Model, test: Any, reading: Reading) -> Matrix:
    """Return entries in the model's own positions and blocks, with any new ids after them."""
    if isinstance(test, Matrix) and test.row_ids is model.row_ids and test.col_ids is model.col_ids:
        return test
    is_bare = reading.value is False or (model.estimate.ranks and model.kind == "values")
    kind = "events" if is_bare else model.kind
    frame = Frame(model.row_ids, model.col_ids, model.seen.bounds, model.event_weights)
    # Among values, times decide which repeat counts.
    reading = dataclasses.replace(reading, time=False) if kind == "events" else reading
    return ingest_inputs(
        Inputs(test, reading), None, kind, model.repeat_rule if kind == model.kind else None, frame
    )


def _count_unknown(block: Block, row_known: Array, col_known: Array) -> int:
    return int(np.count_nonzero(~(block.per_entry(row_known) & col_known[block.indices])))


def _add_list_figures(found: Figures, model: Model, test: Matrix, row_degrees: Array) -> None:
    test = test.liked
    rows = spread_rows((row_degrees > 0) & (test.degrees[0] > 0), _JUDGED_ROWS)
    among = model, test.view.bounds, offered_columns(model)
    sources = {"": listers(*among), "baseline_": popularity_listers(*among)}
    if model.recent_degrees is not None:
        sources["recent_"] = popularity_listers(*among, recent=True)
    names = [prefix + name for prefix in sources for name in ("ndcg", "recall")]
    gains = np.hstack([list_gains(source, test.view, rows) for source in sources.values()])
    judged = ~np.isnan(gains[:, 0])
    gains, bands = gains[judged], degree_band(row_degrees[rows[judged]])

    def means(of: Array) -> Figures:
        figures = of.mean(axis=0).tolist() if len(of) else [None] * len(names)
        return Figures(zip(names, figures, strict=True))

    found.update(means(gains), ranked_rows=len(gains))
    groups = {group["degree"]: group for group in found.get("by_row_degree", [])}
    for band in np.unique(bands):
        groups.setdefault(BAND_NAMES[band], Figures(degree=BAND_NAMES[band])).update(
            means(gains[bands == band])
        )
    found["by_row_degree"] = list(groups.values())
