"""Each column regressed on its nearest columns: Steck's EASE (2019), on a fixed support."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.blend.part import Linked, Term
from sparsemc.fitting.blend.together import Window, first_columns, together
from sparsemc.kernels.heaps import sort_heaps
from sparsemc.kernels.linking import outgoing_links, regress_on_neighbours
from sparsemc.matrix.columns import column_sums
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import in_runs, run_pass
from sparsemc.matrix.tiles import as_table

NEAR, ALL = "nearest neighbours", "neighbours"
WIDTH = 128
_NEAR_SHARE = 0.25
# A row weighs its length to the minus this, and is seen through a window of so many entries.
_ROW_POWER, _WINDOW = 0.4, 512
# Neighbours are chosen by the count in common over their own count to this power.
_NEARNESS_POWER = 0.3
# The ridge is a column's own count times the first, which acts as dropout, plus the second.
_DROPOUT, _RIDGE = 1.2, 60.0
_FILL, _STEPS = 0.8, 4


def neighbours(data: Matrix, width: int, weighings: Sequence[str], with_far: bool) -> Linked:
    """The strongest links have terms of their own, since the rest cost the most and often earn nothing."""
    pattern, lengths = data.view.without_values(), data.degrees[0]
    row_weights = (lengths + 1.0) ** -_ROW_POWER
    row_weights *= data.entries / (row_weights @ lengths)
    # Only this share of a long row's pairs is counted.
    in_window = row_weights * np.minimum(_WINDOW / np.maximum(lengths, 1), 1)
    own = column_sums(pattern.of_row_weights(in_window).uncached())
    scales = ((own + 2) ** -_NEARNESS_POWER).astype(np.float32)
    nearest, shared = together(
        pattern, data.degrees, row_weights, Window(np.ones(_WINDOW), False), scales, width
    )

    firsts, coefficients = first_columns(nearest), shared.new(width)
    diagonal = ((1 + _DROPOUT) * own + _RIDGE).astype(np.float32)
    run_pass(_regress, firsts, as_table(nearest), as_table(shared), scales, diagonal, coefficients)
    cols, weights = nearest.new(width), shared.new(width)
    run_pass(_outgoing, firsts, as_table(nearest), as_table(coefficients.state), diagonal, cols, weights)

    near = int(_NEAR_SHARE * width)
    terms = [
        Term(NEAR, weighing, 0.0, np.array([1, 0]), nominates=weighing != "all") for weighing in weighings
    ]
    if not with_far:
        return Linked(
            cols.state.first(near),
            weights.state.first(near),
            [near],
            [replace(t, gains=np.ones(1)) for t in terms],
        )
    terms.append(Term(ALL, "all", 3.0, np.ones(2), nominates=True))
    return Linked(cols.state, weights.state, [near, width - near], terms)


def _regress(first_col: int, cols: Array, shared: Array, scales: Array, diagonal: Array, out: Array) -> None:
    links = np.append(0, np.cumsum(np.count_nonzero(shared[first_col : first_col + len(out)], axis=1)))
    in_runs(
        regress_on_neighbours, links, first_col, cols, shared, scales, diagonal, _FILL, _STEPS, out, cost=8
    )


def _outgoing(
    first_col: int, nearest: Array, coefficients: Array, diagonal: Array, cols: Array, weights: Array
) -> None:
    """A regression gives the links into a column, and a score needs those out of one."""
    outgoing_links(first_col, nearest, coefficients, diagonal, cols, weights)
    sort_heaps(weights, cols)
