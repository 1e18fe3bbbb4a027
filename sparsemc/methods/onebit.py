"""1-bit matrix completion: maximum likelihood from signs."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import in_folds
from sparsemc.fitting.method import Method, Settings, centred_option
from sparsemc.fitting.paths import Trials
from sparsemc.fitting.problem import Problem, Solution, gap_metrics, warn_if_capped
from sparsemc.fitting.search import descend, tuning_sample, tuning_split
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate
from sparsemc.options import option
from sparsemc.solvers.active_cells import Box
from sparsemc.solvers.entry_bound import BoundedSolver, BoundedState
from sparsemc.solvers.iteration import Setup, converge
from sparsemc.solvers.losses import Link
from sparsemc.solvers.proximal import ProximalSolver, Regulariser

# Times the noise.
_ALPHAS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0, 12.0)
# Signs that can be separated would take any lower penalty, and only grow more certain.
_LEAST_PENALTY = 0.02
_TOL, _TRIAL_TOL, _TRIAL_STEPS = 1e-6, 1e-4, 45
# The relative gap at which a fit ends while the bound on the entries binds.
_ENOUGH = 0.01


@dataclass(frozen=True, kw_only=True)
class OneBit(Method):
    """Maximise the likelihood of the signs, within ‖X‖∗ ≤ alpha·√(rank·rows·columns) and |X| ≤ alpha."""

    name = "onebit"
    number_bytes = 8
    works_at_rank = False
    usual_passes = 400
    holds_columns = True
    needs_ranking = True
    # The radius that suits a matrix grows with it.
    growth_to_retune = 1.5

    link: Literal["logit", "probit"] = option("logit", "The distribution of the noise. By default logit.")
    noise: float = option(1.0, "The scale σ of that noise. By default 1.", least=1e-6, most=1e6)
    threshold: float | None = option(None, "A value above this is +1, and any other −1.")
    alpha: float | None = option(None, "A bound on each entry.", least=1e-6, most=1e6)
    radius: float | None = option(None, "A bound on the nuclear norm.", least=0)
    centred: bool | None = centred_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._allow_one_of("rank", "radius")

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        self._check(data)
        is_sized = self.rank is not None or self.radius is not None
        method = dataclasses.replace(self, centred=not is_sized if self.centred is None else self.centred)
        if is_sized and self.alpha is not None:
            return method
        split = tuning_split(tuning_sample(data), settings)
        if split is None:
            return dataclasses.replace(
                method, alpha=self.alpha or 4 * self.noise, radius=self.radius if is_sized else 0.0
            )
        problem, held = method._problem(split[0]), split[1].view.derive(self._link.signed)
        trials = Trials(problem.entries, dataclasses.replace(problem.entries, observed=held), settings)
        # A nuclear norm grows with the root of the number of rows.
        growth = math.sqrt(data.shape[0] / split[0].shape[0])
        trial, start = dataclasses.replace(method, radius=method.radius and method.radius / growth), None
        if not is_sized:
            state = trials.best_penalty(min(settings.most_rank, *split[0].shape), _LEAST_PENALTY)[1]
            trial, start = dataclasses.replace(method, radius=float(state.s.sum())), state.x
            method = dataclasses.replace(method, radius=float(state.s.sum()) * growth)
        if self.alpha is not None:
            return method

        def losses(alpha: float) -> Array:
            x = start
            if x is None:
                solver = dataclasses.replace(trial, alpha=alpha * self.noise)._bounded(
                    problem, settings.for_trial(_TRIAL_TOL)
                )
                x = converge(solver, settings.trial_steps(_TRIAL_STEPS)).inner.x
            costs = run_pass(_clipped_costs, held, trials.held.forward(x), self._link, alpha * self.noise)
            # Of bounds that do as well, the loosest is quickest to enforce.
            return in_folds(np.concatenate(costs)) * (1 - 1e-4 * alpha)

        with stage("Choosing the entry bound") as update:
            _, best = descend(
                losses, {"alpha": _ALPHAS}, {"alpha": 2.0 if self.rank else _ALPHAS[-1]}, update
            )
        return dataclasses.replace(method, alpha=best["alpha"] * self.noise)

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        self._check(data)
        problem, alpha = self._problem(data).precise_to(settings.tol), self.alpha or 1.0
        bounded = self._bounded(problem, settings)

        def outcome(state: BoundedState) -> Solution:
            (x, violation, holds), inner = bounded.answer(state), bounded.solver(state)
            radius = inner.regulariser.radius or 0.0
            lower = bounded.lower_bound(state)
            metrics = gap_metrics(problem.entries.cost(problem.entries.forward(x)), lower, 1.0)
            if not holds:
                # A point outside the bound may cost less than the optimum, so it has no gap.
                metrics |= {"lower_bound": lower, "gap": None, "relative_gap": None}
            metrics |= {
                "nuclear_norm": float(x.principal_rotations()[1].sum()),
                "violation": alpha * violation,
                "error_bound": self._error_bound(alpha, radius, data),
            }
            warn_if_capped(state.inner, inner.regulariser, problem.entries)
            return Solution(x, state.inner.multiplier, metrics, bound=alpha)

        return problem.setup(Setup(bounded, outcome))

    def own_baseline(self, data: Matrix) -> Estimate:
        problem = dataclasses.replace(self, centred=True)._problem(data)
        return dataclasses.replace(problem.estimate(Solution(problem.entries.zero(), 0.0)), own_fallback=True)

    @property
    def _link(self) -> Link:
        return Link(self.link, self.noise, self.threshold)

    def _problem(self, data: Matrix) -> Problem:
        return Problem.of(data.view.derive(self._link.signed), self._link, self.centred, None)

    def _bounded(self, problem: Problem, settings: Settings) -> BoundedSolver:
        (rows, cols), alpha = problem.entries.shape, self.alpha or 1.0
        radius = alpha * math.sqrt(self.rank * rows * cols) if self.rank else self.radius
        wanted = Regulariser(min(settings.most_rank, rows, cols), radius=radius)
        tol = settings.tol_or(_TOL)
        free = ProximalSolver(
            problem.entries, wanted, tol, settings.seed, problem.start_from(settings.warm_start)
        )
        box, enough = (
            Box(np.zeros(cols), np.full(cols, alpha)),
            _ENOUGH if settings.tol is None else settings.tol,
        )
        return BoundedSolver(free, problem.entries, box, enough, settings.seed)

    def _check(self, data: Matrix) -> None:
        if data.kind == "events":
            raise InputError(
                "onebit needs entries of both signs, and these are bare events. Use `--method ranking`."
            )
        if self.threshold is None and _holds(data.view, 0) and _holds(data.view, -1):
            raise InputError(
                "The values include both 0 and −1. Give a --threshold, or drop abstentions with `--na-values 0`."
            )

    def _error_bound(self, alpha: float, radius: float, data: Matrix) -> float | None:
        """The slides' bound on the mean squared error, for Gaussian noise, with its unknown constant set to 1."""
        ratio, (rows, cols) = alpha / self.noise, data.shape
        is_covered = not self.centred and data.entries > (rows + cols) * math.log(rows * cols)
        if self.link != "probit" or ratio > 30 or not is_covered:
            return None
        rank = (radius / alpha) ** 2 / (rows * cols)
        steepness = (ratio + 1) * math.exp(ratio**2 / 2) * self.noise
        return steepness * alpha * math.sqrt(rank * (rows + cols) / data.entries)


def _holds(view: View, value: float) -> bool:
    return any(run_pass(_block_holds, view, value))


def _block_holds(block: Block, value: float) -> bool:
    return bool(np.any(block.data == value))


def _clipped_costs(signs: Block, fitted: Block, link: Link, alpha: float) -> Array:
    return link.costs(signs, fitted.data.clip(-alpha, alpha))
