"""What a part of the blend is: factors or links, with the terms that it adds to a score."""

from dataclasses import dataclass, field

from sparsemc.arrays import Array
from sparsemc.matrix.state import ColumnState


@dataclass(frozen=True)
class Term:
    """One score of every column, which the blend gives a weight for each length of history.

    Attributes:
        group: It is kept or dropped with the others of its group.
        weighing: Of the history, one of `WEIGHINGS`.
        usual: The weight to start from, where 1 stands for a tenth-best score of 1.
        gains: What each of its part's factors, or each section of its links, is multiplied by.
        nominates: Whether its best columns are among the candidates that the weights are learned on.
    """

    group: str
    weighing: str
    usual: float
    gains: Array
    nominates: bool = False

    @property
    def name(self) -> str:
        return self.group if self.weighing == "all" else f"{self.group}, {self.weighing}"


@dataclass(frozen=True)
class Factors:
    """A term's score of column j is Σ weight·(into[i] ∘ gains)·out[j], over the history's columns i.

    Attributes:
        log_scales: By group, a number for each column. All its scores are multiplied by a learned power of its exp.
    """

    into: ColumnState
    out: ColumnState
    terms: list[Term]
    log_scales: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Linked:
    """A term's score of column j is Σ weight·link(i, j). The table is as in `kernels/linking.py`.

    It is cut into sections of these `widths`.
    """

    cols: ColumnState
    weights: ColumnState
    widths: list[int]
    terms: list[Term]
