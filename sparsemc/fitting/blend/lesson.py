"""Questions with their candidates scored: all that a trial of weights needs."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import discounts, ideal_gains
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import on_threads
from sparsemc.fitting.blend.candidates import Candidates, values_at
from sparsemc.fitting.blend.likelihood import Likelihood
from sparsemc.fitting.blend.weights import Weights
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.matrix.block import Block
from sparsemc.model.histories import Histories
from sparsemc.serving.listing import USUAL_TOP
from sparsemc.solvers.row_rules import strengths

_POPULARITIES = (0.0, 0.03, 0.3, 3.0)
# A question with many entries to find counts for at most this many.
_MOST_WORTH = 4


@dataclass(frozen=True)
class Lesson:
    """The questions that have a wanted candidate, since only they teach anything. `rows` are their numbers."""

    candidates: Candidates
    cols: Array
    rows: Array

    @staticmethod
    def of(candidates: Candidates, cols: Array) -> "Lesson":
        asked = candidates.questions
        rows = np.flatnonzero(_is_wanted(asked.wanted, cols).any(axis=1))
        return Lesson(dataclasses.replace(candidates, questions=asked.take(rows)), cols[rows], rows)

    @property
    def scores(self) -> Array:
        """Each term's scores of the candidates, in `units` in which its usual tenth best is 1."""
        return self._in_units[0]

    @property
    def units(self) -> Array:
        return self._in_units[1]

    @functools.cached_property
    def _in_units(self) -> tuple[Array, Array]:
        scores = self.candidates.scores(self.cols)
        some = np.abs(scores[:: len(scores) // 500 + 1])
        sizes = np.sort(some, axis=1)[:, -min(USUAL_TOP, self.cols.shape[1]) :].mean(axis=(0, 1), dtype=float)
        units = 1 / np.where(sizes > 1e-20, sizes, 1)
        scores *= units.astype(np.float32)
        return scores, units

    @functools.cached_property
    def histories(self) -> Histories:
        return Histories.of(self.candidates.questions.history, self.candidates.parts.transform)

    @functools.cached_property
    def _hits(self) -> tuple[Array, ...]:
        return np.nonzero(_is_wanted(self.candidates.questions.wanted, self.cols))

    @functools.cached_property
    def _ideal_gains(self) -> Array:
        return ideal_gains(self.candidates.questions.wanted.degrees, USUAL_TOP)

    def likelihood(
        self, terms: Array, log_scales: Sequence[Array], offsets: Array, usual: Array
    ) -> Likelihood:
        wanted = self.candidates.questions.wanted
        is_weighed = self.candidates.parts.transform == "log"
        worth = strengths(wanted, "log").data if is_weighed else np.ones(len(wanted.indices), np.float32)
        chosen = values_at(wanted, worth, self.cols) / self._ideal_gains[:, None]
        chosen /= np.mean(worth)
        chosen /= np.maximum(chosen.sum(axis=1, keepdims=True) / _MOST_WORTH, 1)
        logs = np.array(log_scales, np.float32).reshape(len(log_scales), self.candidates.questions.cols)
        return Likelihood(
            terms,
            logs.T.take(self.cols, axis=0, mode="clip"),
            offsets.astype(np.float32),
            chosen.astype(np.float32),
            self.cols != NO_COLUMN,
            self.histories.length_shares,
            usual,
        )

    def _blended(self, weights: Weights) -> Array:
        """Return the candidates' scores, divided by the length of each history."""
        parts, shares = self.candidates.parts, self.histories.length_shares
        table = np.array([weights.terms.get(term.name, np.zeros(shares.shape[1])) for term in parts.terms])
        own = (shares @ table.T / self.units).astype(np.float32)
        scores = (self.scores @ own[..., None])[..., 0]
        if weights.powers:
            logs = sum(weights.powers.get(group, 0) * logs for group, logs in parts.log_scales.items())
            scores = scores * np.exp(logs).take(self.cols, mode="clip")
        return np.asarray(scores)

    def losses(self, weights: Weights) -> Array:
        """Return each question's nDCG, negated."""
        scores = np.where(self.cols == NO_COLUMN, -np.inf, self._blended(weights))
        rows, places = self._hits
        # Counting what is ahead of the few hits is quicker than sorting. A tie goes to the earlier column.
        others, own = scores[rows], scores[rows, places, None]
        is_earlier = np.arange(scores.shape[1]) < places[:, None]
        ahead = np.count_nonzero((others > own) | ((others == own) & is_earlier), axis=1)
        gains = np.append(discounts(USUAL_TOP), 0).take(ahead, mode="clip")
        return np.asarray(-np.bincount(rows, gains, len(scores)) / self._ideal_gains)

    def best_projection(self, ranks: Sequence[int], popularities: Sequence[float] = _POPULARITIES) -> Weights:
        choices = [
            Weights.of_projection(rank, share) for rank in ranks for share in popularities if rank or share
        ]
        return self.best_of(choices)

    def best_of(self, choices: Sequence[Weights]) -> Weights:
        """Return the choice with the best nDCG, or the first if no question teaches."""
        if not len(self.rows):
            return choices[0]
        # The first is tried alone, as it works out what all of them need.
        losses = [self.losses(choices[0]), *on_threads(self.losses, choices[1:], current_runtime().threads)]
        return choices[int(np.argmin(np.sum(losses, axis=1)))]


def _is_wanted(wanted: Block, cols: Array) -> Array:
    return values_at(wanted, np.ones(len(wanted.indices), bool), cols)
