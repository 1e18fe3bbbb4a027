"""A visitor, or known rows, just after they have taken some columns."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.cache import LOCAL_CACHE
from sparsemc.ingestion.build.history import appended
from sparsemc.ingestion.spelling import positions_in_any_spelling
from sparsemc.matrix.block import Block
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.passes import Blockwise
from sparsemc.matrix.view import View
from sparsemc.model.blend import Embedder
from sparsemc.model.estimate import Estimate
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.appending import now_of, repeat_rule_of
from sparsemc.serving.folding import folded_estimate
from sparsemc.serving.kept import per_model
from sparsemc.serving.listing import Order
from sparsemc.serving.scorer import Columns, Rows
from sparsemc.serving.sides import ordering, sides_of

log = logging.getLogger(__name__)

VISITOR = pa.array(["visitor"], pa.large_string())


def given_columns(model: FittedModel, given: Any) -> Block:
    """Return one row with the given columns. Their times are steps after now."""
    if not (model.ranking or model.estimate).ranks:
        raise InputError(f"This {model.method} model needs values, and --given has only ids. Use --history.")
    ids = as_id_array(given, "The ids given")
    ids = ids.drop_null() if ids.null_count else ids
    cols = positions_in_any_spelling(ids, model.col_ids.positions)
    is_known = (cols >= 0) & model.known_cols[cols]
    if not is_known.all():
        log.warning(
            "%d of the %d ids given, such as %r, are not columns of the model, and are ignored.",
            np.count_nonzero(~is_known),
            len(ids),
            ids[int(np.argmin(is_known))].as_py(),
        )
    counts, steps = dict[int, int](), dict[int, int]()
    for step, col in enumerate(cols[is_known].tolist(), 1):
        counts[col], steps[col] = 1 if model.kind == "values" else counts.get(col, 0) + 1, step
    cells = sorted(counts)
    values, times = (
        np.array([counts[c] for c in cells], np.float32),
        np.array([steps[c] for c in cells], float),
    )
    return Block(np.array([0, len(cells)]), np.array(cells, np.uint32), values, {"time": times})


def rows_after(
    model: FittedModel, by: Order | None, positions: Array | None, given: Block, own_columns: Array | None
) -> Rows:
    """Without `positions`, it is a visitor: no row of the model, whatever their ids are."""
    estimate = ordering(model, by)
    if positions is None:
        before: Rows = _visitor(model, by)
        history = Block(*given.csr, {"time": given.times + now_of(model)})
    else:
        before = rows_at(model, by, positions)
        new = Block(*given.csr).take(np.zeros(len(positions), int))
        steps = np.tile(given.times, len(positions))
        history = appended(before.history, new, repeat_rule_of(model), now_of(model), steps)
    if not estimate.ranks:
        # The ids come without values, so what the model expects of a row's values stays.
        return Rows(before.is_known | (history.degrees > 0), history, before.left, None, own_columns)
    left = _factors(model, estimate, history)
    return Rows(np.asarray(left.any(axis=1)), history, left, before.logit_left, own_columns)


def rows_at(model: FittedModel, by: Order | None, positions: Array) -> Rows:
    blocks, place = sides_of(model, by).on_rows(_taken, positions)
    return Rows.stacked(blocks).take(place)


def _taken(block: Rows, _columns: Columns, positions: Array, _numbers: Array) -> Rows:
    return block.take(positions)


@per_model
def _visitor(model: FittedModel, by: Order | None) -> Rows:
    return rows_at(model, by, np.array([model.shape[0]]))


def _factors(model: FittedModel, estimate: Estimate, history: Block) -> Array:
    if estimate.blend:
        return _embedder(model)[0].factors(history)
    return np.asarray(folded_estimate(estimate, View.of([history], model.shape[1])).values.left)


@per_model
def _embedder(model: FittedModel) -> tuple[Embedder, Blockwise]:
    """Return it with what must be kept alive for it."""
    estimate = model.ranking or model.estimate
    assert estimate.blend is not None
    source = estimate.blend.embedder(estimate.folding.rotation)
    return source.pieces[0].load(LOCAL_CACHE), source
