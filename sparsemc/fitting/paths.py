"""Choosing a penalty or a rank on held-out measurements, along a path on which each fit starts from the last."""

from collections.abc import Iterable
from dataclasses import dataclass

from sparsemc.arrays import Array
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import first_unbeaten, in_folds
from sparsemc.fitting.method import Settings
from sparsemc.solvers.iteration import converge
from sparsemc.solvers.measurements import Measurements
from sparsemc.solvers.proximal import ProximalSolver, ProximalState, Regulariser

# As shares of the gradient's norm under unit noise.
_PENALTIES = (6.0, 2.5, 1.6, 1.15, 0.85, 0.6, 0.42, 0.3, 0.2, 0.12, 0.06, 0.02, 4e-3, 5e-4, 5e-5, 5e-6)
_RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128)
USUAL_PENALTY = 0.42
_TRIAL_TOL, _TRIAL_STEPS = 1e-4, 60


@dataclass(frozen=True)
class Trials:
    train: Measurements
    held: Measurements
    settings: Settings

    def best_penalty(self, most_rank: int, least: float = 0.0) -> tuple[float, ProximalState]:
        """Return the penalty as a share of `noise_norm`, and its fit."""
        fits = self._path(
            Regulariser(most_rank, share * self.train.noise_norm) for share in _PENALTIES if share >= least
        )
        errors = [losses.mean() for losses, _ in fits]
        # Where the error has levelled off without rising, the data are exact, and more of them will want less.
        is_exact = len(fits) == len(_PENALTIES) and errors[-1] < 1.1 * min(errors) < 0.99 * errors[0]
        best = len(fits) - 1 if is_exact else errors.index(min(errors))
        return _PENALTIES[best], fits[best][1]

    def fit_at(self, share: float, most_rank: int) -> ProximalState:
        return self._path([Regulariser(most_rank, share * self.train.noise_norm)])[0][1]

    def best_rank(self, most_rank: int, from_zero: bool) -> int:
        ranks = [0] * from_zero + [rank for rank in _RANKS if rank < most_rank] + [most_rank]
        fits = self._path(map(Regulariser, ranks))
        # The trials stop at a tolerance, so errors this far below the first all count as none.
        floor = 1e-4 * fits[0][0].mean()
        return first_unbeaten(
            [(losses + floor, rank) for (losses, _), rank in zip(fits, ranks, strict=False)]
        )[1]

    def _path(self, regularisers: Iterable[Regulariser]) -> list[tuple[Array, ProximalState]]:
        """Go on until the error has risen clearly, or twice, or has vanished."""
        fits: list[tuple[Array, ProximalState]] = []
        with stage("Tuning") as update:
            for regulariser in regularisers:
                update(None, f"trial {len(fits) + 1}")
                solver = ProximalSolver(
                    self.train, regulariser, _TRIAL_TOL, self.settings.seed, fits[-1][1].x if fits else None
                )
                state = converge(solver, self.settings.trial_steps(_TRIAL_STEPS))
                fits.append((in_folds(self.held.costs(self.held.forward(state.x))), state))
                errors = [losses.mean() for losses, _ in fits]
                is_capped = regulariser.most_rank < min(self.train.shape)
                # The next penalty would pass the highest rank allowed, and then its solution is no optimum.
                is_crowded = regulariser.penalty and is_capped and len(state.s) > regulariser.most_rank / 2
                if (
                    is_crowded
                    or errors[-1] > 1.2 * min(errors)
                    or min(errors[-2:]) > 1.002 * min(errors)
                    or errors[-1] < 1e-8 * errors[0]
                ):
                    break
        return fits
