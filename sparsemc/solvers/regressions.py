"""The ridge regressions of all the rows, or of all the columns, on the other side's vectors: half of a sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.lanes import width_of
from sparsemc.kernels.panels import padded, realigned
from sparsemc.kernels.ridge import add_curve, add_survey, solve
from sparsemc.linalg.operator import Operator, scaled_rows
from sparsemc.matrix.block import Block
from sparsemc.matrix.columns import along_columns
from sparsemc.matrix.passes import Blockwise, combined, in_runs, run_pass, summed
from sparsemc.matrix.state import ColumnState, RowState, State
from sparsemc.matrix.tiles import Tiles, along_rows
from sparsemc.matrix.view import View

STEPS = 3
# The share of its squared residual at which a row is done. A sweep's few steps need gain little, as the other side
# then moves. A solve that is given more is meant to be exact.
_SWEEP_TOL, _EXACT_TOL = 0.01, 1e-6
_NO_ROWS, _NO_NUMBERS = np.empty((0, 0), np.float32), np.empty(0, np.float32)


@dataclass(frozen=True)
class Weighing:
    """Entries weigh alike, or by column. With `confidence` α, an entry y is instead a 1 of
    weight 1 + α·y among zeros of weight 1, and its weight here is the excess.
    """

    col_weights: ColumnState | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Solution:
    """One block's. `variances` is padded to whole panels. `tallies` has each row's expected loss, and its degree."""

    means: Array
    variances: Array | None
    tallies: Array
    features: Array | None
    offsets: Array | None

    @property
    def degrees(self) -> Array:
        return self.tallies[:, 1]


@dataclass(frozen=True)
class Solved(Generic[State]):
    """The state of all the blocks' `Solution`s, with the sums of their losses and of their summaries."""

    means: State
    variances: State | None
    tallies: State
    loss: float
    summary: Array


@dataclass(frozen=True)
class Regressions:
    """See `kernels/ridge.py` for the problem. The side is that of the state that `improve` is given.

    Attributes:
        vectors: The other side's.
        variances: Those of the vectors, if they are in doubt. The solutions then get variances too, from `noise`.
        features, coefficients: Their product is the prior's mean, which is otherwise zero.
        offsets: Are added to that product.
    """

    view: View
    vectors: RowState
    terms: Array
    weighing: Weighing = Weighing()
    variances: RowState | None = None
    noise: float = 0.0
    features: RowState | None = None
    coefficients: Array | None = None
    offsets: RowState | None = None

    def improve(
        self, start: State, steps: int = STEPS, summarise: Callable[[Solution], Array] | None = None
    ) -> Solved[State]:
        of_columns, width = isinstance(start, ColumnState), start.shape[1]
        along = along_columns if of_columns else along_rows
        tiles = along(self.view, 4 * padded(width))
        start = start if len(tiles.stripes) == 1 else start.cached()
        weights = self.weighing.col_weights
        # A column's weight is on all of its own entries, and on one of each row's.
        own_weights, other_weights = (weights, None) if of_columns else (None, weights)
        problems = combined(
            _Problem,
            self.terms,
            self.noise,
            steps,
            start,
            self._doubts(of_columns),
            own_weights,
            self.features,
            self.coefficients,
            self.offsets,
        )
        # Tables are loaded once for a stripe, so they are arguments of the pass itself.
        tables = (
            tiles.across(self.vectors),
            None if other_weights is None else tiles.across(other_weights),
            self.weighing.confidence,
        )
        means, tallies = start.new(width), start.new(2, dtype=np.float64)
        variances = None if self.variances is None else start.new(padded(width))
        outputs = means, variances, tallies, summarise
        if len(tiles.stripes) == 1:
            sums = summed(_solve_tile, tiles, *tables, problems, *outputs)
        else:
            sums = summed(
                _solve_recorded, self._record(tiles, tables, problems, start, steps), problems, *outputs
            )
        return Solved(
            means.state, variances.state if variances else None, tallies.state, float(sums[0]), sums[1:]
        )

    def _doubts(self, of_columns: bool) -> RowState | None:
        """Sum the variances of each row's vectors."""
        if self.variances is None:
            return None
        pattern, variances = Operator(self.view.without_values()), self.variances
        if of_columns:
            return pattern.transposed_times(variances)
        if self.weighing.col_weights is not None:
            variances = variances.viewed(scaled_rows, variances.shape[1], self.weighing.col_weights)
        assert isinstance(variances, ColumnState)
        return pattern.times(variances, np.float32)

    def _record(
        self, tiles: Tiles, tables: tuple[object, ...], problems: Blockwise, start: RowState, steps: int
    ) -> Blockwise:
        """Add up over the stripes what `solve` would have summed in one. Each step needs the record so far."""
        width = start.shape[1]
        survey, tallies = tiles.new(2 * width, dtype=np.float32), tiles.new(2, dtype=np.float64)
        run_pass(_add_survey, tiles, *tables, start, survey, tallies)
        record = [tallies.state, survey.state]
        tiles = tiles.without_values() if self.weighing.confidence is None else tiles
        for _ in range(steps):
            directions, curves = start.new(width), tiles.new(width, dtype=np.float32)
            if not summed(_next_directions, combined(_Record.of, *record), problems, directions):
                break
            run_pass(_add_curves, tiles, *tables, directions.state, curves)
            record.append(curves.state)
        return combined(_Record.of, *record)


@dataclass(frozen=True)
class _Record:
    tallies: Array
    sums: Array

    @staticmethod
    def of(tallies: Array, *sums: Array) -> "_Record":
        return _Record(tallies, np.hstack(sums))


@dataclass(frozen=True)
class _Entries:
    """The kernels' arguments that say what a tile's entries ask."""

    tile: Block
    data: Array
    weights: Array | None
    bonus: float
    table: Array

    @staticmethod
    def of(tile: Block, table: Array, weights: Array | None, confidence: float | None) -> "_Entries":
        data = tile.data.astype(np.float32, copy=False)
        if confidence is not None:
            return _Entries(tile, (data > 0).astype(np.float32), np.float32(confidence) * data, 1.0, table)
        return _Entries(tile, data, None if weights is None else weights.take(tile.indices), 0.0, table)

    @property
    def arguments(self) -> tuple[object, ...]:
        return width_of(self.table), self.tile.indices, self.data, self.weights, self.bonus, self.table


@dataclass(frozen=True)
class _Problem:
    """One block's regressions, but for their entries."""

    terms: Array
    noise: float
    steps: int
    start: Array
    doubts: Array | None
    weights: Array | None
    features: Array | None
    coefficients: Array | None
    offsets: Array | None

    def solve(
        self,
        entries: _Entries,
        record: Array | None,
        steps: int,
        means: Array,
        variances: Array | None,
        tallies: Array,
    ) -> None:
        prior = _NO_ROWS
        if self.features is not None and self.coefficients is not None:
            prior = self.features @ self.coefficients
            prior += 0 if self.offsets is None else self.offsets
        in_runs(
            solve,
            entries.tile.indptr,
            *entries.arguments,
            record,
            self.terms,
            prior,
            _NO_ROWS if self.doubts is None else np.ascontiguousarray(self.doubts),
            _NO_NUMBERS if self.weights is None else self.weights,
            float(self.noise),
            steps,
            _SWEEP_TOL if self.steps <= STEPS else _EXACT_TOL,
            realigned(np.ascontiguousarray(self.start)),
            means,
            _NO_ROWS if variances is None else variances,
            tallies,
        )

    def replay(
        self, record: _Record, steps: int, means: Array, variances: Array | None, tallies: Array
    ) -> None:
        tallies[:] = record.tallies
        nothing = _Entries.of(Block.empty(len(means)), means[:0], None, None)
        self.solve(nothing, record.sums, steps, means, variances, tallies)

    def steps_in(self, record: _Record) -> int:
        return int(record.sums.shape[1] // self.start.shape[1] - 2)


def _solve_tile(
    tile: Block,
    table: Array,
    weights: Array | None,
    confidence: float | None,
    problem: _Problem,
    means: Array,
    variances: Array | None,
    tallies: Array,
    summarise: Callable[[Solution], Array] | None,
) -> Array:
    problem.solve(
        _Entries.of(tile, table, weights, confidence), None, problem.steps, means, variances, tallies
    )
    return _sums(
        Solution(means, variances, tallies, problem.features, problem.offsets), problem.weights, summarise
    )


def _solve_recorded(
    record: _Record,
    problem: _Problem,
    means: Array,
    variances: Array | None,
    tallies: Array,
    summarise: Callable[[Solution], Array] | None,
) -> Array:
    problem.replay(record, problem.steps_in(record), means, variances, tallies)
    return _sums(
        Solution(means, variances, tallies, problem.features, problem.offsets), problem.weights, summarise
    )


def _sums(solution: Solution, weights: Array | None, summarise: Callable[[Solution], Array] | None) -> Array:
    losses = solution.tallies[:, 0]
    return np.append(
        losses.sum() if weights is None else losses @ weights, summarise(solution) if summarise else ()
    )


def _next_directions(record: _Record, problem: _Problem, directions: Array) -> bool:
    problem.replay(record, problem.steps_in(record) + 1, directions, None, np.empty_like(record.tallies))
    return bool(directions.any())


def _add_survey(
    tile: Block, table: Array, weights: Array | None, confidence: float | None, start: Array, *sums: Array
) -> None:
    entries = _Entries.of(tile, table, weights, confidence)
    in_runs(add_survey, tile.indptr, *entries.arguments, np.ascontiguousarray(start), *sums)


def _add_curves(
    tile: Block,
    table: Array,
    weights: Array | None,
    confidence: float | None,
    directions: Array,
    curves: Array,
) -> None:
    weights = _Entries.of(tile, table, weights, confidence).weights
    in_runs(add_curve, tile.indptr, width_of(table), tile.indices, weights, table, directions, curves)
