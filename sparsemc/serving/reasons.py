"""Why a column is listed: its score, taken apart into what each of the row's entries adds."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.heaps import NO_COLUMN, sort_heaps
from sparsemc.kernels.products import paired_products
from sparsemc.kernels.reasons import add_links, keep_largest
from sparsemc.kernels.spreading import tally_for
from sparsemc.model.histories import Histories
from sparsemc.serving.scorer import Scorer

# How many factors, or amounts, are held at once.
_RUN_NUMBERS = 1 << 21
# As a share of a row's mean eigenvalue. It keeps entries that are nearly alike from cancelling in large amounts.
_RIDGE = 0.1


@dataclass(frozen=True)
class Amounts:
    """What a run of the entries adds to each place of their rows' lists. Popularity is left out."""

    rows: Array
    cols: Array
    by_factors: Array
    by_links: Array


def reasons(scorer: Scorer, listed: Array, count: int) -> Array:
    """Return rows × places × `count` columns of the rows' histories, the one that added most first."""
    shape = listed.size, count
    heaps = np.full(shape, -np.inf, np.float32), np.full(shape, NO_COLUMN, np.int32)
    for run in entry_amounts(scorer, listed):
        keep_largest(run.rows, run.cols, run.by_factors + run.by_links, *heaps)
    sort_heaps(*heaps)
    return heaps[1].reshape(*listed.shape, count)


def entry_amounts(scorer: Scorer, listed: Array) -> Iterator[Amounts]:
    known, width = np.flatnonzero(scorer.rows.is_known), scorer.rows.left.shape[1]
    step = max(_RUN_NUMBERS // (listed.shape[1] * width), 1)
    for rows in (known[start : start + step] for start in range(0, len(known), step)):
        some = Scorer(scorer.rows.take(rows), scorer.columns, scorer.offer)
        for run in (_of_blend if scorer.columns.embedder else _of_regression)(some, listed[rows]):
            yield Amounts(rows[run.rows], run.cols, run.by_factors, run.by_links)


def _listed_factors(scorer: Scorer, listed: Array, width: int) -> Array:
    assert scorer.columns.right is not None
    factors = scorer.columns.right.at(np.where(listed == NO_COLUMN, 0, listed).ravel())
    return np.ascontiguousarray(factors[:, :width], np.float32)


def _of_blend(scorer: Scorer, listed: Array) -> Iterator[Amounts]:
    history, embedder, spreader = scorer.rows.history, scorer.columns.embedder, scorer.columns.spreader
    assert embedder is not None
    assert spreader is not None
    histories = Histories.of(history, embedder.transform)
    sparse = spreader.sparse(history, scorer.offers_repeats(history))
    width, top = scorer.columns.personal_width, listed.shape[1]
    right, owners = _listed_factors(scorer, listed, width), history.per_entry(np.arange(history.rows))
    step = _RUN_NUMBERS // max(width, 8 * top) + 1
    for start in range(0, len(owners), step):
        rows, cols = owners[start : start + step], history.indices[start : start + step]
        parts = np.ascontiguousarray(embedder.parts(histories, slice(start, start + len(rows)))[:, :width])
        pairs, products = np.arange(len(rows) * top), np.empty(len(rows) * top)
        places = (rows[:, None] * top + np.arange(top)).astype(np.uint32).ravel()
        paired_products(pairs, (pairs // top).astype(np.uint32), places, 0, parts, right, products)
        by_links = np.zeros((len(rows), top), np.float32)
        add_links(sparse, tally_for(len(sparse.cols)), start, rows, listed, by_links)
        yield Amounts(rows, cols, products.astype(np.float32).reshape(by_links.shape), by_links)


def _of_regression(scorer: Scorer, listed: Array) -> Iterator[Amounts]:
    """A row's factors are a regression on its columns'. An entry adds its fitted value times its weight in that."""
    history, width = scorer.rows.history, scorer.columns.personal_width
    right = _listed_factors(scorer, listed, width).reshape(*listed.shape, width)
    for row, (start, stop) in enumerate(itertools.pairwise(history.indptr.tolist()) if width else ()):
        runs = np.array_split(
            history.indices[start:stop], (stop - start) * max(width, listed.shape[1]) // _RUN_NUMBERS + 1
        )
        factors = (_listed_factors(scorer, cols[None], width).astype(float) for cols in runs)
        gram = sum(own.T @ own for own in factors) + np.zeros((width, width))
        ridge = _RIDGE * np.trace(gram) / max(min(stop - start, width), 1) or 1.0
        solved = np.linalg.solve(gram + ridge * np.eye(width), right[row].T)
        for cols in runs:
            own = _listed_factors(scorer, cols[None], width)
            amounts = (own @ scorer.rows.left[row, :width])[:, None] * (own @ solved)
            yield Amounts(
                np.full(len(cols), row), cols, amounts.astype(np.float32), np.zeros(amounts.shape, np.float32)
            )
