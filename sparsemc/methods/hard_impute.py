"""Iterative hard thresholding."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from sparsemc.fitting.method import Settings
from sparsemc.fitting.paths import Trials
from sparsemc.fitting.problem import Solution, warn_if_capped
from sparsemc.fitting.regularised import Regularised
from sparsemc.linalg.low_rank import LowRank
from sparsemc.solvers.iteration import Setup
from sparsemc.solvers.measurements import Measurements
from sparsemc.solvers.proximal import ProximalSolver, ProximalState, Regulariser


@dataclass(frozen=True, kw_only=True)
class HardImpute(Regularised):
    """Seek the least ½‖residual‖² at a `rank`, or the least ½‖residual‖² + penalty·rank(X)."""

    name = "hard-impute"
    usual_tol = 1e-5

    @property
    def is_stated(self) -> bool:
        return self.rank is not None or self.penalty is not None

    def chosen(self, trials: Trials | None, whole: Measurements, unit: float, settings: Settings) -> Self:
        if trials is None:
            return dataclasses.replace(self, rank=int(not self.centred))
        rank = trials.best_rank(self.most_rank(trials.train, settings), bool(self.centred))
        return dataclasses.replace(self, rank=rank)

    def optimiser(
        self, measured: Measurements, unit: float, settings: Settings, earlier: LowRank | None
    ) -> Setup[Solution]:
        wanted = Regulariser(self.most_rank(measured, settings), rank_penalty=(self.penalty or 0) / unit**2)

        def outcome(state: ProximalState) -> Solution:
            if self.rank is None:
                warn_if_capped(state, wanted, measured)
            metrics = {"objective": (state.cost + wanted.value(state.s)) * unit**2}
            return Solution(state.x, 0.0, metrics, self.rank if self.penalty is None else None)

        return Setup(ProximalSolver(measured, wanted, self.tol(settings), settings.seed, earlier), outcome)
