"""A Box–Cox map, under which skewed values are fitted."""

from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.block import Block

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)


@dataclass(frozen=True)
class ValueMap:
    """A value y has the latent value (y/unit + shift)^power, or its log at a power of 0.

    Attributes:
        low, high: No value that it gives is beyond these.
        gain: A factor on means, for latent errors that are not normal.
    """

    power: float
    unit: float
    shift: float
    low: float
    high: float
    gain: float = 1.0

    def to_latent(self, values: Array) -> Array:
        shifted = np.maximum(values.astype(np.float64), self.low) / self.unit + self.shift
        return np.asarray(shifted**self.power if self.power else np.log(shifted))

    def to_values(self, latent: Array) -> Array:
        latent = latent.clip(*self.to_latent(np.array([self.low, self.high])))
        shifted = latent ** (1 / self.power) if self.power else np.exp(latent)
        return np.asarray(((shifted - self.shift) * self.unit).clip(self.low, self.high))

    def mean(self, latent: Array, deviation: Array) -> Array:
        """Return the mean value, where the latent one is normal."""
        total = sum(
            weight * self.to_values(latent + node * deviation)
            for node, weight in zip(_NODES, _WEIGHTS, strict=True)
        )
        return np.asarray((self.gain * total / _WEIGHTS.sum()).clip(self.low, self.high))


def mapped(block: Block, value_map: ValueMap) -> Block:
    return block.with_data(value_map.to_latent(block.data).astype(np.float32))
