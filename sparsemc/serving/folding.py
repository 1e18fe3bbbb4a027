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
from sparsemc.model.value_map import mapped
from sparsemc.pattern.places import row_places
from sparsemc.serving.appending import after_known
from sparsemc.serving.drifting import with_drift
from sparsemc.solvers.losses import LossRule
from sparsemc.solvers.row_rules import transformed, variance_lanes

log = logging.getLogger(__name__)


def known_entries(model: FittedModel, data: Matrix) -> Matrix:
    """Return those of the entries whose columns the model has. The data's columns begin with the model's."""
    # Only a blend has vectors for the columns that features carry.
    usable = model.known_cols if model.estimate.blend else model.col_degrees > 0
    known = data.where(_in_columns, np.pad(usable, (0, data.shape[1] - len(usable))))
    if ignored := data.entries - known.entries:
        log.warning(
            "%s entries of the history are in columns that the model lacks, and are ignored.", f"{ignored:,}"
        )
    return known


def fold_in(model: AnyModel, data: Matrix, append: bool = False) -> AnyModel:
    """Return a model of the rows of `data`. With `append`, their entries follow those that the model has of them."""
    known = known_entries(model, data)
    seen = lines = model.history_of(known).with_cols(model.shape[1])
    if drift := model.estimate.drift:
        seen = lines = seen.derive(_with_times_known, drift.now)
    if append:
        if model.history_rule is None and not model.estimate.ranks:
            raise InputError(
                "This model was saved without its rows' values, so none can be added to. Fit it again."
            )
        seen = lines = after_known(model, data.row_ids.text, seen)
    elif (rule := model.estimate.folding.by_loss) and rule.decay:
        lines = every_line(known).with_cols(model.shape[1])
    return dataclasses.replace(
        model,
        row_ids=data.row_ids,
        row_features=None,
        carried_rows=None,
        added=(0, model.added[1]),
        seen=seen,
        row_degrees=seen.by_row(seen.row_degrees()),
        baseline=folded_estimate(model.baseline, seen),
        estimate=folded_estimate(model.estimate, lines),
        ranking=model.ranking and folded_estimate(model.ranking, seen),
    )


def _in_columns(block: Block, wanted: Array) -> Array:
    return np.asarray(wanted[block.indices])


def folded_estimate(estimate: Estimate, seen: View) -> Estimate:
    folding, variance, reach = estimate.folding, estimate.variance, estimate.reach
    width, values = (
        estimate.values.left.shape[1],
        liked_entries(seen) if estimate.ranks else seen,
    )
    if folding.value_map:
        values = values.mapped(mapped, folding.value_map)
    if estimate.drift:
        values = values.derive(estimate.drift.trend.removed)
    if folding.scaling:
        values = folding.scaling.applied(values)
    if folding.transform:
        values = transformed(values, folding.transform)
    if estimate.blend:
        left = estimate.blend.factors(seen)
    elif folding.copula:
        left = folding.copula.factors(values)
    elif folding.linear:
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
        variance = with_rows(variance, lanes)
    if reach:
        places = row_places(seen, reach.closeness.right.resized(seen.shape[1]))
        reach = dataclasses.replace(reach, closeness=with_rows(reach.closeness, places))
    values_of_rows = with_rows(estimate.values, left)
    folded = dataclasses.replace(
        estimate, values=values_of_rows, variance=variance, reach=reach, correction=None
    )
    return with_drift(folded, estimate.drift, seen) if estimate.drift else folded


def _with_times_known(block: Block, now: float) -> Block:
    return Block(*block.csr, {**block.beside, "time": np.nan_to_num(block.times, nan=now)})


def liked_entries(seen: View) -> View:
    return seen.derive(_liked, filters=True)


def _liked(block: Block) -> Block:
    return block.where(block.data > 0)


def _by_loss(_blank: Array, rule: LossRule, block: Block) -> Array:
    return rule.factors(block)


def with_rows(old: Factored, left: RowState) -> Factored:
    """They are worked out now, since the entries that they come from may not last."""
    return dataclasses.replace(old, left=left.astype(old.left.dtype).copied())
