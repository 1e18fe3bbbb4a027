"""The default: the method that suits the data."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import ClassVar

from sparsemc.fitting.method import Method, Tunable
from sparsemc.fitting.recipe import Recipe
from sparsemc.linalg.limits import usable_rank
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.bayes import Bayes
from sparsemc.methods.ranking import Ranking

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Auto(Tunable):
    """`bayes` for values, with a `ranking` beside it unless they came as a table. `ranking` for all else."""

    name: ClassVar[str] = "auto"


def recipe_for(asked: Tunable, data: Matrix) -> Recipe:
    if asked.rank is not None:
        asked = dataclasses.replace(asked, rank=usable_rank(asked.rank, data.shape))
    if isinstance(asked, Method):
        return Recipe(asked, _beside(asked, data) if asked.needs_ranking else None)
    if data.kind != "values":
        reason = (
            f"auto chose ranking, because the entries are {data.kind}: what matters is which cells occur."
        )
        recipe = Recipe(Ranking(**asked.given()), reason=reason)
    else:
        ranking = _beside(asked, data)
        beside = ", with a ranking beside it for recommendations" if ranking else ""
        reason = f"auto chose bayes, because the entries are values to predict{beside}."
        recipe = Recipe(Bayes(**asked.given()), ranking, reason)
    log.info("%s", recipe.reason)
    return recipe


def _beside(asked: Tunable, data: Matrix) -> Ranking | None:
    return Ranking(split=asked.split) if not data.snapshot.wide and data.liked.entries else None


def recipe_to_plan(asked: Tunable) -> Recipe:
    """Return the recipe that needs the most, for data that are not read yet."""
    return Recipe(asked) if isinstance(asked, Method) else Recipe(Bayes(rank=asked.rank), Ranking())
