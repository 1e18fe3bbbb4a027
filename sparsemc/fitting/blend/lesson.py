"""Questions with their candidates scored: all that a trial of weights needs."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import discounts, ideal_gains
from sparsemc.fitting.blend.candidates import Candidates, values_at
from sparsemc.fitting.blend.likelihood import Likelihood
from sparsemc.fitting.blend.weights import Weights
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.model.histories import Histories
from sparsemc.serving.listing import USUAL_TOP
from sparsemc.solvers.row_rules import strengths

_POPULARITIES = (0.0, 0.03, 0.3, 3.0)
# A question with many entries to find counts for at most this many.
_MOST_WORTH = 4


@dataclass(frozen=True)
class Lesson:
    """Candidates with their terms' scores, in `units` in which each term's usual tenth best is 1."""

    candidates: Candidates
    cols: Array
    scores: Array
    units: Array

    @staticmethod
    def of(candidates: Candidates, cols: Array) -> "Lesson":
        scores = candidates.scores(cols)
        some = np.abs(scores[:: len(scores) // 500 + 1])
        sizes = np.sort(some, axis=1)[:, -min(USUAL_TOP, cols.shape[1]) :].mean(axis=(0, 1), dtype=float)
        units = 1 / np.where(sizes > 1e-20, sizes, 1)
        return Lesson(candidates, cols, scores * units.astype(np.float32), units)

    @functools.cached_property
    def histories(self) -> Histories:
        return Histories.of(self.candidates.questions.history, self.candidates.parts.transform)

    @functools.cached_property
    def _is_wanted(self) -> Array:
        wanted = self.candidates.questions.wanted
        return values_at(wanted, np.ones(len(wanted.indices), bool), self.cols)

    @functools.cached_property
    def _ideal_gains(self) -> Array:
        return ideal_gains(self.candidates.questions.wanted.degrees, USUAL_TOP)

    def likelihood(
        self, terms: Array, log_scales: Sequence[Array], offsets: Array, usual: Array
    ) -> Likelihood:
        """Only the questions with a wanted candidate teach anything."""
        wanted = self.candidates.questions.wanted
        is_weighed = self.candidates.parts.transform == "log"
        worth = strengths(wanted, "log").data if is_weighed else np.ones(len(wanted.indices), np.float32)
        chosen = values_at(wanted, worth, self.cols) / self._ideal_gains[:, None]
        rows = np.flatnonzero(chosen.any(axis=1))
        chosen, cols = chosen[rows] / np.mean(worth), self.cols[rows]
        chosen /= np.maximum(chosen.sum(axis=1, keepdims=True) / _MOST_WORTH, 1)
        logs = np.array(log_scales, np.float32).reshape(len(log_scales), self.candidates.questions.cols)
        return Likelihood(
            terms[rows],
            logs.T.take(cols, axis=0, mode="clip"),
            offsets[rows].astype(np.float32),
            chosen.astype(np.float32),
            cols != NO_COLUMN,
            self.histories.length_shares[rows],
            usual,
        )

    def blended(self, weights: Weights) -> Array:
        """Return the candidates' scores, divided by the length of each history."""
        parts, shares = self.candidates.parts, self.histories.length_shares
        table = np.array([weights.terms.get(term.name, np.zeros(shares.shape[1])) for term in parts.terms])
        logs = sum(weights.powers.get(group, 0) * logs for group, logs in parts.log_scales.items())
        own = (shares @ table.T / self.units).astype(np.float32)
        return np.asarray((self.scores @ own[..., None])[..., 0] * np.exp(logs).take(self.cols, mode="clip"))

    def losses(self, weights: Weights) -> Array:
        """Return each question's nDCG, negated."""
        best = np.argsort(np.where(self.cols == NO_COLUMN, np.inf, -self.blended(weights)), axis=1)[
            :, :USUAL_TOP
        ]
        hits = np.take_along_axis(self._is_wanted, best, axis=1)
        return np.asarray(-(hits @ discounts(hits.shape[1])) / self._ideal_gains)

    def best_projection(self, ranks: Sequence[int], popularities: Sequence[float] = _POPULARITIES) -> Weights:
        choices = [
            Weights.of_projection(rank, share) for rank in ranks for share in popularities if rank or share
        ]
        return min(choices, key=lambda weights: self.losses(weights).sum())
