"""Folding new rows into a model, from their entries alone."""

import dataclasses
import logging
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.build.lines import every_line
from sparsemc.linalg.orthogonal import mean_direction
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import NewRowState
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.model.reshaping import AnyModel
from sparsemc.model.scaling import scaled
from sparsemc.solvers.row_rules import strengths, value_lanes, variance_lanes

log = logging.getLogger(__name__)


def fold_in(model: AnyModel, data: Matrix) -> AnyModel:
    """Return a model of the rows of `data`, whose columns begin with the model's."""
    known = data.where(_in_columns, model.col_degrees_in(data.shape[1]) > 0)
    if ignored := data.entries - known.entries:
        log.warning(
            "%s entries of the history are in columns that the model lacks, and are ignored.", f"{ignored:,}"
        )
    seen = View(known.view.pieces, known.view.bounds, model.shape[1], known.view.stored_entries, known.view)
    rule = model.estimate.folding.by_loss
    entries = known.liked.view if model.estimate.ranks else seen
    return dataclasses.replace(
        model,
        row_ids=data.row_ids,
        seen=seen,
        row_degrees=seen.by_row(known.degrees[0]),
        baseline=_folded(model.baseline, seen),
        estimate=_folded(model.estimate, every_line(known) if rule and rule.decay else entries),
        ranking=model.ranking and _folded(model.ranking, seen),
    )


def _in_columns(block: Block, wanted: Array) -> Array:
    return np.asarray(wanted[block.indices])


def _folded(estimate: Estimate, seen: View) -> Estimate:
    def blank(old: Factored | None) -> NewRowState | None:
        return NewRowState(seen.bounds, old.left.shape[1:], old.left.dtype) if old else None

    reach = estimate.reach
    values = blank(estimate.values)
    variance = blank(estimate.variance)
    closeness = blank(reach.closeness if reach else None)
    run_pass(_fold, seen, estimate.folding, reach and reach.closeness.right, values, variance, closeness)

    def filled(old: Any, new: NewRowState | None) -> Any:
        return new and dataclasses.replace(old, left=new.state)

    return dataclasses.replace(
        estimate,
        values=filled(estimate.values, values),
        variance=filled(estimate.variance, variance),
        reach=reach and dataclasses.replace(reach, closeness=filled(reach.closeness, closeness)),
    )


def _fold(
    block: Block,
    folding: Folding,
    col_places: Array,
    values: Array,
    variance: Array | None,
    places: Array | None,
) -> None:
    if not (folding.linear or folding.by_loss or folding.ridge):
        raise InputError("This model's method has no rule for new rows. Fit it again with them.")
    if places is not None:
        places[:] = mean_direction(block, col_places)
    if folding.scaling:
        block = scaled(block, folding.scaling.table)
    if folding.transform:
        block = strengths(block, folding.transform)
    if folding.linear:
        values[:] = folding.linear.factors(block)
    if folding.by_loss:
        values[:] = folding.by_loss.factors(block)
    if ridge := folding.ridge:
        left = ridge.solve(block)
        values[:] = value_lanes(left, values.shape[1])
        if variance is not None:
            variance[:] = variance_lanes(left, ridge.rank)
    if folding.rotation is not None:
        values[:] = values @ folding.rotation
