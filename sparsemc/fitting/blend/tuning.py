"""Tuning a blend: hold entries out, build every part without them, and learn the weights."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.evaluation.lists import discounts
from sparsemc.evaluation.splits import SplitBy, held_out_share, split_by
from sparsemc.execution.progress import Update
from sparsemc.fitting.blend.candidates import Candidates
from sparsemc.fitting.blend.features import feature_parts
from sparsemc.fitting.blend.learning import learned, learned_prior_gains, learned_repeats
from sparsemc.fitting.blend.lesson import Lesson
from sparsemc.fitting.blend.part import Factors, Linked
from sparsemc.fitting.blend.parts import Parts, linked_parts
from sparsemc.fitting.blend.popularity import TREND, popularity, popularity_shares
from sparsemc.fitting.blend.projection import BANDS, MOST_STEPS, TOL, Projection, bands_within
from sparsemc.fitting.blend.questions import Questions, asked_rows
from sparsemc.fitting.blend.repeats import repeat_rates
from sparsemc.fitting.blend.row_prior import row_prior
from sparsemc.fitting.blend.weights import Weights
from sparsemc.fitting.features.design import taken
from sparsemc.fitting.method import Settings
from sparsemc.fitting.search import FEWEST_HELD_OUT
from sparsemc.fitting.trend import now_in, time_span
from sparsemc.ingestion.build.history import HistoryRule, has_repeated_amounts
from sparsemc.linalg.lanczos import SVD
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.times import without_stray_times
from sparsemc.matrix.view import View
from sparsemc.model.blend import Repeats
from sparsemc.serving.listing import USUAL_TOP

# The highest band is tried only if the one below it saves this share of the loss.
_WORTH_A_HIGHER_RANK = 0.01
# Half-lives, as shares of the times' span.
_TREND_LIVES, _REPEAT_LIVES = (1 / 512, 1 / 64, 1 / 8), (1 / 64, 1 / 8)


@dataclass(frozen=True)
class Asked:
    """The options of `ranking`. Those that are None are to be chosen."""

    projection: Projection
    split: SplitBy
    rank: int | None
    popularity: float | None
    half_life: float | None


def tuned_weights(asked: Asked, data: Matrix, settings: Settings, update: Update) -> Weights | None:
    """Return None if too little can be held out. A future with too little in it gives way to a random split."""
    for split in dict.fromkeys((asked.split, "random")):
        data = data.through(data.view) if split == "random" else data
        train, held = split_by(split, data, held_out_share(data, split), settings.seed, "tuning")
        if held.liked.entries >= FEWEST_HELD_OUT and train.liked.entries:
            tuning = _Tuning(dataclasses.replace(asked, split=split), train, held.liked, settings, update)
            if tuning.questions_of_new.wanted.rows >= FEWEST_HELD_OUT // 2:
                return tuning.weights()
    return None


@dataclass(frozen=True)
class _Tuning:
    asked: Asked
    train: Matrix
    held: Matrix
    settings: Settings
    update: Update

    @functools.cached_property
    def history(self) -> View:
        return HistoryRule(self.asked.split != "random", has_repeated_amounts(self.train)).history(self.train)

    @functools.cached_property
    def questions(self) -> Questions:
        held = self.held
        wanted = without_stray_times(held.timed, held) if held.timed else held.view
        return Questions.of(self.history, wanted, asked_rows(self.train, held, self.asked.split))

    @functools.cached_property
    def questions_of_new(self) -> Questions:
        return self.questions.with_visitors(self.asked.split)

    def weights(self) -> Weights:
        asked, liked = self.asked, self.train.liked
        if asked.popularity is not None:
            rank, svd = next(self._spectra())
            lesson = self._lesson(rank, svd, ["all"], popularity_shares(liked, []), [])
            return lesson.best_projection(bands_within(rank), [asked.popularity])
        weighings = ["all"]
        weighings += ["strong"] if asked.projection.transform == "binary" and liked.largest > 1 else []
        weighings += ["recent"] if time_span(liked) else []
        half_lives = self._lives(_TREND_LIVES)
        if half_lives and asked.half_life is not None:
            half_lives = [asked.half_life] if math.isfinite(asked.half_life) else []
        self.update(None, "links")
        shares, linked = popularity_shares(liked, half_lives), linked_parts(liked, weighings)
        described = feature_parts(liked, weighings)
        for rank, svd in self._spectra():
            lesson = self._lesson(rank, svd, weighings, shares, [*described, *linked])
            weights, saved = learned(lesson, bands_within(rank), may_lower_rank=asked.rank is None)
            if saved < _WORTH_A_HIGHER_RANK:
                break
        if any(group.startswith(TREND) for group in weights.groups):
            weights = dataclasses.replace(
                weights, half_lives=half_lives, anonymous=self._best_anonymous(shares)
            )
        if self.train.row_features:
            weights = self._with_row_prior(weights, lesson.candidates)
        return weights if self.train.kind == "values" else self._with_repeats(weights, lesson.candidates)

    @property
    def _ranks(self) -> list[int]:
        most = min(self.settings.most_rank - 1 or 1, *self.train.shape)
        return (
            sorted({min(band, most) for band in BANDS[-2:]}) if self.asked.rank is None else [self.asked.rank]
        )

    def _lives(self, shares: Sequence[float]) -> list[float]:
        span = time_span(self.train.liked)
        return [span * share for share in shares if span]

    def _spectra(self) -> Iterator[tuple[int, SVD]]:
        """Each rank goes on from the basis of the last."""
        state = None
        for rank in self._ranks:
            self.update(None, f"trying up to rank {rank}")
            lanczos = self.asked.projection.lanczos(self.train.liked, rank, TOL, self.settings.seed)
            state = lanczos.run(state if state and state.block.shape[1] else lanczos.start(), MOST_STEPS)
            yield rank, lanczos.finish(state)

    def _lesson(
        self,
        rank: int,
        svd: SVD,
        weighings: list[str],
        shares: dict[str, Array],
        others: list[Factors | Linked],
    ) -> Lesson:
        liked, projection = self.train.liked, self.asked.projection
        factors = [projection.part(liked, rank, svd, weighings)] if rank else []
        factors += [part for part in others if isinstance(part, Factors)]
        linked = [part for part in others if isinstance(part, Linked)]
        parts = Parts(projection.transform, [*factors, popularity(shares, liked.degrees[1])], linked)
        candidates = Candidates(parts, self.questions_of_new, np.flatnonzero(liked.degrees[1]))
        return Lesson.of(candidates, candidates.nominated())

    def _best_anonymous(self, shares: dict[str, Array]) -> str:
        def gain(group: str) -> float:
            best = np.argsort(-shares[group], kind="stable")[:USUAL_TOP]
            return float(self.held.degrees[1][best] @ discounts(len(best)))

        return max(shares, key=gain)

    def _with_row_prior(self, weights: Weights, candidates: Candidates) -> Weights:
        blend, questions = candidates.parts.blend(weights.terms), self.questions.unseen()
        prior = row_prior(self.train.liked, blend, self.history, blend.factors(self.history))
        if prior is None or questions.rows is None or not len(questions.rows):
            return weights
        asked = dataclasses.replace(candidates, questions=questions)
        gains = learned_prior_gains(asked, weights, taken(prior, questions.rows))
        return dataclasses.replace(weights, prior_gains=gains)

    def _with_repeats(self, weights: Weights, candidates: Candidates) -> Weights:
        questions, lives = self.questions, self._lives(_REPEAT_LIVES)
        if self.asked.split == "random":
            questions = questions.with_occasions_held(held_out_share(self.train), self.settings.seed)
        rates = repeat_rates(self.history, self.train.liked, lives)
        unweighted = Repeats(rates, lives, now_in(self.train), np.empty(0))
        gains = learned_repeats(
            dataclasses.replace(candidates, questions=questions.answerable()), weights, unweighted
        )
        return weights if gains is None else dataclasses.replace(weights, repeats=gains, repeat_lives=lives)
