"""Whether the rows and the columns are the same things, as in who follows whom."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass

# If ids only overlapped and so many entries were expected on the diagonal, it would be empty once in 150 times.
_LEAST_EXPECTED = 5
_SHARED, _STRAYS = 0.5, 0.05
_SAMPLE = 1000


def avoids_itself(data: Matrix) -> bool:
    """Say whether the two sides share their ids, and the diagonal is empty beyond chance."""
    fewer, more = sorted((data.row_ids, data.col_ids), key=len)
    some = fewer.keys[:: len(fewer) // _SAMPLE + 1]
    if np.isin(more.keys, some).sum() < _SHARED * len(some):
        return False
    own, (rows, cols) = data.col_ids.positions(data.row_ids.text), data.degrees
    expected = float(np.minimum(rows[own >= 0] * (cols[own[own >= 0]] / data.entries), 1).sum())
    if expected < _LEAST_EXPECTED:
        return False
    return bool(
        sum(run_pass(_on_diagonal, data.view.without_values(), data.view.by_row(own))) < _STRAYS * expected
    )


def _on_diagonal(block: Block, own: Array) -> int:
    return int(np.count_nonzero(block.indices == block.per_entry(own)))
