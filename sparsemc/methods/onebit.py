"""1-bit matrix completion: maximum likelihood from signs."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sparsemc.errors import InputError
from sparsemc.execution.memory import most_rank
from sparsemc.execution.progress import stage
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.view import View
from sparsemc.methods.loop import converge
from sparsemc.methods.method import Method, Settings, Solver
from sparsemc.methods.paths import Trials
from sparsemc.methods.problem import Optimiser, Outcome, Problem, ProblemSolver, gap_figures, warn_if_capped
from sparsemc.methods.tuning import descend, tuning_sample, tuning_split
from sparsemc.model.estimate import Estimate
from sparsemc.model.losses import Link
from sparsemc.optimisation.duality import Stationarity
from sparsemc.optimisation.entry_bound import BoundedSolver, BoundedState, Box
from sparsemc.optimisation.proximal import ProximalSolver, Regulariser

# Times the noise.
_ALPHAS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0, 5.6, 8.0, 12.0)
# Signs that can be separated would take any lower penalty, and only grow more certain.
_LEAST_PENALTY = 0.02
_TOL, _TRIAL_TOL, _TRIAL_STEPS = 1e-6, 1e-4, 45


@dataclass(frozen=True, kw_only=True)
class OneBit(Method):
    """Maximise the likelihood of the signs, within ‖X‖∗ ≤ alpha·√(rank·rows·columns) and |X| ≤ alpha.

    Attributes:
        rank: The r of that bound. The solution's own rank may be higher or lower.
        radius: The bound on ‖X‖∗ itself, in place of a rank.
        noise: The scale σ of the noise that is added before the sign is taken.
        threshold: A value above it is +1, and any other −1.
        centred: Add X to row and column biases. By default it does, unless a rank or radius is given.
    """

    name = "onebit"
    usual_passes = 400
    # The radius that suits a matrix grows with it.
    growth_to_retune = 1.5

    link: Literal["logit", "probit"] = "logit"
    noise: float = 1.0
    threshold: float | None = None
    alpha: float | None = None
    radius: float | None = None
    centred: bool | None = None

    def __post_init__(self) -> None:
        self._require_among("link", "logit", "probit")
        self._require("noise", 1e-6, high=1e6)
        self._require("threshold", -1e100)
        self._require("alpha", 1e-6, high=1e6)
        self._require("radius", 0)
        self._require_at_most_one("rank", "radius")

    @property
    def number_bytes(self) -> int:
        return 8

    @property
    def working_rank(self) -> None:
        return None

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        self._check(data)
        is_sized = self.rank is not None or self.radius is not None
        method = dataclasses.replace(self, centred=not is_sized if self.centred is None else self.centred)
        if is_sized and self.alpha is not None:
            return method
        split = tuning_split(tuning_sample(data), settings.seed)
        if split is None:
            return dataclasses.replace(
                method, alpha=self.alpha or 4 * self.noise, radius=self.radius if is_sized else 0.0
            )
        problem, held = method._problem(split[0]), split[1].view.derive(self._link.signed)
        trials = Trials(
            problem.entries,
            dataclasses.replace(problem.entries, observed=held),
            split[1].entries,
            settings,
        )
        # A nuclear norm grows with the root of the number of rows.
        growth = math.sqrt(data.shape[0] / split[0].shape[0])
        trial, start = dataclasses.replace(method, radius=method.radius and method.radius / growth), None
        if not is_sized:
            state = trials.best_penalty(min(most_rank(), *split[0].shape), _LEAST_PENALTY)[1]
            trial, start = dataclasses.replace(method, radius=float(state.s.sum())), state.x
            method = dataclasses.replace(method, radius=float(state.s.sum()) * growth)
        if self.alpha is not None:
            return method

        def loss(alpha: float) -> float:
            x = start
            if x is None:
                solver = dataclasses.replace(trial, alpha=alpha * self.noise)._bounded(
                    problem, Settings(settings.seed, _TRIAL_TOL)
                )
                x = converge(solver, settings.trial_steps(_TRIAL_STEPS)).inner.x
            # Of bounds that do as well, the loosest is quickest to enforce.
            return sum(
                run_pass(_clipped_cost, held, trials.held.forward(x), self._link, alpha * self.noise)
            ) * (1 - 1e-4 * alpha)

        with stage("Choosing the entry bound") as update:
            best, _ = descend(loss, {"alpha": _ALPHAS}, {"alpha": 2.0 if self.rank else _ALPHAS[-1]}, update)
        return dataclasses.replace(method, alpha=best["alpha"] * self.noise)

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        self._check(data)
        problem, alpha = self._problem(data).precise_to(settings.tol), self.alpha or 1.0
        bounded = self._bounded(problem, settings)

        def outcome(state: BoundedState) -> Outcome:
            x, inner = state.inner.x, bounded.solver(state)
            radius = inner.regulariser.radius or 0.0
            lower = Stationarity.at(inner.measured, x, settings.seed).constrained_bound(radius)
            figures = gap_figures(problem.entries.cost(problem.entries.forward(x)), lower, 1.0)
            violation, holds = bounded.violation(state)
            if not holds:
                # A point outside the bound may cost less than the optimum, so it has no gap.
                figures |= {"lower_bound": lower, "gap": None, "relative_gap": None, "converged": False}
            figures |= {
                "nuclear_norm": float(state.inner.s.sum()),
                "violation": alpha * violation,
                "error_bound": self._error_bound(alpha, radius, data),
            }
            warn_if_capped(state.inner, inner.regulariser, problem.entries)
            return Outcome(x, state.inner.multiplier, figures, bound=alpha)

        return ProblemSolver(problem, Optimiser(bounded, outcome))

    def own_baseline(self, data: Matrix) -> Estimate:
        problem = dataclasses.replace(self, centred=True)._problem(data)
        return dataclasses.replace(problem.estimate(Outcome(problem.entries.zero(), 0.0)), own_fallback=True)

    @property
    def _link(self) -> Link:
        return Link(self.link, self.noise, self.threshold)

    def _problem(self, data: Matrix) -> Problem:
        return Problem.of(data.view.derive(self._link.signed), self._link, self.centred, None)

    def _bounded(self, problem: Problem, settings: Settings) -> BoundedSolver:
        (rows, cols), alpha = problem.entries.shape, self.alpha or 1.0
        radius = alpha * math.sqrt(self.rank * rows * cols) if self.rank else self.radius
        wanted, tol = (
            Regulariser(min(most_rank(), rows, cols), radius=radius),
            settings.tol_or(_TOL),
        )
        free = ProximalSolver(problem.entries, wanted, tol, settings.seed, problem.earlier(settings.earlier))
        return BoundedSolver(free, problem.entries, Box(np.zeros(cols), np.full(cols, alpha)))

    def _check(self, data: Matrix) -> None:
        if data.kind == "events":
            raise InputError(
                "onebit needs entries of both signs, and these are bare events. Use --method ranking."
            )
        if self.threshold is None and _holds(data.view, 0) and _holds(data.view, -1):
            raise InputError(
                "The values include both 0 and −1. Give a --threshold, or drop abstentions with --na-values 0."
            )

    def _error_bound(self, alpha: float, radius: float, data: Matrix) -> float | None:
        """The slides' bound on the mean squared error, for Gaussian noise, with its unknown constant set to 1."""
        ratio, (rows, cols) = alpha / self.noise, data.shape
        is_covered = not self.centred and data.entries > (rows + cols) * math.log(rows * cols)
        if self.link != "probit" or ratio > 30 or not is_covered:
            return None
        rank = (radius / alpha) ** 2 / (rows * cols)
        return (
            (ratio + 1)
            * math.exp(ratio**2 / 2)
            * self.noise
            * alpha
            * math.sqrt(rank * (rows + cols) / data.entries)
        )


def _holds(view: View, value: float) -> bool:
    return any(run_pass(_block_holds, view, value))


def _block_holds(block: Block, value: float) -> bool:
    return bool(np.any(block.data == value))


def _clipped_cost(signs: Block, fitted: Block, link: Link, alpha: float) -> float:
    return link.value(signs, fitted.data.clip(-alpha, alpha))
