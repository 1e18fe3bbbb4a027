"""How features move the prior mean of one side's lanes in `bayes`."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.features.design import Design, taken
from sparsemc.fitting.features.regression import learn, teachers
from sparsemc.matrix.state import RowState, State

_LEAST_EVIDENCE = 1e-4
_TELLING_DEGREE = 10


@dataclass(frozen=True)
class FeaturePrior(Generic[State]):
    """Its `effects` are the means and the variances of the design's coefficients, stacked.

    They add to a regression on the pattern's features.
    """

    design: Design[State]
    pattern: State
    free: Array
    positions: Array

    @staticmethod
    def of(
        design: Design[State] | None, pattern: State, degrees: Array, free: Array
    ) -> "FeaturePrior[State] | None":
        if design is None:
            return None
        positions = teachers(design, degrees > 0, len(free))
        return FeaturePrior(design, pattern, free, positions) if len(positions) else None

    def offsets(self, effects: Array | None) -> State | None:
        return None if effects is None else self.design.times(effects[0])

    def with_doubts(self, variances: State, prior_variance: Array, effects: Array | None) -> State:
        """Add what the effects' own variance leaves in each id's lanes. Otherwise the other side would overfit them."""
        if effects is None:
            return variances
        doubts = self.design.squared().times(effects[1])
        return variances.mapped(_with_doubts, variances.shape[1], doubts, prior_variance.astype(np.float32))

    def improved(
        self,
        effects: Array | None,
        means: State,
        variances: State,
        before: tuple[Array, Array],
        coefficients: Array,
    ) -> Array:
        """Take a Newton step on the evidence. `before` is the pattern's prior that the posterior came from.

        A posterior mean has moved from the prior's towards what the entries alone say, by the share of the variance
        that they removed. Undoing that gives a target whose precision is that share.
        """
        pattern = self._sample(self.pattern)
        prior = pattern @ before[0] + self._sampled_offsets(effects)
        evidence = (1 - self._sample(variances)[:, : len(self.free)] / before[1]).clip(_LEAST_EVIDENCE, 1)
        targets = prior + (self._sample(means) - prior) / evidence - pattern @ coefficients
        return self._learned(targets, evidence, before[1])

    def recovered(self, means: State, coefficients: Array, degrees: Array) -> Array:
        """Return the effects that an earlier fit's lanes show."""
        own = degrees[self.positions]
        targets = self._sample(means) - self._sample(self.pattern) @ coefficients
        return self._learned(targets, own / (own + _TELLING_DEGREE))

    def variance(self, effects: Array | None) -> Array:
        """Return each lane's that the effects explain."""
        return np.asarray(self._sampled_offsets(effects).var(axis=0))

    def _learned(self, targets: Array, weights: Array, noise: Array | float = 0.0) -> Array:
        learned = learn(self.design, self.positions, targets * self.free, weights, noise=noise)
        effects = np.stack([learned.coefficients, learned.variances])
        # The pattern's regression keeps the mean, for ids without features.
        effects[0, -1] -= self._sampled_offsets(effects).mean(axis=0)
        return effects

    def _sampled_offsets(self, effects: Array | None) -> Array:
        if effects is None:
            return np.zeros((1, len(self.free)))
        return self._sample(self.design.times(effects[0]))

    def _sample(self, state: RowState) -> Array:
        return taken(state, self.positions)


def rotated_effects(effects: Array | None, rotation: Array) -> Array | None:
    return None if effects is None else np.stack([effects[0] @ rotation, effects[1] @ rotation**2])


def _with_doubts(variances: Array, doubts: Array, prior_variance: Array) -> Array:
    own = variances.copy()
    lanes = own[:, : len(prior_variance)]
    lanes += np.minimum(lanes / prior_variance, 1) ** 2 * doubts
    return own
