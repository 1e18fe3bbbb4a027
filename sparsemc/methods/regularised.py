"""What the methods share that fit least squares to any linear measurements."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from sparsemc.execution.memory import most_rank
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.conditioning import prepare
from sparsemc.methods.method import Method, Settings, Solver
from sparsemc.methods.paths import Trials
from sparsemc.methods.problem import Optimiser, Problem, ProblemSolver
from sparsemc.methods.tuning import tuning_sample, tuning_split
from sparsemc.model.losses import Squares
from sparsemc.optimisation.measurements import Entries, Measurements


@dataclass(frozen=True, kw_only=True)
class Regularised(Method):
    """`centred`: first remove a mean and biases. By default it does, unless the options state the problem."""

    usual_passes = 300
    usual_tol: ClassVar[float] = 1e-6

    penalty: float | None = None
    centred: bool | None = None

    def __post_init__(self) -> None:
        self._require("penalty", 0)

    @property
    def number_bytes(self) -> int:
        return 8

    @property
    @abstractmethod
    def is_stated(self) -> bool:
        """Whether the options leave nothing to choose."""

    @abstractmethod
    def chosen(self, trials: Trials | None, whole: Measurements, unit: float) -> Self:
        """Return the method with its problem stated. The measurements are the user's over `unit`."""

    @abstractmethod
    def optimiser(
        self, measured: Measurements, unit: float, settings: Settings, earlier: LowRank | None
    ) -> Optimiser: ...

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        if self.is_stated:
            return dataclasses.replace(self, centred=bool(self.centred))
        method, trials = dataclasses.replace(self, centred=self.centred is not False), None
        prepared = prepare(data, method.centred)
        if split := tuning_split(tuning_sample(prepared.data), settings.seed):
            problem = Problem.of(split[0].view, Squares(), method.centred, prepared)
            trials = Trials(problem.linear(), problem.linear(split[1].view), split[1].entries, settings)
        return method.chosen(trials, Entries(prepared.data.view), prepared.unit)

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        prepared = prepare(data, self.centred)
        problem = Problem.of(prepared.data.view, Squares(), self.centred, prepared)
        measured = problem.precise_to(min(self.tol(settings) or 1, self.usual_tol)).linear()
        return ProblemSolver(
            problem, self.optimiser(measured, prepared.unit, settings, problem.earlier(settings.earlier))
        )

    def tol(self, settings: Settings) -> float:
        return settings.tol_or(self.usual_tol)

    def most_rank(self, measured: Measurements) -> int:
        return min(most_rank() if self.rank is None else self.rank, *measured.shape)
