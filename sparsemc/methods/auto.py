"""The default: the method that suits the data."""

from dataclasses import dataclass

from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.debiased import Debiased
from sparsemc.methods.method import Method, Settings, Solver


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    name = "auto"

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        return Debiased(rank=self.rank).tuned(data, settings)

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        return self.tuned(data, settings).solver(data, settings)
