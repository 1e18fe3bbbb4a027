"""A model's two sides as scorers need them, and the baselines' likewise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, cached, combined, each, run_pass
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.batches import by_block
from sparsemc.serving.filters import offered_columns
from sparsemc.serving.kept import answered, per_model
from sparsemc.serving.listing import Offer, Order
from sparsemc.serving.scorer import Columns, Rows, Scorer
from sparsemc.serving.top_k import laid_out

# Φ(z) is within 0.01 of the logistic function of this times z.
_PROBIT = 1.702
# Up to this many rows are a request: their blocks stay in the cache, and the caller's thread answers.
_REQUEST_ROWS = 16


def ordering(model: FittedModel, by: Order | None) -> Estimate:
    """Return the estimate that lists go by."""
    if by and (by == "rank") != model.estimate.ranks and not model.ranking:
        raise InputError(f"This {model.method} model cannot order columns `--by {by}`.")
    return model.estimate if by == "value" else model.ranking or model.estimate


def row_side(model: FittedModel, bounds: Array, by: Order | None = None) -> Blockwise:
    """Return each block's `Rows`. They may run past the model's own."""
    estimate, own_columns = ordering(model, by), None
    if model.excludes_self:
        own = np.pad(model.own_columns, (0, bounds[-1] - model.shape[0]), constant_values=-1)
        own_columns = RowState.from_array(own, bounds)
    return combined(
        _rows,
        model.row_degrees.extended(bounds),
        needs_factors(estimate),
        model.seen.extended(bounds),
        estimate.current.left.extended(bounds),
        model.estimate.values.left.extended(bounds) if estimate is model.ranking else None,
        own_columns,
        model.carried_rows and model.carried_rows.extended(bounds),
    )


def needs_factors(estimate: Estimate) -> bool:
    """Say whether a row whose factors are 0 has liked nothing, so that all its scores would tie."""
    return estimate.ranks and bool(estimate.blend or estimate.rank)


def _rows(degrees: Array, needs_factors: bool, history: Block, left: Array, *others: Any) -> Rows:
    is_known = degrees > 0 if others[-1] is None else (degrees > 0) | others[-1]
    return Rows(is_known & left.any(axis=1) if needs_factors else is_known, history, left, *others)


def column_side(model: FittedModel, offered: Array, by: Order | None = None) -> Blockwise:
    """Give every visit the `Columns`."""
    estimate = ordering(model, by)
    logits = logits_of_liking(model) if estimate is model.ranking else None
    return combined(
        Columns,
        laid_out(estimate.current.right, estimate.current.offset, offered, logits),
        laid_out(None, popularity_of(model), offered),
        estimate.blend and estimate.blend.spreader(),
        estimate.blend and estimate.blend.embedder(estimate.folding.rotation),
        estimate.current.right.cached().slices(),
        estimate.personal_width,
    )


def popularity_of(model: FittedModel) -> Array:
    """Return the scores for a row that is not known."""
    ranking = model.ranking or model.estimate
    # A folded model has fewer rows than its columns' degrees count.
    rows = max(model.shape[0], model.col_degrees.max())
    return ranking.values.cold_start if ranking.ranks else np.asarray(model.col_degrees / rows)


def scorers(model: FittedModel, bounds: Array, offered: Array, offer: Offer = "unseen") -> Blockwise:
    return combined(Scorer, row_side(model, bounds), column_side(model, offered), offer)


class Sides:
    """Both sides, kept for one request after another."""

    def __init__(self, rows: Blockwise, columns: Blockwise, bounds: Array) -> None:
        self.rows, self.columns, self._bounds = rows, cached(columns), bounds
        self._kept_rows = cached(rows)

    def on_rows(
        self, visit: Callable[..., Any], positions: Array, *arguments: Any
    ) -> tuple[list[Any], Array]:
        """Return `visit(block's Rows, Columns, its rows, their numbers, *arguments)`s, and where each row went."""
        is_request = len(positions) <= _REQUEST_ROWS
        blocks, local_rows, numbers, place = by_block(positions, self._bounds, spread=not is_request)
        if not is_request:
            sides = self.rows.only(blocks), self.columns
            return run_pass(visit, *sides, each(local_rows), each(numbers), *arguments), place
        return [
            answered(visit, (self._kept_rows.pieces[k], self.columns.pieces[0]), *own, *arguments)
            for k, *own in zip(blocks, local_rows, numbers, strict=True)
        ], place


def sides_of(model: FittedModel, by: Order | None = None) -> Sides:
    sides: Sides = _sides(model, None if ordering(model, by) is ordering(model, None) else by)
    return sides


@per_model
def _sides(model: FittedModel, by: Order | None) -> Sides:
    bounds = model.bounds_with_unknown
    return Sides(row_side(model, bounds, by), column_side(model, offered_columns(model), by), bounds)


def popularities(degrees: Array, recent_degrees: Array | None) -> dict[str, Array]:
    """Return what each baseline orders the columns by."""
    if recent_degrees is None:
        return {"popularity": degrees}
    return {"popularity": degrees, "recent popularity": recent_degrees + degrees / (degrees.max() + 1)}


def popularity_scorers(history: View, counts: Array, offered: Array, offer: Offer = "unseen") -> Blockwise:
    """Return `Scorer`s that offer each row the columns with the highest counts."""
    popular, blank = laid_out(None, counts, offered), RowState.zeros(history.bounds, 1)
    rows = combined(Rows, history.by_row(np.ones(history.shape[0], bool)), history, blank)
    return combined(Scorer, rows, combined(Columns, popular, popular), offer)


def logits_of_liking(model: FittedModel) -> ColumnState:
    """Return the factors of the logit that a new value would be above the mean of all, or that a sign would be +1."""
    values, usual, link = model.estimate.values, model.baseline, model.estimate.link
    if link:
        bar, spread = 0.0, link.noise * (_PROBIT if link.name == "logit" else 1)
    else:
        bar, spread = (
            usual.values.cold_start[-1],
            np.sqrt(usual.variance.cold_start[-1]) if usual.variance else 1.0,
        )
    if value_map := model.estimate.folding.value_map:
        assert model.estimate.folding.scaling is not None
        bar, spread = (
            float(value_map.to_latent(np.array(bar))),
            float(model.estimate.folding.scaling.scale[-1]),
        )
    above = ColumnState.of(values.offset - bar)
    return values.right.viewed(
        _logits, values.right.shape[1] + 1, above, max(spread, 1e-150), dtype=np.float32
    )


def _logits(right: Array, above: Array, spread: float) -> Array:
    return np.asarray(np.column_stack([right, above]) * (_PROBIT / spread)).clip(-1e6, 1e6)
