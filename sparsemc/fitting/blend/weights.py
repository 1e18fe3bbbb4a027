"""What tuning a blend finds. It is kept among the method's options, so it is all plain data."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sparsemc.errors import InputError
from sparsemc.fitting.blend.popularity import POPULARITY
from sparsemc.fitting.blend.projection import band_name
from sparsemc.model.histories import LENGTHS


@dataclass(frozen=True)
class Weights:
    """A term that is not named is dropped.

    Attributes:
        terms: Each one's weight at each length of history.
        powers: Of the columns' scales.
        half_lives: Those of the trends, in seconds.
        anonymous: The group whose shares make the list of a row without entries.
        repeats: The gains of `Repeats`, if any were learned, and `repeat_lives` its half-lives.
        prior_gains: By length, of what a row's features add, if they earn anything.
    """

    terms: dict[str, list[float]]
    powers: dict[str, float] = field(default_factory=dict)
    half_lives: list[float] = field(default_factory=list)
    anonymous: str = POPULARITY
    repeats: list[list[float]] | None = None
    repeat_lives: list[float] = field(default_factory=list)
    prior_gains: list[float] | None = None

    @staticmethod
    def of_projection(rank: int, popularity: float) -> "Weights":
        """The projection of a row's entries, plus `popularity` times each column's share of the rows."""
        terms = {POPULARITY: (popularity / np.array(LENGTHS)).tolist()}
        return Weights(terms | ({band_name(rank): [1.0] * len(LENGTHS)} if rank else {}))

    @staticmethod
    def read(option: Any) -> "Weights":
        try:
            return Weights(**option)
        except TypeError:
            raise InputError("`blend` must be as it is in the options of a fitted model.") from None

    def as_option(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def groups(self) -> set[str]:
        return {name.partition(", ")[0] for name in self.terms}

    @property
    def weighings(self) -> list[str]:
        return sorted({name.partition(", ")[2] or "all" for name in self.terms} - {"latest"})
