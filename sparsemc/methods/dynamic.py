"""Locally weighted matrix smoothing, for a matrix that drifts."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fitting.chance import WORTH_THE_COST, in_folds
from sparsemc.fitting.method import Method, Settings, centred_option
from sparsemc.fitting.preprocessing import Preprocessed, prepare
from sparsemc.fitting.problem import Problem, Solution
from sparsemc.fitting.search import axis, descend, ranks_within, tuning_sample, within
from sparsemc.ingestion.build.lines import every_line
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.block import Block
from sparsemc.matrix.draws import CellDraws, cell_draws
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.matrix.times import sampled_times, some_times
from sparsemc.matrix.view import View
from sparsemc.model.estimate import Estimate
from sparsemc.model.scaling import scaled
from sparsemc.options import Seconds, option
from sparsemc.solvers.active_cells import Box
from sparsemc.solvers.entry_bound import BoundedSolver, BoundedState
from sparsemc.solvers.iteration import Setup, converge
from sparsemc.solvers.losses import Decay, Squares
from sparsemc.solvers.proximal import ProximalSolver, Regulariser

_KAPPAS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, math.inf)
_RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 64)
# Times the largest value.
_ALPHAS = (1.0, 2.0, 4.0)
_MOST_LABELS, _MOST_PERIODS, _USUAL_PERIODS = 100, 400, 20
_HELD_SHARE, _FEWEST_HELD = 0.25, 50
_TOL, _TRIAL_TOL, _TRIAL_STEPS = 1e-5, 3e-4, 45
# In tolerances, the share of the objective that scaling the rows into the bound may cost.
_ENOUGH = 100


@dataclass(frozen=True, kw_only=True)
class Dynamic(Method):
    """Seek the least ½ Σ weight·(y − X)² over every line of the log, at a `rank` and within |X| ≤ alpha."""

    name = "dynamic"
    number_bytes = 8
    usual_passes = 1000
    holds_columns = True

    period: Seconds = option(
        None, "The length of a period, such as 1d, or a bare number in the times' own unit.", above=0
    )
    kappa: float | None = option(
        None,
        "A line from k periods ago weighs 1/(1 + k·kappa). inf keeps only the latest.",
        least=0,
        most=math.inf,
    )
    alpha: float | None = option(None, "A bound on each entry.", above=0)
    centred: bool | None = centred_option()

    @property
    def needs_times(self) -> bool:
        return True

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if not len(sampled_times(data)):
            raise InputError("dynamic needs times, and these data have none. Name their column with --time.")
        centred = self.rank is None if self.centred is None else self.centred
        method = dataclasses.replace(self, centred=centred, period=self.period or _usual_period(data))
        if None not in (self.rank, self.kappa, self.alpha):
            return method
        largest = max(run_pass(_largest, every_line(data))) or 1.0
        axes = {
            "rank": axis(self.rank, [0] * centred + ranks_within(_RANKS, data, settings)),
            "kappa": axis(self.kappa, _KAPPAS),
            "alpha": axis(self.alpha, [largest * times for times in _ALPHAS]),
        }
        best = within(axes, {"rank": 1, "kappa": 0.3, "alpha": 2 * largest})
        prepared = prepare(data, method.centred)
        lines, decay = tuning_sample(data.through(_lines(data, prepared))), method._decay(data)
        if (split := _latest_split(lines, decay, settings.seed)) is None:
            return method.with_options(best | {"rank": axes["rank"][0]})
        train, held = split

        # The first fit at each rank, from which later trials go on.
        starts: dict[int, LowRank] = {}

        @functools.lru_cache(2)
        def problem(kappa: float) -> Problem:
            return method._problem(train.view, prepared, _with_kappa(decay, kappa))

        @functools.cache
        def losses(rank: int, kappa: float, alpha: float) -> Array:
            trial, entries = dataclasses.replace(method, rank=rank, alpha=alpha), problem(kappa).entries
            x = entries.zero()
            if rank:
                lower = [known for known in starts if known <= rank]
                start = starts[max(lower)] if lower else None
                solver = trial._bounded(problem(kappa), settings.for_trial(_TRIAL_TOL), start)
                x = converge(solver, settings.trial_steps(_TRIAL_STEPS)).inner.x
                starts.setdefault(rank, x)
            judge = dataclasses.replace(entries, observed=held.view)
            # The trials stop at a tolerance, so errors far below it all count as none.
            costs = in_folds(judge.costs(judge.forward(x))) + 1e-7
            # A tighter bound is slower to enforce.
            return costs * math.pow(1 + WORTH_THE_COST, math.log2(largest / alpha))

        with stage("Tuning dynamic") as update:
            # Below the true rank the error can be flat, so the search begins at the best of the first few.
            best["rank"] = min(axes["rank"][:4], key=lambda rank: losses(**best | {"rank": rank}).sum())
            _, best = descend(losses, axes, best, update, costly=["rank"])
        return dataclasses.replace(method, **best)

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        prepared, alpha = prepare(data, self.centred), self.alpha or 1.0
        problem = self._problem(_lines(data, prepared), prepared, self._decay(data)).precise_to(settings.tol)
        bounded = self._bounded(problem, settings, problem.start_from(settings.warm_start))

        def outcome(state: BoundedState) -> Solution:
            (x, violation, _), entries = bounded.answer(state), problem.entries
            metrics = {
                "objective": entries.cost(entries.forward(x)) * prepared.unit**2,
                "violation": alpha * violation,
            }
            return Solution(x, 0.0, metrics, self.rank, alpha)

        return problem.setup(Setup(bounded, outcome))

    def _decay(self, data: Matrix) -> Decay:
        period = self.period or _usual_period(data) or 1.0
        now = max(run_pass(_latest, every_line(data)))
        return _with_kappa(Decay(period, 0.0, now), self.kappa or 0.0)

    def _problem(self, lines: View, prepared: Preprocessed, decay: Decay) -> Problem:
        return Problem.of(lines.derive(decay.weighed, filters=True), Squares(), self.centred, prepared, decay)

    def _bounded(self, problem: Problem, settings: Settings, start: LowRank | None) -> BoundedSolver:
        assert problem.prepared is not None
        centre, scale = problem.prepared.scaling.centre[:-1], problem.prepared.scaling.scale[:-1]
        wanted, tol = Regulariser(self.rank or 0), settings.tol_or(_TOL)
        free = ProximalSolver(problem.entries, wanted, tol, settings.seed, start)
        box = Box(-centre / scale, (self.alpha or 1.0) / scale)
        return BoundedSolver(free, problem.entries, box, _ENOUGH * tol, settings.seed)


def _with_kappa(decay: Decay, kappa: float) -> Decay:
    return dataclasses.replace(decay, kappa=None if kappa == math.inf else kappa)


def _lines(data: Matrix, prepared: Preprocessed) -> View:
    return every_line(data).derive(scaled, prepared.scaling.table)


def _usual_period(data: Matrix) -> float | None:
    """A few evenly spread times are the periods' labels. Otherwise the span is cut into twenty.

    A single time settles nothing, and later nights may bring more.
    """
    times = some_times(every_line(data))
    if len(distinct := np.unique(times)) < 2:
        return None
    if len(distinct) <= _MOST_LABELS and np.ptp(distinct) <= _MOST_PERIODS * np.diff(distinct).min():
        return float(np.diff(distinct).min())
    return float(np.ptp(np.quantile(times, [0.001, 0.999])) or np.ptp(distinct)) / _USUAL_PERIODS


def _largest(lines: Block) -> float:
    return float(np.abs(lines.data).max(initial=0))


def _latest(lines: Block) -> float:
    return float(np.fmax.reduce(lines.times, initial=-np.inf))


def _latest_split(lines: Matrix, decay: Decay, seed: int) -> tuple[Matrix, Matrix] | None:
    """Hold out some lines of the latest period, or of the latest few if it has too few."""
    draws = cell_draws(lines, seed, "tuning")
    for periods in (1, 2, 4, 8, math.inf):
        train, held = (lines.where(_is_held, draws, decay, periods, side) for side in (False, True))
        if held.entries >= _FEWEST_HELD and train.entries:
            return train, held
    return None


def _is_held(lines: Block, draws: CellDraws, decay: Decay, periods: float, side: bool) -> Array:
    return np.asarray(((decay.ages(lines) < periods) & (draws.of(lines) < _HELD_SHARE)) == side)
