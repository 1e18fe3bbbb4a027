"""How a model does on entries that it was not fitted on."""

import dataclasses
import logging

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.evaluation.errors import BAND_NAMES, degree_band, value_errors
from sparsemc.evaluation.list_figures import Judging, Trial
from sparsemc.execution.progress import stage
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.model.factored import Cells
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.batches import serving
from sparsemc.serving.filters import offered_columns
from sparsemc.serving.predictor import Predictor, predictors_of
from sparsemc.serving.sides import scorers
from sparsemc.solvers.losses import Link
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

_MEANS = ("accuracy", "log_loss", "baseline_accuracy", "baseline_log_loss")


def metrics(model: FittedModel, test: Matrix, judging: Judging | None = None) -> Summary:
    """Measure values and lists, beside biases alone and popularity. `test` is in the model's positions."""
    row_degrees = np.pad(np.asarray(model.row_degrees), (0, test.shape[0] - model.shape[0]))
    with stage("Evaluating"), serving(model):
        if model.estimate.ranks or test.kind == "events" != model.kind:
            known = test.view.by_row(row_degrees > 0), model.col_degrees_in(test.shape[1]) > 0
            found = Summary(entries=test.entries, unknown=sum(run_pass(_count_unknown, test.view, *known)))
        elif model.estimate.link:
            found = sign_errors(model, model.estimate.link, test)
        else:
            found = value_errors(model, test)
        judging, bounds, offered = judging or Judging(), test.view.bounds, offered_columns(model)
        degrees = row_degrees, model.col_degrees, model.recent_degrees
        trial = Trial(test, model.seen.extended(bounds), *degrees, offered, judging, model.row_features)
        if model.ranking and test.kind == "values" and not model.estimate.link:
            trial = dataclasses.replace(trial, usual_value=float(model.baseline.values.cold_start[-1]))
        trial.add_figures(found, trial.judged(scorers(model, bounds, offered, offer=judging.offer)))
    if found.unknown == found.entries:
        log.warning("Every test entry has an id that the model lacks, so these figures are its fallback's.")
    return Summary(sorted(found.items(), key=lambda pair: isinstance(pair[1], list)))


def _count_unknown(block: Block, row_known: Array, col_known: Array) -> int:
    return int(np.count_nonzero(~(block.per_entry(row_known) & col_known[block.indices])))


def sign_errors(model: FittedModel, link: Link, test: Matrix) -> Summary:
    bounds, col_degrees = test.view.bounds, model.col_degrees_in(test.shape[1])
    predictors = predictors_of(model, bounds), predictors_of(model, bounds, of_baseline=True)
    by_row, by_col = added(run_pass(_sums, test.view, link, *predictors, col_degrees))
    found = _figures(by_row.sum(axis=0))
    for name, groups in (("by_row_degree", by_row), ("by_col_degree", by_col)):
        bands = zip(BAND_NAMES, groups, strict=True)
        found[name] = [Summary(degree=band, **_figures(sums)) for band, sums in bands if sums[0]]
    return found


def _figures(sums: Array) -> Summary:
    means = dict(zip(_MEANS, (sums[2:] / sums[0]).tolist(), strict=True))
    return Summary(entries=int(sums[0]), unknown=int(sums[1]), **means)


def _sums(block: Block, link: Link, model: Predictor, baseline: Predictor, col_degrees: Array) -> Array:
    signs, degrees = link.signed(block), (block.per_entry(model.row_degrees), col_degrees[block.indices])
    terms = [np.ones(len(signs.data)), np.minimum(*degrees) == 0]
    for predictor in (model, baseline):
        fitted = predictor.predict(Cells.of(block))["value"]
        terms += [(fitted > 0) == (signs.data > 0), link.costs(signs, fitted)]
    sums = [[np.bincount(degree_band(side), term, len(BAND_NAMES)) for term in terms] for side in degrees]
    return np.array(sums).swapaxes(1, 2)
