"""Nuclear-norm minimisation."""

import dataclasses
from dataclasses import dataclass
from typing import Self

from sparsemc.linalg.low_rank import LowRank
from sparsemc.methods.method import Settings
from sparsemc.methods.paths import USUAL_PENALTY, Trials
from sparsemc.methods.problem import Optimiser, Outcome, gap_figures, warn_if_capped
from sparsemc.methods.regularised import Regularised
from sparsemc.optimisation.duality import Stationarity
from sparsemc.optimisation.measurements import Measurements
from sparsemc.optimisation.proximal import ProximalSolver, ProximalState, Regulariser


@dataclass(frozen=True, kw_only=True)
class Nuclear(Regularised):
    """Minimise ½‖residual‖² + penalty·‖X‖∗, or ½‖residual‖² within ‖X‖∗ ≤ radius. Any `rank` caps X's."""

    name = "nuclear"

    radius: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("radius", 0)
        self._require_at_most_one("penalty", "radius")

    @property
    def is_stated(self) -> bool:
        return self.penalty is not None or self.radius is not None

    def chosen(self, trials: Trials | None, whole: Measurements, unit: float) -> Self:
        share = trials.best_penalty(self.most_rank(trials.train))[0] if trials else USUAL_PENALTY
        return dataclasses.replace(self, penalty=share * whole.noise_norm * unit)

    def optimiser(
        self, measured: Measurements, unit: float, settings: Settings, earlier: LowRank | None
    ) -> Optimiser:
        radius = None if self.radius is None else self.radius / unit
        wanted = Regulariser(self.most_rank(measured), (self.penalty or 0) / unit, radius)

        def outcome(state: ProximalState) -> Outcome:
            found = Stationarity.at(measured, state.x, settings.seed)
            lower = (
                found.penalised_bound(wanted.penalty) if radius is None else found.constrained_bound(radius)
            )
            figures = gap_figures(found.cost + wanted.value(state.s), lower, unit**2)
            if self.rank is None:
                warn_if_capped(state, wanted, measured)
            return Outcome(
                state.x, state.multiplier, figures | {"nuclear_norm": float(state.s.sum() * unit)}, self.rank
            )

        return Optimiser(
            ProximalSolver(measured, wanted, self.tol(settings), settings.seed, earlier), outcome
        )
