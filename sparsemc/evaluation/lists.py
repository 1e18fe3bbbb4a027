"""How good lists are: nDCG and recall."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, each, run_pass
from sparsemc.matrix.view import View
from sparsemc.serving.listing import USUAL_TOP
from sparsemc.serving.scorer import Scorer


def spread_rows(eligible: Array, most: int) -> Array:
    """Return the rows that are eligible, or `most` of them evenly spaced."""
    rows = np.flatnonzero(eligible)
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def on_rows(visit: Callable[..., Any], rows: Array, bounds: Array, *arguments: Any) -> list[Any]:
    """Run a pass over the blocks that have some of these rows, which ascend. A visit is first given its own."""
    cuts = itertools.pairwise(np.searchsorted(rows, bounds))
    local = [rows[start:stop] - first for (start, stop), first in zip(cuts, bounds, strict=False)]
    blocks = [k for k, own in enumerate(local) if len(own)] or [0]
    return run_pass(
        visit, *(a.only(blocks) if isinstance(a, Blockwise) else a for a in (each(local), *arguments))
    )


def discounts(top: int) -> Array:
    return np.asarray(1 / np.log2(np.arange(2, top + 2)))


def ideal_gains(counts: Array, top: int) -> Array:
    """Return the DCG of a perfect list, for rows with so many entries to find."""
    return np.asarray(np.cumsum(discounts(top))[np.clip(counts, 1, top) - 1])


@dataclass(frozen=True)
class Judged:
    """Some rows' lists, with each one's nDCG and recall. Those are NaN for a row with nothing to find."""

    cols: Array
    ndcg: Array
    recall: Array

    @staticmethod
    def of(cols: Array, relevant: Block) -> "Judged":
        top, counts = cols.shape[1], relevant.degrees
        hits = np.isin(np.arange(len(cols))[:, None] << 32 | cols, relevant.cell_keys())
        ndcg, recall = (
            hits @ discounts(top) / ideal_gains(counts, top),
            hits.sum(axis=1) / np.maximum(counts, 1),
        )
        return Judged(cols, *(np.where(counts > 0, gains, np.nan) for gains in (ndcg, recall)))


def judged_lists(scorers: Blockwise, held: View, rows: Array, top: int = USUAL_TOP) -> Judged:
    """A held-out entry is relevant if it is of the kind that the scorers offer."""
    cols = np.concatenate(on_rows(_listed, rows, held.bounds, scorers, top))
    return Judged.of(cols, relevant_entries(scorers, held, rows))


def _listed(rows: Array, scorer: Scorer, top: int) -> Array:
    return scorer.lists(rows, top)[1]


def relevant_entries(scorers: Blockwise, held: View, rows: Array) -> Block:
    return Block.stacked(on_rows(_relevant, rows, held.bounds, scorers, held))


def _relevant(rows: Array, scorer: Scorer, held: Block) -> Block:
    return scorer.findable(held.without_values(), rows)
