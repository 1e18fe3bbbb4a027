"""Choosing a blend on held-out entries: learn all the weights, and then drop each part that earns nothing."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.blend.candidates import Candidates, distinct, values_at
from sparsemc.fitting.blend.features import FEATURES
from sparsemc.fitting.blend.followers import FOLLOWERS
from sparsemc.fitting.blend.lesson import Lesson
from sparsemc.fitting.blend.likelihood import Likelihood
from sparsemc.fitting.blend.neighbours import ALL, NEAR
from sparsemc.fitting.blend.parts import Parts
from sparsemc.fitting.blend.popularity import POPULARITY, TREND
from sparsemc.fitting.blend.projection import BANDS, band_name
from sparsemc.fitting.blend.repeats import likeliest_again
from sparsemc.fitting.blend.weights import Weights
from sparsemc.fitting.chance import WORTH_THE_COST, clearly_beats
from sparsemc.ingestion.build.lines import is_among
from sparsemc.kernels.heaps import NO_COLUMN
from sparsemc.model.blend import Repeats
from sparsemc.model.histories import LENGTHS
from sparsemc.serving.listing import USUAL_TOP

_LISTED, _REPEATED, _FEWEST_REPEATS = 24, 64, 10
# The share of the loss that a cheap part must save.
_WORTH = 0.0005
# `similar` needs factors, so a blend with any structure keeps the bands up to this one.
_LEAST_RANK = BANDS[1]


def learned(lesson: Lesson, ranks: Sequence[int], may_lower_rank: bool) -> tuple[Weights, float]:
    """Return the weights, and the share of the loss that the highest of the bands' `ranks` saves."""
    parts = lesson.candidates.parts
    if not len(lesson.rows):
        return lesson.best_projection(ranks[-1:] if ranks and not may_lower_rank else [0]), 0.0
    usual = np.array([term.usual for term in parts.terms])
    likelihood = lesson.likelihood(
        lesson.scores, list(parts.log_scales.values()), np.zeros(lesson.cols.shape), usual
    )
    plain = _best_plain(lesson, ranks, may_lower_rank)
    pruning = _Pruning(parts, likelihood)
    saved = pruning.saving({band_name(rank) for rank in ranks[-1:]})
    if may_lower_rank and not pruning.earns(
        {*map(band_name, ranks), NEAR, ALL, FOLLOWERS, FEATURES}, clearly=True
    ):
        saved = 0.0
    for rank in reversed(ranks) if may_lower_rank else ():
        if rank <= _LEAST_RANK or pruning.earns({band_name(rank)}, clearly=True):
            break
    pruning.earns({FEATURES}, clearly=True)
    pruning.earns({FOLLOWERS})
    if not pruning.earns({ALL}):
        pruning.earns({NEAR})
    for names in ({"strong"}, {"recent"}, {group for group in parts.log_scales if group.startswith(TREND)}):
        pruning.earns(names)
    weights = pruning.weights(lesson.units)
    if weights.groups == {POPULARITY}:
        return Weights.of_projection(0, 1.0), 0.0
    return (plain, 0.0) if clearly_beats(lesson.losses(plain), lesson.losses(weights)) else (weights, saved)


def _best_plain(lesson: Lesson, ranks: Sequence[int], may_lower_rank: bool) -> Weights:
    """The likelihood only stands in for nDCG, so the blend must also hold its own against the simple choices."""
    choices = [lesson.best_projection([0, *ranks] if may_lower_rank or not ranks else ranks[-1:])]
    if may_lower_rank:
        choices += [Weights({group: [1.0] * len(LENGTHS)}) for group in lesson.candidates.parts.log_scales]
    return lesson.best_of(choices)


class _Pruning:
    """Without a part, the best weights follow from the information matrix, so no trial needs a fit."""

    def __init__(self, parts: Parts, likelihood: Likelihood) -> None:
        self._parts, self._likelihood = parts, likelihood
        self._is_kept = np.ones(len(likelihood.usual), bool)
        self._parameters, self._information = likelihood.maximised(likelihood.usual, self._is_kept)
        self._losses = likelihood.losses(self._parameters)

    def saving(self, names: set[str]) -> float:
        return float(
            1 - self._losses.sum() / max(self._likelihood.losses(self._without(names)[1]).sum(), 1e-300)
        )

    def earns(self, names: set[str], clearly: bool = False) -> bool:
        """Say whether these groups, or weighings, are worth their cost. If not, drop them.

        What costs much must earn it `clearly`. For the rest, that would lose real gains wherever the questions are few.
        """
        is_dropped, parameters = self._without(names)
        if not is_dropped.any():
            return False
        losses = self._likelihood.losses(parameters)
        # Even noise lowers the loss on what it is fitted to, by a half for each free parameter. The prior ties
        # the lengths together, which leaves about half of them free.
        own = self._losses + is_dropped.sum() / 4 / len(losses)
        gains_enough = not own.mean() >= (1 - _WORTH) * losses.mean()
        if clearly_beats(own, losses, WORTH_THE_COST) if clearly else gains_enough:
            return True
        self._is_kept, self._parameters, self._losses = self._is_kept & ~is_dropped, parameters, losses
        return False

    def weights(self, units: Array) -> Weights:
        parameters, _ = self._likelihood.maximised(self._parameters, self._is_kept)
        table, powers = self._likelihood.split(parameters)
        kept_terms, kept_powers = self._likelihood.split(self._is_kept)
        terms = zip(self._parts.terms, (table * units).T.tolist(), kept_terms[0], strict=True)
        scales = zip(self._parts.log_scales, powers.tolist(), kept_powers, strict=True)
        return Weights(
            {term.name: own for term, own, is_kept in terms if is_kept},
            {group: power for group, power, is_kept in scales if is_kept},
        )

    def _without(self, names: set[str]) -> tuple[Array, Array]:
        terms = [bool(names & {term.group, term.weighing}) for term in self._parts.terms]
        is_dropped = self._is_kept & self._likelihood.marking(
            terms, [group in names for group in self._parts.log_scales]
        )
        is_left, parameters = self._is_kept & ~is_dropped, np.where(is_dropped, 0, self._parameters)
        pull = self._information[np.ix_(is_left, is_dropped)] @ self._parameters[is_dropped]
        parameters[is_left] += np.linalg.solve(self._information[np.ix_(is_left, is_left)], pull)
        return is_dropped, parameters


def learned_repeats(candidates: Candidates, weights: Weights, repeats: Repeats) -> list[list[float]] | None:
    """Return the gains that best mix a row's own columns in among its new ones, unless too few are taken again."""
    history, wanted = candidates.questions.history, candidates.questions.wanted
    again = likeliest_again(history, repeats, _REPEATED)
    if np.count_nonzero(is_among(wanted, again)) < _FEWEST_REPEATS:
        return None
    own = np.full((history.rows, _REPEATED), NO_COLUMN, np.int32)
    own[np.arange(_REPEATED) < again.degrees[:, None]] = again.indices
    scaled = dataclasses.replace(candidates, parts=candidates.parts.scaled(weights.powers))
    lesson = Lesson.of(scaled, distinct(np.hstack([scaled.best(weights.terms, _LISTED), own])))
    taught = lesson.candidates.questions.history
    features = values_at(taught, repeats.features(taught).astype(np.float32), lesson.cols)
    base = lesson.candidates.blended(weights.terms, lesson.cols)
    usual = np.repeat([0.0, 1.0], features.shape[2] // 2)
    unit = _unit_of(base)
    likelihood = lesson.likelihood(features, [], base / unit, usual)
    parameters, _ = likelihood.maximised(likelihood.usual, np.ones(len(likelihood.usual), bool))
    return list((likelihood.split(parameters)[0] * unit).tolist())


def learned_prior_gains(candidates: Candidates, weights: Weights, prior: Array) -> list[float] | None:
    """Return how much of each question's `prior` to add to its factors, by length, unless that earns nothing."""
    scaled = dataclasses.replace(candidates, parts=candidates.parts.scaled(weights.powers))
    nominees = scaled.best(weights.terms, 2 * _LISTED), scaled.best_for(prior, _LISTED)
    # Both kinds of nominee score high by their own term. Popular columns, which neither chose, even that out.
    cols = distinct(np.hstack([*nominees, scaled.best({POPULARITY: 1.0}, _LISTED)]))
    lesson = Lesson.of(scaled, cols)
    if not len(lesson.rows):
        return None
    base = lesson.candidates.blended(weights.terms, lesson.cols)
    term, unit = lesson.candidates.scores_for(prior[lesson.rows], lesson.cols), _unit_of(base)
    likelihood = lesson.likelihood((term / unit).astype(np.float32), [], base / unit, np.zeros(1))
    without, _ = likelihood.maximised(likelihood.usual, ~likelihood.marking([True], []))
    parameters, _ = likelihood.maximised(without, np.ones(len(without), bool))
    if not clearly_beats(likelihood.losses(parameters), likelihood.losses(without), WORTH_THE_COST):
        return None
    return list(likelihood.split(parameters)[0].ravel().tolist())


def _unit_of(scores: Array) -> float:
    """The likelihood expects a tenth-best score of a few units."""
    return float(np.sort(np.abs(scores), axis=1)[:, -USUAL_TOP:].mean()) / 4 or 1.0
