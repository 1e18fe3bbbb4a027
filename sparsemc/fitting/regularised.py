"""What the methods share that fit least squares to any linear measurements."""

import dataclasses
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

from sparsemc.fitting.method import Method, Settings, centred_option
from sparsemc.fitting.paths import Trials
from sparsemc.fitting.preprocessing import prepare
from sparsemc.fitting.problem import Problem, Solution
from sparsemc.fitting.search import tuning_sample, tuning_split
from sparsemc.linalg.low_rank import LowRank
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.estimate import Estimate
from sparsemc.options import option
from sparsemc.solvers.iteration import Setup
from sparsemc.solvers.losses import Squares
from sparsemc.solvers.measurements import Entries, Measurements


@dataclass(frozen=True, kw_only=True)
class Regularised(Method):
    usual_passes = 300
    holds_columns = True
    number_bytes = 8
    usual_tol: ClassVar[float] = 1e-6

    penalty: float | None = option(None, "λ: on the nuclear norm, the rank or the factors.", least=0)
    centred: bool | None = centred_option()

    @property
    @abstractmethod
    def is_stated(self) -> bool:
        """Whether the options leave nothing to choose."""

    @abstractmethod
    def chosen(self, trials: Trials | None, whole: Measurements, unit: float, settings: Settings) -> Self:
        """Return the method with its problem stated. The measurements are the user's over `unit`."""

    @abstractmethod
    def optimiser(
        self, measured: Measurements, unit: float, settings: Settings, earlier: LowRank | None
    ) -> Setup[Solution]: ...

    def tuned(self, data: Matrix, settings: Settings) -> Self:
        if self.is_stated:
            return dataclasses.replace(self, centred=bool(self.centred))
        method, trials = dataclasses.replace(self, centred=self.centred is not False), None
        prepared = prepare(data, method.centred)
        if split := tuning_split(tuning_sample(prepared.data), settings):
            problem = Problem.of(split[0].view, Squares(), method.centred, prepared)
            trials = Trials(problem.linear(), problem.linear(split[1].view), settings)
        return method.chosen(trials, Entries(prepared.data.view), prepared.unit, settings)

    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        prepared = prepare(data, self.centred)
        problem = Problem.of(prepared.data.view, Squares(), self.centred, prepared)
        measured = problem.precise_to(min(self.tol(settings) or 1, self.usual_tol)).linear()
        return problem.setup(
            self.optimiser(measured, prepared.unit, settings, problem.start_from(settings.warm_start))
        )

    def tol(self, settings: Settings) -> float:
        return settings.tol_or(self.usual_tol)

    def most_rank(self, measured: Measurements, settings: Settings) -> int:
        return min(settings.most_rank if self.rank is None else self.rank, *measured.shape)
