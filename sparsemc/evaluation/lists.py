"""How good top-10 lists are: nDCG and recall."""

import itertools

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, each, run_pass
from sparsemc.matrix.view import View
from sparsemc.serving.top_k import Scorer

TOP = 10
_DISCOUNTS = 1 / np.log2(np.arange(2, TOP + 2))


def spread_rows(eligible: Array, most: int) -> Array:
    """Return the rows that are eligible, or `most` of them evenly spaced."""
    rows = np.flatnonzero(eligible)
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def list_metrics(scorers: Blockwise, held: View, rows: Array) -> Array:
    """Return the nDCG and recall of each of `rows`. Each held-out entry is relevant, unless it was seen too.

    A row with nothing relevant gets NaN.
    """
    cuts = itertools.pairwise(np.searchsorted(rows, held.bounds))
    local = [rows[start:stop] - first for (start, stop), first in zip(cuts, held.bounds, strict=False)]
    blocks = [k for k, own in enumerate(local) if len(own)]
    gains = run_pass(_gains, scorers.only(blocks), held.only(blocks), each(local).only(blocks))
    return np.concatenate([np.empty((0, 2)), *gains])


def _gains(scorer: Scorer, held: Block, rows: Array) -> Array:
    relevant = held.cell_keys(rows)
    if scorer.seen:
        relevant = relevant[~np.isin(relevant, scorer.seen.cell_keys(rows), assume_unique=True)]
    counts = np.bincount(relevant >> 32, minlength=len(rows))
    hits = np.isin(np.arange(len(rows))[:, None] << 32 | scorer.lists(rows, TOP)[1], relevant)
    ideal = np.cumsum(_DISCOUNTS)[np.minimum(counts, TOP) - 1]
    gains = np.column_stack([hits @ _DISCOUNTS / ideal, hits.sum(axis=1) / np.maximum(counts, 1)])
    return np.where(counts[:, None] > 0, gains, np.nan)
