"""Adding entries to those that a model has of some rows."""

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.ingestion.build.history import appended
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise
from sparsemc.matrix.pieces import Later, Loader
from sparsemc.matrix.view import View
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.predicting import row_positions


def after_known(model: FittedModel, row_ids: pa.Array, new: View) -> View:
    """Return each row's entries in the model, followed by the new ones."""
    seen = model.seen.extended(model.bounds_with_unknown)
    known = Blockwise([Later(seen.pieces)], seen), seen.bounds, new.by_row(row_positions(model, row_ids))
    return new.derive(_after_known, *known, repeat_rule_of(model), now_of(model), filters=True)


def now_of(model: FittedModel) -> float:
    blend = (model.ranking or model.estimate).blend
    return blend.repeats.now if blend and blend.repeats else 0.0


def repeat_rule_of(model: FittedModel) -> str:
    return model.repeat_rule or ("last" if model.kind == "values" else "sum")


def _after_known(new: Block, seen: Loader, bounds: Array, rows: Array, repeat_rule: str, now: float) -> Block:
    order = np.argsort(rows, kind="stable")
    parts = enumerate(np.split(rows[order], np.searchsorted(rows[order], bounds[1:-1])))
    old = Block.stacked([seen[k].take(own - bounds[k]) for k, own in parts if len(own)] or [Block.empty(0)])
    return appended(old.take(np.argsort(order)), new, repeat_rule, now)
