"""Folding new rows into a model, from their entries alone."""

import dataclasses
import logging

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.build.lines import every_line
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import RowState
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Factored
from sparsemc.model.fitted import FittedModel
from sparsemc.model.reshaping import AnyModel
from sparsemc.pattern.places import row_places
from sparsemc.solvers.losses import LossRule
from sparsemc.solvers.row_rules import transformed, variance_lanes

log = logging.getLogger(__name__)


def fold_in(model: AnyModel, data: Matrix) -> AnyModel:
    """Return a model of the rows of `data`, whose columns begin with the model's."""
    known = data.where(_in_columns, model.col_degrees_in(data.shape[1]) > 0)
    if ignored := data.entries - known.entries:
        log.warning(
            "%s entries of the history are in columns that the model lacks, and are ignored.", f"{ignored:,}"
        )
    seen = _in_model(known.view, model)
    rule = model.estimate.folding.by_loss
    entries = _in_model(known.liked.view, model) if model.estimate.ranks else seen
    return dataclasses.replace(
        model,
        row_ids=data.row_ids,
        seen=seen,
        row_degrees=seen.by_row(known.degrees[0]),
        baseline=_folded(model.baseline, seen),
        estimate=_folded(
            model.estimate, _in_model(every_line(known), model) if rule and rule.decay else entries
        ),
        ranking=model.ranking and _folded(model.ranking, seen),
    )


def _in_model(view: View, model: FittedModel) -> View:
    """Return a view whose entries are all in the model's columns, with that many columns."""
    return View(view.pieces, view.bounds, model.shape[1], view.stored_entries, view)


def _in_columns(block: Block, wanted: Array) -> Array:
    return np.asarray(wanted[block.indices])


def _folded(estimate: Estimate, seen: View) -> Estimate:
    folding, variance, reach = estimate.folding, estimate.variance, estimate.reach
    width, values = estimate.values.left.shape[1], seen
    if folding.scaling:
        values = folding.scaling.applied(values)
    if folding.transform:
        values = transformed(values, folding.transform)
    if folding.linear:
        left = folding.linear.factors(values)
    elif folding.by_loss:
        left = RowState.zeros(seen.bounds, width, np.float64).mapped(_by_loss, width, folding.by_loss, values)
    elif folding.ridge:
        solved = folding.ridge.solve(values)
        left = solved.means.first(width)
    else:
        raise InputError("This model's method has no rule for new rows. Fit it again with them.")
    if folding.rotation is not None:
        left = left.viewed(np.matmul, width, folding.rotation)
    if variance:
        lanes = RowState.zeros(seen.bounds, variance.left.shape[1])
        if folding.ridge:
            lanes = solved.means.viewed(variance_lanes, lanes.shape[1], solved.variances, folding.ridge.rank)
        variance = _with_rows(variance, lanes)
    if reach:
        places = row_places(seen, reach.closeness.right.resized(seen.shape[1]))
        reach = dataclasses.replace(reach, closeness=_with_rows(reach.closeness, places))
    return dataclasses.replace(
        estimate, values=_with_rows(estimate.values, left), variance=variance, reach=reach
    )


def _by_loss(_blank: Array, rule: LossRule, block: Block) -> Array:
    return rule.factors(block)


def _with_rows(old: Factored, left: RowState) -> Factored:
    """They are worked out now, since the entries that they come from may not last."""
    return dataclasses.replace(old, left=left.astype(old.left.dtype).copied())
