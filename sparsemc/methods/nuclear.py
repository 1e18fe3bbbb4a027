"""Nuclear-norm minimisation."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from sparsemc.fitting.method import Settings
from sparsemc.fitting.paths import USUAL_PENALTY, Trials
from sparsemc.fitting.problem import Solution, gap_metrics, warn_if_capped
from sparsemc.fitting.regularised import Regularised
from sparsemc.linalg.low_rank import LowRank
from sparsemc.options import option
from sparsemc.solvers.duality import Stationarity
from sparsemc.solvers.iteration import Setup
from sparsemc.solvers.measurements import Measurements
from sparsemc.solvers.proximal import ProximalSolver, ProximalState, Regulariser


@dataclass(frozen=True, kw_only=True)
class Nuclear(Regularised):
    """Minimise ½‖residual‖² + penalty·‖X‖∗, or ½‖residual‖² within ‖X‖∗ ≤ radius. Any `rank` caps X's."""

    name = "nuclear"

    radius: float | None = option(None, "A bound on the nuclear norm.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._allow_one_of("penalty", "radius")

    @property
    def is_stated(self) -> bool:
        return self.penalty is not None or self.radius is not None

    def chosen(self, trials: Trials | None, whole: Measurements, unit: float, settings: Settings) -> Self:
        share = trials.best_penalty(self.most_rank(trials.train, settings))[0] if trials else USUAL_PENALTY
        return dataclasses.replace(self, penalty=share * whole.noise_norm * unit)

    def optimiser(
        self, measured: Measurements, unit: float, settings: Settings, earlier: LowRank | None
    ) -> Setup[Solution]:
        radius = None if self.radius is None else self.radius / unit
        wanted = Regulariser(self.most_rank(measured, settings), (self.penalty or 0) / unit, radius)

        def outcome(state: ProximalState) -> Solution:
            found = Stationarity.at(measured, state.x, settings.seed)
            lower = (
                found.penalised_bound(wanted.penalty) if radius is None else found.constrained_bound(radius)
            )
            metrics = gap_metrics(found.cost + wanted.value(state.s), lower, unit**2)
            if self.rank is None:
                warn_if_capped(state, wanted, measured)
            metrics["nuclear_norm"] = float(state.s.sum() * unit)
            return Solution(state.x, state.multiplier, metrics, self.rank)

        return Setup(ProximalSolver(measured, wanted, self.tol(settings), settings.seed, earlier), outcome)
