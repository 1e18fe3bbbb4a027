"""The factored form of the nuclear-norm problem, by joint quasi-Newton steps."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsemc.fitting.method import Settings
from sparsemc.fitting.paths import USUAL_PENALTY, Trials
from sparsemc.fitting.problem import Solution, gap_metrics
from sparsemc.fitting.regularised import Regularised
from sparsemc.linalg.low_rank import LowRank
from sparsemc.solvers.duality import Stationarity
from sparsemc.solvers.iteration import Setup, converge
from sparsemc.solvers.measurements import Measurements
from sparsemc.solvers.proximal import ProximalSolver, Regulariser
from sparsemc.solvers.quasi_newton import QuasiNewtonSolver, QuasiNewtonState

_CERTIFIED_GAP = 1e-3
_USUAL_RANK, _SPARE_RANK = 8, 2
_NEGLIGIBLE, _COSTLY_TOL = 2e-3, 1e-5
# Above this gap, a better bound is sought by so many convex steps, at up to so many times the rank.
# They take the memory that the history of steps had.
_LOOSE_GAP, _CONVEX_STEPS, _WIDENING = 0.01, 30, 3


@dataclass(frozen=True, kw_only=True)
class BurerMonteiro(Regularised):
    """Minimise ½‖residual‖² + (penalty/2)(‖L‖² + ‖R‖²).

    The result is `certified` if the duality gap shows it to be within 0.1% of the optimum over all ranks.
    """

    name = "burer-monteiro"
    number_bytes = 24  # its history of steps is counted too
    usual_tol = 1e-9

    @property
    def is_stated(self) -> bool:
        return self.rank is not None and self.penalty is not None

    def chosen(self, trials: Trials | None, whole: Measurements, unit: float, settings: Settings) -> Self:
        """The rank is a little above that of the convex problem's solution, so that the result can be certified."""
        most, norm = self.most_rank(whole, settings), whole.noise_norm * unit
        share, s = USUAL_PENALTY if self.penalty is None else self.penalty / norm, np.ones(_USUAL_RANK)
        if trials and self.penalty is None:
            share, state = trials.best_penalty(most)
            s = state.s
        elif trials:
            s = trials.fit_at(share, most).s
        rank = int(np.count_nonzero(s > _NEGLIGIBLE * s.max(initial=0)))
        # Next to no penalty would leave spare dimensions undetermined.
        rank += (rank // 5 + _SPARE_RANK) * (share > _NEGLIGIBLE)
        penalty = share * norm if self.penalty is None else self.penalty
        return dataclasses.replace(self, penalty=penalty, rank=self.rank or min(max(rank, 1), most))

    def optimiser(
        self, measured: Measurements, unit: float, settings: Settings, earlier: LowRank | None
    ) -> Setup[Solution]:
        rank, penalty = self.most_rank(measured, settings), (self.penalty or 0) / unit

        def outcome(state: QuasiNewtonState) -> Solution:
            found = Stationarity.at(measured, state.x, settings.seed)
            lower = found.penalised_bound(penalty)
            if lower < (1 - _LOOSE_GAP) * state.objective:
                wanted = Regulariser(min(_WIDENING * rank, *measured.shape), penalty)
                lower = max(lower, _bound_from_convex_steps(measured, wanted, state.x, settings))
            metrics = gap_metrics(state.objective, lower, unit**2)
            metrics["gradient_norm"] = found.norm * unit
            metrics["certified"] = metrics["relative_gap"] <= _CERTIFIED_GAP
            return Solution(state.x, penalty, metrics, rank)

        costly_tol = _COSTLY_TOL if settings.tol is None else 0.0
        solver = QuasiNewtonSolver(
            measured, rank, penalty, self.tol(settings), settings.seed, earlier, costly_tol
        )
        return Setup(solver, outcome)


def _bound_from_convex_steps(
    measured: Measurements, wanted: Regulariser, x: LowRank, settings: Settings
) -> float:
    """A rank just below the optimum's costs little, but leaves a residual that is far from feasible for the dual."""
    solver = ProximalSolver(measured, wanted, 0.0, settings.seed, x)
    nearer = converge(solver, settings.trial_steps(_CONVEX_STEPS)).x
    return Stationarity.at(measured, nearer, settings.seed).penalised_bound(wanted.penalty)
