"""A model as tables, from which other programs can work out its values or its lists."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.execution.cache import LOCAL_CACHE
from sparsemc.ingestion.build.history import seen_entries
from sparsemc.ingestion.build.lines import is_among
from sparsemc.matrix.ids import spelling_runs
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.state import RowState
from sparsemc.model.blend import Blend, Links, Spreader
from sparsemc.model.estimate import Estimate
from sparsemc.model.factored import Factored
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.filters import offered_columns
from sparsemc.serving.scorer import Rows
from sparsemc.serving.sides import logits_of_liking, popularity_of, row_side


def factor_tables(model: FittedModel, estimate: Estimate, for_lists: bool) -> dict[str, Iterator[pa.Table]]:
    values, cols = estimate.values, model.shape[1]
    width = values.left.shape[1] if estimate.blend or estimate.folding.copula else estimate.rank
    for more in filter(None, (estimate.correction, estimate.latest)):
        values, width = _with_more(values, more, width), width + more.left.shape[1]
    of_rows: dict[str, RowState] = {
        "factors": values.left.first(width),
        "bias": values.left.viewed(_bias, 1, width),
    }
    right = values.right.resized(cols)
    of_cols: dict[str, RowState] = {
        "factors": right.first(width),
        "bias_scale": right.viewed(_bias, 1, width),
    }
    plain = {"offset": values.offset[:cols]}
    plain_of_rows = {}
    if for_lists:
        plain |= {
            "popularity": popularity_of(model)[:cols],
            "is_offered": np.isin(np.arange(cols), offered_columns(model)),
        }
        plain["position"] = np.arange(cols)
        own = model.own_columns if model.excludes_self else np.full(model.shape[0], -1)
        plain_of_rows = {
            "is_known": np.concatenate(run_pass(_is_known, row_side(model, model.seen.bounds))),
            "own_position": own,
        }
        of_rows["liking"], of_cols["liking"] = values.left.first(0), right.first(0)
    if for_lists and model.ranking:
        left = model.estimate.values.left
        of_rows["liking"] = left.viewed(_with_one, left.shape[1] + 1)
        of_cols["liking"] = logits_of_liking(model).resized(cols)
    return {
        "rows": _side("row", model.row_ids.to_arrow(), of_rows, plain_of_rows),
        "cols": _side("col", model.col_ids.to_arrow(), of_cols, plain),
    }


def _is_known(rows: Rows) -> Array:
    return rows.is_known


def _side(
    name: str, ids: pa.Array, states: dict[str, RowState], plain: dict[str, Array]
) -> Iterator[pa.Table]:
    all_blocks = zip(*(state.blocks() for state in states.values()), strict=True)
    for start, blocks in zip(states["factors"].bounds, all_blocks, strict=False):
        own = slice(start, start + len(blocks[0]))
        columns = {
            key: part[:, 0] if "bias" in key else _lists(part)
            for key, part in zip(states, blocks, strict=True)
        }
        yield pa.table({name: ids[own], **columns, **{key: array[own] for key, array in plain.items()}})


def history_tables(model: FittedModel, blend: Blend | None) -> Iterator[pa.Table]:
    spreader: Spreader | None = blend.spreader().pieces[0].load(LOCAL_CACHE) if blend else None
    for start, block in model.seen.blocks():
        rows, count = block.per_entry(np.arange(start, start + block.rows)), len(block.indices)
        shares, repeats = np.zeros((count, 0), np.float32), np.zeros(count, np.float32)
        if spreader:
            sparse = spreader.sparse(block)
            shares, repeats = sparse.shares, sparse.repeats
        is_seen = is_among(block, seen_entries(block))
        for run in spelling_runs(count, model.row_ids, model.col_ids):
            ids = {"row": model.row_ids.take(rows[run]), "col": model.col_ids.take(block.indices[run])}
            yield pa.table(
                {**ids, "shares": _lists(shares[run]), "repeat": repeats[run], "is_seen": is_seen[run]}
            )


def link_tables(model: FittedModel, blend: Blend | None) -> Iterator[pa.Table]:
    links = blend.links if blend else Links.none(1)
    for start, cols, weights in zip(
        links.cols.bounds, links.cols.blocks(), links.weights.blocks(), strict=False
    ):
        sources, places = np.nonzero(weights)
        for run in spelling_runs(len(sources), model.col_ids, model.col_ids):
            at = sources[run], places[run]
            ids = {"col": model.col_ids.take(start + at[0]), "to": model.col_ids.take(cols[at])}
            sections = np.searchsorted(links.starts, at[1], "right").astype(np.int32)
            yield pa.table({**ids, "section": sections, "weight": weights[at]})


def _with_more(values: Factored, more: Factored, rank: int) -> Factored:
    """Its factors go before the bias."""
    width = values.left.shape[1] + more.left.shape[1]
    left = values.left.viewed(_inserted, width, more.left, rank)
    right = values.right.viewed(_inserted, width, more.right, rank)
    return dataclasses.replace(values.plus(more), left=left, right=right)


def _inserted(factors: Array, more: Array, at: int) -> Array:
    return np.hstack([factors[:, :at], more, factors[:, at:]])


def _bias(factors: Array, width: int) -> Array:
    return np.asarray(factors[:, width:].sum(axis=1, keepdims=True))


def _with_one(factors: Array) -> Array:
    return np.pad(factors, ((0, 0), (0, 1)), constant_values=1)


def _lists(factors: Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.arange(len(factors) + 1) * factors.shape[1], factors.ravel())
