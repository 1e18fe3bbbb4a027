"""What to fit."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from sparsemc.fitting.method import Method


@dataclass(frozen=True)
class Recipe:
    """A method as it was asked for, and perhaps one beside it that ranks columns for `recommend`.

    Attributes:
        reason: Why this method, if the user left that open.
        tuned_options: Those of an earlier fit of the recipe, which spare it from being tuned again.
    """

    method: Method
    ranking: Method | None = None
    reason: str | None = None
    tuned_options: dict[str, Any] | None = None

    def as_tuned(self, options: dict[str, Any]) -> "Recipe":
        return dataclasses.replace(self, tuned_options=options)

    @property
    def working_rank(self) -> int | None:
        """For the plan: the highest rank that it works at, where that is settled."""
        if not self.method.works_at_rank:
            return None
        if self.tuned_options is None:
            return self.method.rank
        own = self.tuned_options.get("rank")
        beside = self.tuned_options.get(self.ranking.name, {}).get("rank") if self.ranking else 0
        return None if own is None or beside is None else max(own, beside, 1)

    @property
    def usual_passes(self) -> int:
        return self.method.usual_passes + (self.ranking.usual_passes if self.ranking else 0)
