"""The two max-norm estimators of Foucart, Needell, Plan and Wootters."""

import dataclasses
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import first_unbeaten, in_folds
from sparsemc.fitting.method import Method, Settings, centred_option
from sparsemc.fitting.preprocessing import prepare
from sparsemc.fitting.problem import Problem, Solution, gap_metrics
from sparsemc.fitting.search import axis, tuning_sample, tuning_split
from sparsemc.fitting.spectral import reciprocal
from sparsemc.fitting.spectrum_choice import SMOOTHINGS, WORTH_LESS_SMOOTHING, Debiasing
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate
from sparsemc.options import option
from sparsemc.pattern.weights import best_weights, given_weights, smoothed_weights
from sparsemc.solvers.iteration import Setup, converge
from sparsemc.solvers.losses import Squares
from sparsemc.solvers.measurements import Entries
from sparsemc.solvers.primal_dual import USUAL_TOL, PrimalDualSolver, PrimalDualState

log = logging.getLogger(__name__)

# Each trial starts cold, as the fit will: a large alpha has many minimisers, and the start decides among them.
_TRIAL_RANK, _TRIAL_STEPS, _MOST_TRIALS = 32, 20, 10
# A wider gap shows an alpha whose solution has a rank in the hundreds, which only few entries can afford.
_WIDEST_TRIAL_GAP, _FEW_ENTRIES = 0.02, 300_000
_FLOAT32_TOL = 1e-3
_RANKS = (1, 2, 3, 4, 6, 8, 12, 16)


@dataclass(frozen=True, kw_only=True)
class MaxNorm(Method):
    """Minimise ‖X_Ω − Y‖* within ‖X‖max ≤ alpha, where ‖·‖* is the dual of the max norm."""

    name = "maxnorm"
    number_bytes = 16  # three generations of factors are counted
    works_at_rank = False
    usual_passes = 3000
    holds_columns = True
    highest_rank = 256
    starts_warm = False
    on_pattern: ClassVar[bool] = True

    alpha: float | None = option(None, "A bound on the max norm.", above=0)
    centred: bool | None = centred_option()

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.alpha is not None:
            return dataclasses.replace(self, centred=bool(self.centred))
        method = dataclasses.replace(self, centred=self.centred is not False)
        prepared = prepare(data, method.centred)
        if (split := tuning_split(tuning_sample(prepared.data), settings)) is None:
            return dataclasses.replace(method._untuned(), alpha=prepared.unit * self._density(data))
        train, held = split
        problem = Problem.of(train.view, Squares(), method.centred, prepared)
        y, judge = problem.linear(dtype=np.float64).observed, problem.linear(held.view, np.float64)
        least = math.sqrt(y.squared().row_sums().sum() / train.entries) / 2 or 1.0
        trials: list[tuple[Array, Self]] = []
        with stage(f"Tuning {self.name}") as update:
            for size in least * math.sqrt(2) ** np.arange(_MOST_TRIALS):
                update(None, f"trial {len(trials) + 1}")
                solver, radius = self._solver(y, size * self._density(train), _TRIAL_RANK, 0.0, settings.seed)
                state = converge(solver, settings.trial_steps(_TRIAL_STEPS))
                is_costly = data.entries > _FEW_ENTRIES and trials
                if is_costly and solver.rough_gap(state) > _WIDEST_TRIAL_GAP:
                    break
                trial = dataclasses.replace(method, alpha=float(size * self._density(data) * prepared.unit))
                trials.append(trial._best_finish(state.x * radius, train, judge))
                if len(trials) > 1 and trials[-1][0].sum() > 0.999 * trials[-2][0].sum():
                    break
        return min(trials, key=lambda trial: trial[0].sum())[1]

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        prepared, tol = prepare(data, self.centred), settings.tol_or(USUAL_TOL)
        problem, gains = Problem.of(prepared.data.view, Squares(), self.centred, prepared), self._gains(data)
        y = problem.linear(dtype=np.float64).observed
        alpha = (self.alpha or 1) / prepared.unit
        steps, radius = self._solver(y, alpha, max(settings.most_rank, 32), tol, settings.seed)

        def outcome(state: PrimalDualState) -> Solution:
            state = steps.certified(state)
            metrics = gap_metrics(state.upper, state.lower, radius * prepared.unit)
            metrics.update(relative_gap=state.change, working_rank=state.x.rank)
            if not state.stop and state.change > tol:
                gap = f"{state.change:.1%}"
                log.warning("The duality gap is still %s, at working rank %d.", gap, state.x.rank)
            x = (state.x * radius).balanced(self.rank)[0]
            return Solution(x.rescaled(*gains) if gains else x, None, metrics, self.rank)

        return problem.setup(Setup(steps, outcome))

    def _solver(
        self, y: View, alpha: float, rank: int, tol: float, seed: int
    ) -> tuple[PrimalDualSolver, float]:
        """‖Y‖max is at most its longest row, and beyond that radius the optimum is zero."""
        radius = min(alpha, max(run_pass(_longest_row, y)) or alpha)
        dtype = np.float64 if 0 < tol < _FLOAT32_TOL else np.float32
        scaled = y.rescaled(row_scale=1 / radius, dtype=dtype)
        return PrimalDualSolver(scaled, self.on_pattern, rank, tol, seed, dtype), radius

    def _best_finish(self, x: LowRank, train: Matrix, judge: Entries) -> tuple[Array, Self]:
        """Choose how to truncate and de-bias a solution."""
        ranks = [0] * bool(self.centred) + [rank for rank in _RANKS if rank < min(train.shape)] + [None]
        trials = []
        for rank in axis(self.rank, ranks):
            debiasings = dataclasses.replace(self, rank=rank)._debiasings(x.balanced(rank)[0], train, judge)
            trials.append(first_unbeaten(list(debiasings), WORTH_LESS_SMOOTHING))
        return first_unbeaten(trials)

    def _debiasings(self, x: LowRank, train: Matrix, judge: Entries) -> Iterator[tuple[Array, Self]]:
        yield in_folds(judge.costs(judge.forward(x))), self

    def _gains(self, data: Matrix) -> tuple[Array, Array] | None:
        return None

    def _untuned(self) -> Self:
        return self

    def _density(self, data: Matrix) -> float:
        """Return the size of X's entries against the values'."""
        return 1.0 if self.on_pattern else data.entries / math.prod(data.shape)


@dataclass(frozen=True, kw_only=True)
class MaxNormProjection(MaxNorm, Debiasing):
    """Minimise ‖X − Y‖* within ‖X‖max ≤ alpha, truncate to any `rank`, and divide by W."""

    name = "maxnorm-projection"
    on_pattern = False
    # The alpha that suits a matrix changes with its density.
    growth_to_retune = 1.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._allow_one_of("weights", "smoothing")

    def _debiasings(self, x: LowRank, train: Matrix, judge: Entries) -> Iterator[tuple[Array, Self]]:
        for smoothing in axis(self.smoothing, SMOOTHINGS):
            weights = smoothed_weights(train, smoothing)
            fitted = judge.forward(x.rescaled(reciprocal(weights.rows), reciprocal(weights.cols)))
            (squares, cross), (_, own) = added(run_pass(_products, judge.observed, fitted))
            best_gain = float(max(cross, 0) / own) if own > 1e-20 * squares else 0.0
            gain = best_gain if self.gain is None else self.gain
            tuned = dataclasses.replace(self, smoothing=smoothing, gain=gain, weights=None)
            method = tuned if self.weights is None else self
            yield in_folds(judge.costs(fitted.rescaled(row_scale=gain))), method

    def _gains(self, data: Matrix) -> tuple[Array, Array]:
        if self.weights is not None:
            weights = given_weights(self.weights, data)
        else:
            weights = best_weights(data) if self.smoothing is None else smoothed_weights(data, self.smoothing)
        return reciprocal(weights.rows), reciprocal(weights.cols) * (1.0 if self.gain is None else self.gain)

    def _untuned(self) -> Self:
        is_open = self.weights is None and self.smoothing is None
        return dataclasses.replace(self, smoothing=1.0) if is_open else self


def _longest_row(block: Block) -> float:
    return math.sqrt(block.row_sums(block.data.astype(np.float64) ** 2).max(initial=0))


def _products(observed: Block, fitted: Block) -> Array:
    both = np.stack([observed.data, fitted.data])
    return np.asarray(both @ both.T)
