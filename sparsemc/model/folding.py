"""Folding new rows into a model, from their entries alone."""

import dataclasses
import logging
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.ingestion.ingest import Frame, ingest_inputs
from sparsemc.ingestion.lines import every_line
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.linalg.directions import mean_direction
from sparsemc.matrix.block import Block
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import NewRowState
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate, Folding
from sparsemc.model.factored import Factored
from sparsemc.model.rules import strengths, value_lanes, variance_lanes
from sparsemc.model.scaling import scaled

if TYPE_CHECKING:
    from sparsemc.model.model import Model

log = logging.getLogger(__name__)


def fold_in(model: "Model", history: Any, reading: Reading) -> "Model":
    no_rows = Ids(pa.array([], pa.large_string()), model.row_ids.type)
    data = ingest_inputs(
        Inputs(history, reading),
        None,
        model.kind,
        model.repeat_rule,
        Frame(no_rows, model.col_ids, np.zeros(1, int), model.event_weights),
    )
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
    values, variance, closeness = (
        blank(estimate.values),
        blank(estimate.variance),
        blank(reach.closeness if reach else None),
    )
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
    if folding.turn is not None:
        values[:] = values @ folding.turn
