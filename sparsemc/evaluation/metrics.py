"""How a model does on entries that it was not fitted on."""

import logging

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.errors import BAND_NAMES, degree_band, value_errors
from sparsemc.evaluation.lists import list_metrics, spread_rows
from sparsemc.evaluation.signs import sign_errors
from sparsemc.execution.progress import stage
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.memory import serving
from sparsemc.serving.recommending import offered_columns, popularity_scorers, scorers
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

_JUDGED_ROWS = 20_000


def metrics(model: FittedModel, test: Matrix) -> Summary:
    """Measure values and top-10 lists, beside biases alone and popularity. `test` is in the model's positions."""
    row_degrees = np.pad(np.asarray(model.row_degrees), (0, test.shape[0] - model.shape[0]))
    with stage("Evaluating"), serving(model):
        if model.estimate.ranks or test.kind == "events" != model.kind:
            known = test.view.by_row(row_degrees > 0), model.col_degrees_in(test.shape[1]) > 0
            found = Summary(entries=test.entries, unknown=sum(run_pass(_count_unknown, test.view, *known)))
        elif model.estimate.link:
            found = sign_errors(model, model.estimate.link, test)
        else:
            found = value_errors(model, test)
        _add_list_figures(found, model, test, row_degrees)
    if found.unknown == found.entries:
        log.warning("Every test entry has an id that the model lacks, so these figures are its fallback's.")
    return Summary(sorted(found.items(), key=lambda pair: isinstance(pair[1], list)))


def _count_unknown(block: Block, row_known: Array, col_known: Array) -> int:
    return int(np.count_nonzero(~(block.per_entry(row_known) & col_known[block.indices])))


def _add_list_figures(found: Summary, model: FittedModel, test: Matrix, row_degrees: Array) -> None:
    test = test.liked
    rows = spread_rows((row_degrees > 0) & (test.degrees[0] > 0), _JUDGED_ROWS)
    among = model, test.view.bounds, offered_columns(model)
    sources = {"": scorers(*among), "baseline_": popularity_scorers(*among)}
    if model.recent_degrees is not None:
        sources["recent_"] = popularity_scorers(*among, recent=True)
    names = [prefix + name for prefix in sources for name in ("ndcg", "recall")]
    gains = np.hstack([list_metrics(source, test.view, rows) for source in sources.values()])
    judged = ~np.isnan(gains[:, 0])
    gains, bands = gains[judged], degree_band(row_degrees[rows[judged]])

    def means(of: Array) -> Summary:
        figures = of.mean(axis=0).tolist() if len(of) else [None] * len(names)
        return Summary(zip(names, figures, strict=True))

    found.update(means(gains), ranked_rows=len(gains))
    groups = {group["degree"]: group for group in found.get("by_row_degree", [])}
    for band in np.unique(bands):
        groups.setdefault(BAND_NAMES[band], Summary(degree=BAND_NAMES[band])).update(
            means(gains[bands == band])
        )
    found["by_row_degree"] = list(groups.values())
