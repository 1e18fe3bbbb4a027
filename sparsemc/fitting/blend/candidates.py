"""Each question's candidate columns with every term's score of them, so that a trial of weights takes milliseconds."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.blend.parts import Parts
from sparsemc.fitting.blend.popularity import POPULARITY
from sparsemc.fitting.blend.questions import Questions
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import Blockwise, combined, each, run_pass
from sparsemc.matrix.pieces import Loader
from sparsemc.matrix.state import RowState, Slices
from sparsemc.model.blend import Blend, Spreader, weighed_sums
from sparsemc.model.factored import Cells
from sparsemc.model.histories import WEIGHINGS, Histories
from sparsemc.serving.scorer import Columns, Rows, Scorer
from sparsemc.serving.top_k import laid_out

_NOMINEES = 24


@dataclass(frozen=True)
class Candidates:
    """Candidates are a row of columns for each question, padded with NO_COLUMN."""

    parts: Parts
    questions: Questions
    offered: Array

    def nominated(self) -> Array:
        """Return the best columns of each term that nominates. A little popularity settles the ties among the rest."""
        nominating = [{POPULARITY: 1e-6, term.name: 1.0} for term in self.parts.terms if term.nominates]
        return distinct(np.hstack([self.best(weights, _NOMINEES) for weights in nominating]))

    def best(self, weights: Mapping[str, Sequence[float] | float], top: int) -> Array:
        """Return each question's best unseen columns under these weights."""
        blend, view = self.parts.blend(weights), self.questions.view
        spreader = blend.spreader() if blend.link_gains.any() else None
        scorers = combined(_scorer, view, self._index, spreader, self._factors(blend))
        return np.concatenate(run_pass(_lists, scorers, view, top))

    def blended(self, weights: Mapping[str, Sequence[float] | float], cols: Array) -> Array:
        """Return the candidates' scores under these weights, divided by the length of each history."""
        blend, view = self.parts.blend(weights), self.questions.view
        linked = np.concatenate(run_pass(_of_links, self._by_block(cols), view, blend.spreader()))
        scores = self.scores_for(np.asarray(self._factors(blend)), cols) + linked
        return np.asarray(scores[..., 0] * self._scales(cols))

    def best_for(self, left: Array, top: int) -> Array:
        """Return each question's best unseen columns for these factors alone."""
        view = self.questions.view
        rows = combined(Rows, view.by_row(np.ones(len(left), bool)), view, view.by_row(left))
        return np.concatenate(
            run_pass(_lists, combined(Scorer, rows, combined(Columns, self._index, self._index)), view, top)
        )

    def scores_for(self, left: Array, cols: Array) -> Array:
        """Return questions × candidates × 1, for these factors alone."""
        own, factors = self._by_block(cols), self.questions.view.by_row(left[..., None])
        return np.concatenate(run_pass(_of_factors, own, self.parts.out.slices(), factors))

    def scores(self, cols: Array) -> Array:
        """Return questions × candidates × terms, divided by the length of each history."""
        view, terms, gains = self.questions.view, self.parts.terms, self.parts.factor_gains
        own = self._by_block(cols)
        sums = combined(_by_term, gains, *(self._sums[term.weighing] for term in terms[: len(gains)]))
        scores = [np.concatenate(run_pass(_of_factors, own, self.parts.out.slices(), sums))]
        for term in terms[len(gains) :]:
            scores.append(
                np.concatenate(run_pass(_of_links, own, view, self.parts.blend({term.name: 1}).spreader()))
            )
        joined = np.concatenate(scores, axis=2)
        joined *= self._scales(cols)[..., None]
        return joined

    def _by_block(self, cols: Array) -> Blockwise:
        blocks = np.split(np.where(cols == NO_COLUMN, 0, cols), self.questions.view.bounds[1:-1])
        return Blockwise(each(blocks).pieces, costs=np.array([block.size for block in blocks]))

    def _scales(self, cols: Array) -> Array:
        return np.asarray((cols != NO_COLUMN) / self._histories.lengths[:, None], np.float32)

    def _factors(self, blend: Blend) -> RowState:
        shares = self.questions.view.by_row(self._histories.length_shares)
        sums = [self._sums[weighing] for weighing in WEIGHINGS]
        return shares.viewed(_gained, sums[0].shape[1], blend.factor_gains, *sums)

    @functools.cached_property
    def _histories(self) -> Histories:
        return Histories.of(self.questions.history, self.parts.transform)

    @functools.cached_property
    def _index(self) -> Blockwise:
        return laid_out(self.parts.out, np.zeros(len(self.parts.out)), self.offered)

    @functools.cached_property
    def _sums(self) -> dict[str, RowState]:
        view, into = self.questions.view, self.parts.into
        used = {term.weighing for part in self.parts.factors for term in part.terms}
        sums = {weighing: weighed_sums(view, self.parts.transform, weighing, into) for weighing in used}
        return {weighing: sums.get(weighing, sums["all"]) for weighing in WEIGHINGS}


def distinct(cols: Array) -> Array:
    """Return each row's columns once, ascending."""
    cols = np.sort(cols, axis=1)
    cols = np.sort(np.where(np.diff(cols, prepend=-1) > 0, cols, NO_COLUMN), axis=1)
    return cols[:, : np.count_nonzero(cols != NO_COLUMN, axis=1).max(initial=1)]


def values_at(block: Block, values: Array, cols: Array) -> Array:
    """Return the values of the block's entries at each row's candidates, or zeros where it has none."""
    keys, wanted = np.append(block.cell_keys(), -1), np.arange(len(cols))[:, None] << 32 | cols
    at = np.searchsorted(keys[:-1], wanted)
    return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[
        np.where(keys[at] == wanted, at, -1)
    ]


def _gained(length_shares: Array, gains: Array, *sums: Array) -> Array:
    terms = (
        own * (length_shares @ own_gains.astype(np.float32))
        for own, own_gains in zip(sums, gains, strict=True)
        if own_gains.any()
    )
    return np.asarray(sum(terms, np.zeros_like(sums[0])))


def _scorer(history: Block, index: Loader, spreader: Spreader | None, left: Array) -> Scorer:
    return Scorer(Rows(history.degrees > 0, history, left), Columns(index, index, spreader))


def _lists(scorer: Scorer, history: Block, top: int) -> Array:
    return scorer.lists(np.arange(history.rows), top)[1]


def _by_term(gains: Array, *sums: Array) -> Array:
    return np.asarray(np.stack(sums, axis=2) * gains.T.astype(np.float32))


def _of_factors(cols: Array, out: Slices, sums: Array) -> Array:
    return np.asarray(out.at(cols.ravel()).reshape(*cols.shape, -1) @ sums)


def _of_links(cols: Array, history: Block, spreader: Spreader) -> Array:
    cells = Cells(np.arange(len(cols)), np.arange(len(cols) + 1) * cols.shape[1], cols.ravel())
    return spreader.at(history, cells).reshape(*cols.shape, 1)
