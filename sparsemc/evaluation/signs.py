"""How well a model of signs foretells them: accuracy and log-loss."""

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.evaluation.errors import BAND_NAMES, degree_band
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.model.factored import Cells
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.predictor import Predictor, predictors_of
from sparsemc.solvers.losses import Link
from sparsemc.summaries import Summary

_MEANS = ("accuracy", "log_loss", "baseline_accuracy", "baseline_log_loss")


def sign_errors(model: FittedModel, link: Link, test: Matrix) -> Summary:
    bounds, col_degrees = test.view.bounds, model.col_degrees_in(test.shape[1])
    predictors = predictors_of(model, bounds), predictors_of(model, bounds, of_baseline=True)
    by_row, by_col = added(run_pass(_sums, test.view, link, *predictors, col_degrees))
    found = _figures(by_row.sum(axis=0))
    for name, groups in (("by_row_degree", by_row), ("by_col_degree", by_col)):
        found[name] = [
            Summary(degree=band, **_figures(sums))
            for band, sums in zip(BAND_NAMES, groups, strict=True)
            if sums[0]
        ]
    return found


def _figures(sums: Array) -> Summary:
    return Summary(
        entries=int(sums[0]),
        unknown=int(sums[1]),
        **dict(zip(_MEANS, (sums[2:] / sums[0]).tolist(), strict=True)),
    )


def _sums(block: Block, link: Link, model: Predictor, baseline: Predictor, col_degrees: Array) -> Array:
    signs, degrees = link.signed(block), (block.per_entry(model.row_degrees), col_degrees[block.indices])
    terms = [np.ones(len(signs.data)), np.minimum(*degrees) == 0]
    for predictor in (model, baseline):
        fitted = predictor.predict(Cells.of(block))["value"]
        terms += [(fitted > 0) == (signs.data > 0), link.costs(signs, fitted)]
    return np.array(
        [
            np.column_stack([np.bincount(degree_band(side), term, len(BAND_NAMES)) for term in terms])
            for side in degrees
        ]
    )
