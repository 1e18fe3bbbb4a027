"""The two max-norm estimators of Foucart, Needell, Plan and Wootters."""

import dataclasses
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from sparsemc.arrays import Array, added
from sparsemc.execution.memory import most_rank
from sparsemc.execution.progress import stage
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.view import View
from sparsemc.methods.conditioning import prepare
from sparsemc.methods.loop import converge
from sparsemc.methods.method import Method, Settings, Solver
from sparsemc.methods.problem import Optimiser, Outcome, Problem, ProblemSolver, gap_figures
from sparsemc.methods.spectral import reciprocal
from sparsemc.methods.tuning import CHANCE, axis, tuning_sample, tuning_split
from sparsemc.model.losses import Squares
from sparsemc.optimisation.measurements import Entries
from sparsemc.optimisation.primal_dual import USUAL_TOL, PrimalDualSolver, PrimalDualState
from sparsemc.pattern.weights import Weights, best_weights, given_weights, smoothed_weights

log = logging.getLogger(__name__)

_TRIAL_RANK, _TRIAL_STEPS, _MOST_TRIALS = 32, 30, 10
_RANKS = (1, 2, 3, 4, 6, 8, 12, 16)
_SMOOTHINGS = (1.0, 0.1, 0.01)


@dataclass(frozen=True, kw_only=True)
class MaxNorm(Method):
    """Minimise ‖X_Ω − Y‖* within ‖X‖max ≤ alpha, where ‖·‖* is the dual of the max norm.

    Attributes:
        rank: Truncate the solution to this rank afterwards. The gap is that of the whole solution.
        centred: First remove a mean and biases. By default it does, unless alpha is given.
    """

    name = "maxnorm"
    usual_passes = 3000
    highest_rank = 256
    starts_warm = False
    on_pattern: ClassVar[bool] = True

    alpha: float | None = None
    centred: bool | None = None

    def __post_init__(self) -> None:
        self._require("alpha", 0, above=True)

    @property
    def number_bytes(self) -> int:
        """Three generations of factors are counted."""
        return 16

    @property
    def working_rank(self) -> None:
        return None

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        if self.alpha is not None:
            return dataclasses.replace(self, centred=bool(self.centred))
        method = dataclasses.replace(self, centred=self.centred is not False)
        prepared = prepare(data, method.centred)
        if (split := tuning_split(tuning_sample(prepared.data), settings.seed)) is None:
            return dataclasses.replace(method._untuned(), alpha=prepared.unit * self._density(data))
        train, held = split
        problem = Problem.of(train.view, Squares(), method.centred, prepared)
        y, judge = problem.linear(dtype=np.float64).observed, problem.linear(held.view, np.float64)
        least = math.sqrt(y.column_squares().sum() / train.entries) / 2 or 1.0
        trials: list[tuple[float, MaxNorm]] = []
        with stage(f"Tuning {self.name}") as update:
            for size in least * math.sqrt(2) ** np.arange(_MOST_TRIALS):
                update(None, f"trial {len(trials) + 1}")
                solver, radius = self._solver(y, size * self._density(train), _TRIAL_RANK, 0.0, settings.seed)
                x = converge(solver, settings.trial_steps(_TRIAL_STEPS)).x * radius
                trial = dataclasses.replace(method, alpha=float(size * self._density(data) * prepared.unit))
                trials.append(min(trial._finishes(x, train, judge, held.entries), key=lambda pair: pair[0]))
                if len(trials) > 1 and trials[-1][0] > 0.999 * trials[-2][0]:
                    break
        return min(trials, key=lambda pair: pair[0])[1]

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        prepared, tol = prepare(data, self.centred), settings.tol_or(USUAL_TOL)
        problem, gains = Problem.of(prepared.data.view, Squares(), self.centred, prepared), self._gains(data)
        y = problem.linear(dtype=np.float64).observed
        steps, radius = self._solver(
            y, (self.alpha or 1) / prepared.unit, max(most_rank(), 32), tol, settings.seed
        )

        def outcome(state: PrimalDualState) -> Outcome:
            state = steps.certified(state)
            figures = gap_figures(state.upper, state.lower, radius * prepared.unit) | {
                "relative_gap": state.change,
                "working_rank": state.x.rank,
            }
            if not state.done and state.change > tol:
                log.warning(
                    "The duality gap is still %.1f%%, at working rank %d.",
                    100 * figures["relative_gap"],
                    state.x.rank,
                )
            x = (state.x * radius).balanced(self.rank)[0]
            return Outcome(x.rescaled(*gains) if gains else x, None, figures, self.rank)

        return ProblemSolver(problem, Optimiser(steps, outcome))

    def _solver(
        self, y: View, alpha: float, rank: int, tol: float, seed: int
    ) -> tuple[PrimalDualSolver, float]:
        """‖Y‖max is at most its longest row, and beyond that radius the optimum is zero."""
        radius = min(alpha, max(run_pass(_longest_row, y)) or alpha)
        return PrimalDualSolver(
            y.rescaled(row_scale=1 / radius, dtype=np.float64), self.on_pattern, rank, tol, seed
        ), radius

    def _finishes(self, x: LowRank, train: Matrix, judge: Entries, held: int) -> Iterator[tuple[float, Self]]:
        """Yield each way to finish a solution, with its held-out error."""
        for rank in axis(
            self.rank, [0] * bool(self.centred) + [r for r in _RANKS if r < min(train.shape)] + [None]
        ):
            margin = (1 + CHANCE / held) ** math.log2(2 * (x.rank if rank is None else rank) + 1)
            for error, method in dataclasses.replace(self, rank=rank)._debiasings(
                x.balanced(rank)[0], train, judge
            ):
                yield (error + 1e-11 * held) * margin, method

    def _debiasings(self, x: LowRank, train: Matrix, judge: Entries) -> Iterator[tuple[float, Self]]:
        yield 2 * judge.cost(judge.forward(x)), self

    def _gains(self, data: Matrix) -> tuple[Array, Array] | None:
        return None

    def _untuned(self) -> Self:
        return self

    def _density(self, data: Matrix) -> float:
        """Return the size of X's entries against the values'."""
        return 1.0 if self.on_pattern else data.entries / math.prod(data.shape)


@dataclass(frozen=True, kw_only=True)
class MaxNormProjection(MaxNorm):
    """Minimise ‖X − Y‖* within ‖X‖max ≤ alpha, truncate to any `rank`, and divide by W.

    Attributes:
        weights: Two positive vectors whose outer product is W. By default, the best rank-1 W.
        smoothing: Take W from the degrees instead, each raised by this share of their mean.
        gain: A factor on the result. Both are chosen along with alpha.
    """

    name = "maxnorm-projection"
    on_pattern = False
    # The alpha that suits a matrix changes with its density.
    growth_to_retune = 1.5

    weights: Weights | tuple[ArrayLike, ArrayLike] | None = dataclasses.field(default=None, repr=False)
    smoothing: float | None = None
    gain: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("smoothing", 0)
        self._require("gain", 0)
        self._require_at_most_one("weights", "smoothing")

    def _debiasings(self, x: LowRank, train: Matrix, judge: Entries) -> Iterator[tuple[float, Self]]:
        for k, smoothing in enumerate(axis(self.smoothing, _SMOOTHINGS)):
            weights = smoothed_weights(train, smoothing)
            fitted = judge.forward(x.rescaled(reciprocal(weights.rows), reciprocal(weights.cols)))
            (squares, cross), (_, own) = added(run_pass(_products, judge.observed, fitted))
            gain = (
                (float(max(cross, 0) / own) if own > 1e-20 * squares else 0.0)
                if self.gain is None
                else self.gain
            )
            method = (
                dataclasses.replace(self, smoothing=smoothing, gain=gain) if self.weights is None else self
            )
            # Less smoothing divides by smaller weights, so it must win clearly.
            yield max(squares - 2 * gain * cross + gain**2 * own, 0) * 1.01**k, method

    def _gains(self, data: Matrix) -> tuple[Array, Array]:
        if self.weights is not None:
            weights = given_weights(self.weights, data)
        else:
            weights = best_weights(data) if self.smoothing is None else smoothed_weights(data, self.smoothing)
        return reciprocal(weights.rows), reciprocal(weights.cols) * (1.0 if self.gain is None else self.gain)

    def _untuned(self) -> Self:
        return (
            dataclasses.replace(self, smoothing=1.0)
            if self.weights is None and self.smoothing is None
            else self
        )


def _longest_row(block: Block) -> float:
    return math.sqrt(block.row_sums(block.data.astype(np.float64) ** 2).max(initial=0))


def _products(observed: Block, fitted: Block) -> Array:
    both = np.stack([observed.data, fitted.data])
    return np.asarray(both @ both.T)
