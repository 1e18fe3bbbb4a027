"""Ridge regressions of many lanes on features, in which each group of terms learns its own ridge.

The ridges follow MacKay's (1992) update of the evidence. A group that does not help on held-out ids is dropped.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsemc.arrays import Array, SparseRows
from sparsemc.evaluation.lists import spread_rows
from sparsemc.fitting.chance import clearly_beats
from sparsemc.fitting.features.design import Design
from sparsemc.kernels.entries import mix_pairs

# Coefficients are learned from at most this many ids, or this many of their numbers.
_MOST_IDS, _MOST_NUMBERS = 50_000, 2_000_000
_ROUNDS, _STEPS, _LAST_STEPS = 4, 5, 12
_FIRST_RIDGE, _LARGEST_RIDGE = 10.0, 1e9
# A lane's ridge leans on that of its group's other lanes as much as on this many coefficients.
_POOLING = 1.0
_HELD_OUT_EVERY = 5


@dataclass(frozen=True)
class Learned:
    """`coefficients` are terms × lanes, and then the intercepts. `variances` are their posterior's.

    `features` are those that earned their place.
    """

    coefficients: Array
    variances: Array
    features: list[str]


def teachers(design: Design[Any], has_entries: Array, lanes: int) -> Array:
    """Return the positions of the ids to learn from."""
    most = min(_MOST_IDS, _MOST_NUMBERS // max(lanes, len(design.features), 1))
    return spread_rows(design.has_line[: len(has_entries)] & has_entries, most)


def learn(
    design: Design[Any],
    positions: Array,
    targets: Array,
    weights: Array,
    largest_ridge: float = _LARGEST_RIDGE,
    noise: Array | float = 0.0,
) -> Learned:
    """`weights` are the targets' relative precisions, for each id or for each id and lane.

    `noise` is each lane's variance at a weight of 1, if it is known to be at least that.
    """
    coefficients = np.zeros((len(design.groups) + 1, targets.shape[1]), np.float32)
    variances = np.zeros_like(coefficients)
    if not len(positions):
        return Learned(coefficients, variances, [])
    weights = np.broadcast_to(weights.reshape(len(positions), -1), targets.shape)
    noise = noise / weights.mean(axis=0)
    weights = (weights / weights.mean(axis=0)).astype(np.float32)
    means = np.average(targets, axis=0, weights=weights)
    sizes = np.sqrt(np.average((targets - means) ** 2, axis=0, weights=weights))
    standard = ((targets - means) / np.where(sizes > 1e-6 * np.abs(means), sizes, np.inf)).astype(np.float32)
    whole = _Problem(
        design.taken(positions),
        standard,
        weights,
        design.groups,
        noise / np.maximum(sizes, 1e-15) ** 2 + 1e-6,
    )
    is_held = (
        mix_pairs(positions.astype(np.uint32), np.zeros(len(positions), np.uint64)) % _HELD_OUT_EVERY == 0
    )
    is_kept = np.zeros(len(design.features), bool)
    if len(design.groups) and 2 <= np.count_nonzero(is_held) < len(is_held):
        train = whole.of_ids(~is_held)
        found, ridges = train.with_learned_ridges()
        is_kept = whole.of_ids(is_held).groups_that_help(found)
        is_used = is_kept[design.groups][:, None]
        found = whole.improved(
            found * is_used,
            np.where(is_used, ridges.clip(0, largest_ridge), np.float32(_LARGEST_RIDGE)),
            _LAST_STEPS,
        )
        coefficients[:-1] = found * is_used * sizes
        variances[:-1] = whole.variances(found, ridges) * is_used * sizes**2
    coefficients[-1] = means - np.average(whole.terms @ coefficients[:-1], axis=0, weights=weights)
    return Learned(coefficients, variances, list(dict.fromkeys(np.array(design.features)[is_kept].tolist())))


class _Problem:
    """Predictions and targets are centred, which stands for an intercept without a ridge."""

    def __init__(
        self, terms: SparseRows, targets: Array, weights: Array, groups: Array, least_noise: Array
    ) -> None:
        self._least_noise = least_noise
        self.terms, self._weights, self._groups = terms, weights, groups
        self._totals = weights.sum(axis=0)
        self._targets = self._centred(targets)
        self._diagonal = ((terms**2).T @ weights - (terms.T @ weights) ** 2 / self._totals).clip(0)

    def of_ids(self, marks: Array) -> "_Problem":
        return _Problem(
            self.terms[marks], self._targets[marks], self._weights[marks], self._groups, self._least_noise
        )

    def improved(self, coefficients: Array, ridges: Array, steps: int) -> Array:
        """Take steps of conjugate gradients in every lane."""
        residual = self.terms.T @ (self._weights * self._misses(coefficients)) - ridges * coefficients
        direction = residual / (diagonal := self._diagonal + ridges)
        size = _dots(residual, direction)
        for _ in range(steps):
            image = (
                self.terms.T @ (self._weights * self._centred(self.terms @ direction)) + ridges * direction
            )
            length = _ratio(size, _dots(direction, image))
            coefficients, residual = coefficients + length * direction, residual - length * image
            before, size = size, _dots(residual, residual / diagonal)
            direction = residual / diagonal + _ratio(size, before) * direction
        return coefficients

    def with_learned_ridges(self) -> tuple[Array, Array]:
        """Return the coefficients, and each one's ridge."""
        starts = np.flatnonzero(np.diff(self._groups, prepend=-1))
        coefficients, ridges = np.zeros_like(self._diagonal), np.full_like(self._diagonal, _FIRST_RIDGE)
        for _ in range(_ROUNDS):
            coefficients = self.improved(coefficients, ridges, _STEPS)
            freedom = np.add.reduceat(self._diagonal / (self._diagonal + ridges), starts) + 1e-9
            noise = self._noise(coefficients, freedom.sum(axis=0))
            squares = np.add.reduceat(coefficients**2, starts) / noise
            pooled = squares.sum(axis=1, keepdims=True) / freedom.sum(axis=1, keepdims=True)
            variances = (squares + _POOLING * pooled) / (freedom + _POOLING)
            ridges = (1 / variances.clip(1 / _LARGEST_RIDGE, 1e3)).astype(np.float32)[self._groups]
        return self.improved(coefficients, ridges, _STEPS), ridges

    def variances(self, coefficients: Array, ridges: Array) -> Array:
        return np.asarray(self._noise(coefficients) / (self._diagonal + ridges))

    def _noise(self, coefficients: Array, freedom: Array | int = 0) -> Array:
        misses, ids = self._misses(coefficients), len(self._targets)
        found = _dots(misses, self._weights * misses) / np.maximum(ids - freedom, ids / 4)
        return np.asarray(np.maximum(found, self._least_noise))

    def groups_that_help(self, coefficients: Array) -> Array:
        """Drop each group in turn, unless the ids' losses clearly rise."""
        misses, by_term = self._misses(coefficients), self.terms.tocsc()
        is_kept = np.ones(self._groups[-1] + 1, bool)
        for group in range(len(is_kept)):
            own = slice(*np.searchsorted(self._groups, [group, group + 1]))
            without = misses + self._centred(by_term[:, own] @ coefficients[own])
            if not clearly_beats(self._losses(misses), self._losses(without)):
                is_kept[group], misses = False, without
        return is_kept

    def _losses(self, misses: Array) -> Array:
        return np.asarray(np.sum(self._weights * misses**2, axis=1))

    def _misses(self, coefficients: Array) -> Array:
        return np.asarray(self._targets - self._centred(self.terms @ coefficients))

    def _centred(self, lanes: Array) -> Array:
        return np.asarray(lanes - _dots(lanes, self._weights) / self._totals)


def _ratio(above: Array, below: Array) -> Array:
    """A lane that is solved takes no step."""
    return np.asarray(
        np.divide(above, below, out=np.zeros_like(above), where=np.minimum(above, below) > 1e-12)
    )


def _dots(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", first, second))
