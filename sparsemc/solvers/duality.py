"""How far a solution can be from the optimum of a nuclear-norm problem."""

import math
from dataclasses import dataclass

import numpy as np

from sparsemc.linalg.lanczos import Lanczos
from sparsemc.linalg.low_rank import LowRank
from sparsemc.solvers.measurements import Measurements


@dataclass(frozen=True)
class Stationarity:
    """The loss at X, and its gradient's largest singular value and inner product with X."""

    cost: float
    norm: float
    inner: float

    @staticmethod
    def at(measured: Measurements, x: LowRank, seed: int, tol: float = 1e-4) -> "Stationarity":
        gradient = measured.gradient(fitted := measured.forward(x))
        top = Lanczos(gradient, 1, tol, seed).solve(100)
        inner = float(np.sum(np.asarray(gradient.transposed_times(x.left)) * x.right))
        return Stationarity(
            measured.cost(fitted), float(top.s[0]) * math.sqrt(1 + min(top.residuals[0], 1)), inner
        )

    def penalised_bound(self, penalty: float) -> float:
        """Bound the optimum of squares from below, by the residual shrunken until it is feasible for the dual."""
        if not self.cost:
            return 0.0
        against_data = 2 * self.cost - self.inner
        share = float(np.clip(against_data / (2 * self.cost), 0, penalty / max(self.norm, 1e-300)))
        return share * against_data - share**2 * self.cost

    def constrained_bound(self, radius: float) -> float:
        """Bound the optimum from below, by the least that the loss's tangent takes in the ball."""
        return max(self.cost - self.inner - radius * self.norm, 0)
