"""The default: the method that suits the data."""

from dataclasses import dataclass

from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.bayes import Bayes
from sparsemc.methods.method import Method, Settings, Solver
from sparsemc.methods.ranking import Ranking


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """`bayes` for values, with a `ranking` beside it unless they came as a table. `ranking` for all else."""

    name = "auto"
    usual_passes = 130

    def tuned(self, data: Matrix, settings: Settings) -> Method:
        return (Bayes if data.kind == "values" else Ranking)(rank=self.rank).tuned(data, settings)

    def reason(self, data: Matrix) -> str:
        if data.kind != "values":
            return (
                f"auto chose ranking, because the entries are {data.kind}: what matters is which cells occur."
            )
        beside = ", with a ranking beside it for recommendations" if self.companion(data) else ""
        return f"auto chose bayes, because the entries are values to predict{beside}."

    def companion(self, data: Matrix) -> Method | None:
        return Ranking() if data.kind == "values" and not data.snapshot.wide else None

    def solver(self, data: Matrix, settings: Settings) -> Solver:
        return self.tuned(data, settings).solver(data, settings)
