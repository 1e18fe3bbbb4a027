"""A model with more rows and columns, or fewer."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.ids import Ids, widest_type
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import Blockwise, combined, each, run_pass
from sparsemc.matrix.pieces import Held
from sparsemc.matrix.state import ColumnState, RowState, State
from sparsemc.matrix.view import View
from sparsemc.model.blend import Links
from sparsemc.model.fitted import FittedModel

Tree = TypeVar("Tree")
AnyModel = TypeVar("AnyModel", bound=FittedModel)

_BLOCK_ROWS = 1 << 16


def grown(model: AnyModel, data: Matrix) -> AnyModel:
    """Return the model in the shape and blocks of data whose ids begin with its own. It has seen those data.

    The further rows and columns have no entries in it.
    """
    cols, bounds = model.shape[1], data.view.bounds
    wider = _reshaped(
        model, lambda state: state.recut(bounds), np.minimum(np.arange(data.shape[1]), cols), cols
    )
    return dataclasses.replace(wider, row_ids=data.row_ids, col_ids=data.col_ids, seen=model.history_of(data))


def without(model: AnyModel, rows: Array, cols: Array) -> AnyModel:
    """Return the model without the rows and columns that these masks mark."""
    keep = np.split(~rows, model.seen.bounds[1:-1])
    blocks = [k for k, own in enumerate(keep) if own.any()]
    bounds = np.cumsum([0, *(keep[k].sum() for k in blocks)])

    def pieces(change: Callable[..., Any], side: Blockwise, *arguments: Any) -> Any:
        return combined(change, side, each(keep), *arguments).only(blocks).pieces

    def fewer(state: RowState) -> RowState:
        return RowState(pieces(_kept_rows, state), bounds, state.shape[1:], state.dtype, state)

    kept_cols, entries = np.flatnonzero(~cols), model.seen.stored_entries[blocks]
    seen = View(pieces(_kept_entries, model.seen, ~cols), bounds, len(kept_cols), entries, model.seen)
    row_ids, col_ids = (
        Ids(ids.text.filter(~gone), ids.type) for ids, gone in ((model.row_ids, rows), (model.col_ids, cols))
    )
    smaller = _reshaped(model, fewer, kept_cols, model.shape[1])
    return dataclasses.replace(smaller, row_ids=row_ids, col_ids=col_ids, seen=seen)


def with_further_ids(model: AnyModel, rows: pa.Array, cols: pa.Array) -> AnyModel:
    """Return the model with these ids after its own. All its columns without entries are as an unknown one is."""
    (height, width), added = model.shape, (len(rows), len(cols))
    further = np.minimum(np.arange(_BLOCK_ROWS, len(rows) + _BLOCK_ROWS, _BLOCK_ROWS), len(rows))
    bounds = np.append(model.seen.bounds, height + further)
    slots = np.pad(model.col_slots[:-1].astype(np.int64), (0, len(cols)), constant_values=width)
    wider = _reshaped(model, lambda state: state.extended(bounds), slots, width)
    row_ids, col_ids = (
        Ids(pa.concat_arrays([ids.text, new]), widest_type(new, ids.type)) if len(new) else ids
        for ids, new in ((model.row_ids, rows), (model.col_ids, cols))
    )
    seen = model.seen.extended(bounds).with_cols(len(slots))
    return dataclasses.replace(wider, row_ids=row_ids, col_ids=col_ids, seen=seen, added=added)


def logged_only(model: AnyModel) -> AnyModel:
    """Return the model as it was fitted, before features carried any ids."""
    estimate = dataclasses.replace(model.estimate, correction=None)
    plain = dataclasses.replace(model, estimate=estimate, carried_rows=None, carried_cols=None, added=(0, 0))
    if not any(model.added):
        return plain
    rows, cols = (
        np.arange(length) >= length - added for length, added in zip(model.shape, model.added, strict=True)
    )
    return without(plain, rows, cols)


def columns_only(model: AnyModel) -> AnyModel:
    """Return the model with one empty row. It can fold rows in, and needs nothing that is on a disk."""
    bounds, cols = np.arange(2), model.shape[1]

    def blank(state: RowState) -> RowState:
        return RowState(
            [Held(np.zeros((1, *state.shape[1:]), state.dtype))], bounds, state.shape[1:], state.dtype, None
        )

    seen = View.of([Block.empty(1)], cols)
    row_ids = Ids(model.row_ids.text[:1], model.row_ids.type)
    return dataclasses.replace(
        _reshaped(model, blank, np.arange(cols), cols, _loaded), row_ids=row_ids, seen=seen
    )


def _kept_rows(block: Array, keep: Array) -> Array:
    return np.asarray(block[keep])


def _kept_entries(block: Block, rows: Array, cols: Array) -> Block:
    block = block.where(block.per_entry(rows) & cols[block.indices])
    positions = (np.cumsum(cols) - 1).astype(np.uint32)
    return Block(np.append(0, block.indptr[1:][rows]), positions[block.indices], block.data, block.beside)


def _reshaped(
    tree: Tree,
    of_rows: Callable[[RowState], RowState],
    slots: Array,
    cols: int,
    of_columns: Callable[[ColumnState], ColumnState] = lambda state: state,
) -> Tree:
    """Change all row state, and take `slots` of column state and of the arrays that a class names in `column_fields`.

    The slot `cols` is that of a column without entries, or zero in an array that has no such slot.
    """
    changes: dict[str, Any] = {}
    for field in dataclasses.fields(tree):  # type: ignore[arg-type]
        part = getattr(tree, field.name)
        if isinstance(part, ColumnState):
            changes[field.name] = of_columns(
                part.taken(np.append(slots, cols) if len(part) > cols else slots)
            )
        elif isinstance(part, RowState):
            changes[field.name] = of_rows(part)
        elif isinstance(part, Links) and len(slots) < cols:
            changes[field.name] = _renumbered(_reshaped(part, of_rows, slots, cols, of_columns), slots, cols)
        elif dataclasses.is_dataclass(part):
            changes[field.name] = _reshaped(part, of_rows, slots, cols, of_columns)
        elif field.name in getattr(tree, "column_pair_fields", ()):
            changes[field.name] = np.pad(part, ((0, 1), (0, 1), (0, 0)))[np.ix_(slots, slots)]
        elif part is not None and field.name in getattr(tree, "column_fields", ()):
            if len(part) > cols:
                changes[field.name] = part[np.append(slots, cols)]
            else:
                changes[field.name] = np.concatenate([part, np.zeros_like(part[:1])])[slots]
    return dataclasses.replace(tree, **changes)  # type: ignore[type-var]


def _renumbered(links: Links, kept: Array, cols: int) -> Links:
    """Return the links to the `kept` columns alone, under their new positions."""
    positions = np.full(cols, -1, np.int32)
    positions[kept] = np.arange(len(kept))
    new = links.cols.new(links.cols.shape[1]), links.weights.new(links.cols.shape[1])
    run_pass(_renumber, links.cols, links.weights, links.starts, positions, *new)
    return Links(new[0].state, new[1].state, links.starts)


def _renumber(
    cols: Array, weights: Array, starts: Array, positions: Array, new_cols: Array, new_weights: Array
) -> None:
    is_gone = (positions[cols] < 0) | (weights == 0)
    for part in itertools.starmap(slice, itertools.pairwise(starts)):
        order = np.argsort(is_gone[:, part], axis=1, kind="stable")
        for new, old in ((new_cols, positions[cols]), (new_weights, weights)):
            new[:, part] = np.take_along_axis(np.where(is_gone, 0, old)[:, part], order, axis=1)


def _loaded(state: State) -> State:
    return type(state)(list(map(Held, state.blocks())), state.bounds, state.shape[1:], state.dtype, None)


def in_memory(model: AnyModel) -> AnyModel:
    """Return a copy that needs nothing on a disk."""
    cols = model.shape[1]
    seen = View.of([block for _, block in model.seen.blocks()], cols)
    row_ids, col_ids = (Ids(ids.text, ids.type) for ids in (model.row_ids, model.col_ids))
    return dataclasses.replace(
        _reshaped(model, _loaded, np.arange(cols), cols, _loaded), row_ids=row_ids, col_ids=col_ids, seen=seen
    )
