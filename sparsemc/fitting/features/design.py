"""The design matrix of one side: ids × terms, cut into blocks like that side's state."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import scipy

from sparsemc.arrays import Array, SparseRows
from sparsemc.evaluation.lists import on_rows
from sparsemc.execution.runtime import current_runtime
from sparsemc.fitting.features.terms import terms_of
from sparsemc.ingestion.infer.features import Feature
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import Blockwise, combined
from sparsemc.matrix.state import ColumnState, RowState, State, slice_bounds


@dataclass(frozen=True)
class _Group:
    feature: str
    numbers: RowState
    weights: RowState
    count: int


@dataclass(frozen=True)
class Design(Generic[State]):
    """`blocks` are SciPy's CSR arrays.

    Attributes:
        like: State that is cut as they are.
        has_line: Whether each id is in the table.
        groups: Each term's. A feature may have several, and `features` names each group's.
    """

    blocks: Blockwise
    like: State
    has_line: Array
    groups: Array
    features: list[str]

    @staticmethod
    def of(table: FeatureTable, ids: Ids, like: State) -> "Design[State]":
        """`like` may have more rows than there are ids."""
        lines = np.pad(table.ids.positions(ids.text), (0, len(like) - len(ids)), constant_values=-1)
        groups, parts = _groups(table), []
        counts = np.array([group.count for group in groups], int)
        for group, first in zip(groups, np.cumsum(counts) - counts, strict=True):
            numbers = np.asarray(group.numbers)[lines] + np.int32(first)
            weights = np.asarray(group.weights)[lines] * (lines >= 0)[:, None]
            parts += [like.from_array(numbers, like.bounds), like.from_array(weights, like.bounds)]
        blocks = combined(_as_csr, like.from_array(lines, like.bounds), int(counts.sum()), *parts)
        return Design(
            blocks, like, lines >= 0, np.repeat(np.arange(len(groups)), counts), [g.feature for g in groups]
        )

    def times(self, coefficients: Array) -> State:
        """The last row of the coefficients is the intercept."""
        blank = self.like.zeros(self.like.bounds, 0)
        return blank.viewed(_product, coefficients.shape[1], self.blocks, coefficients.astype(np.float32))

    def squared(self) -> "Design[State]":
        return dataclasses.replace(self, blocks=combined(pow, self.blocks, 2))

    def taken(self, positions: Array) -> SparseRows:
        """Gather some ids' terms. The positions ascend."""
        return scipy.sparse.vstack(on_rows(_taken, positions, self.like.bounds, self.blocks), "csr")


def row_design(data: Matrix) -> Design[RowState] | None:
    table = data.row_features
    return Design.of(table, data.row_ids, RowState.zeros(data.view.bounds, 0)) if table else None


def col_design(data: Matrix) -> Design[ColumnState] | None:
    table = data.col_features
    return Design.of(table, data.col_ids, ColumnState.blank(data.shape[1], 0)) if table else None


def taken(state: RowState, positions: Array) -> Array:
    """Gather some rows of state. The positions ascend."""
    return np.concatenate(on_rows(_taken, positions, state.bounds, state))


def _groups(table: FeatureTable) -> list[_Group]:
    kept = current_runtime().kept_for(table)
    if _groups not in kept:
        bounds = slice_bounds(len(table.ids))
        kept[_groups] = [
            _Group(
                name,
                RowState.from_array(own.numbers, bounds),
                RowState.from_array(own.weights, bounds),
                own.count,
            )
            for name in table.names
            for own in terms_of(Feature(table.cells(name)), len(table.names))
        ]
    groups: list[_Group] = kept[_groups]
    return groups


def _as_csr(lines: Array, terms: int, *parts: Array) -> SparseRows:
    nothing = np.empty((len(lines), 0), np.float32)
    numbers, weights = np.hstack([nothing.view(np.int32), *parts[::2]]), np.hstack([nothing, *parts[1::2]])
    is_used = weights != 0
    return scipy.sparse.csr_array(
        (weights[is_used], numbers[is_used], np.append(0, np.cumsum(is_used.sum(axis=1)))),
        (len(lines), terms),
    )


def _product(_blank: Array, block: SparseRows, coefficients: Array) -> Array:
    return np.asarray(block @ coefficients[:-1] + coefficients[-1])


def _taken(rows: Array, block: Any) -> Any:
    return block[rows]
