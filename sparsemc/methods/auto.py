"""The default: the method that suits the data."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import serial_blas
from sparsemc.fitting.chance import clearly_beats
from sparsemc.fitting.marginals import centres_and_sizes, marginals_of
from sparsemc.fitting.method import Method, Settings, Tunable
from sparsemc.fitting.plan import planned
from sparsemc.fitting.recipe import Recipe
from sparsemc.fitting.search import FEWEST_HELD_OUT, trial_predictors
from sparsemc.linalg.limits import usable_rank
from sparsemc.matrix.block import Block
from sparsemc.matrix.draws import cell_draws
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.passes import run_pass
from sparsemc.methods.bayes import Bayes
from sparsemc.methods.copula import Copula, held_shares, is_held
from sparsemc.methods.ranking import Ranking
from sparsemc.model.factored import Cells
from sparsemc.options import NO_FLAG, option
from sparsemc.serving.predictor import Predictor
from sparsemc.solvers.iteration import converge

log = logging.getLogger(__name__)

# A table with more columns than this, or fewer of its cells, is left to `bayes`.
_FEW_COLUMNS, _LEAST_DENSITY = 150, 0.1
_CONTEST_ENTRIES, _CONTEST_RANK = 300_000, 14
# `bayes` knows nothing of what a column could hold, so it must save this share of the squared error.
_WORTH_BAYES = 0.02


@dataclass(frozen=True, kw_only=True)
class Auto(Tunable):
    """`bayes` for values, with a `ranking` beside it, or for a table `copula` if it is as good. Else `ranking`."""

    name: ClassVar[str] = "auto"

    types: Annotated[dict[str, Any] | None, NO_FLAG] = option(None, "Some columns' types, by their ids.")


def recipe_for(asked: Tunable, data: Matrix, seed: int = 0) -> Recipe:
    if asked.rank is not None:
        asked = dataclasses.replace(asked, rank=usable_rank(asked.rank, data.shape))
    if isinstance(asked, Method):
        return Recipe(asked, _beside(asked, data) if asked.needs_ranking else None)
    given = {name: one for name, one in asked.given().items() if name != "types"}
    if data.kind != "values":
        reason = (
            f"auto chose ranking, because the entries are {data.kind}: what matters is which cells occur."
        )
        recipe = Recipe(Ranking(**given), reason=reason)
    elif asked.rank is None and _suits_copula(data, Copula(**asked.given()), seed):
        recipe = Recipe(
            Copula(**asked.given()), reason="auto chose copula, because this is a table of few columns."
        )
    else:
        ranking = _beside(asked, data)
        beside = ", with a ranking beside it for recommendations" if ranking else ""
        reason = f"auto chose bayes, because the entries are values to predict{beside}."
        recipe = Recipe(Bayes(**given), ranking, reason)
    log.info("%s", recipe.reason)
    return recipe


def _beside(asked: Tunable, data: Matrix) -> Ranking | None:
    return Ranking(split=asked.split) if not data.snapshot.wide and data.likes_any else None


def _suits_copula(data: Matrix, copula: Copula, seed: int) -> bool:
    """Say whether it is a table of few columns, on which a low rank is not clearly better."""
    (rows, cols), types = data.shape, copula.types or {}
    if not data.snapshot.wide or cols > _FEW_COLUMNS or data.entries < _LEAST_DENSITY * rows * cols:
        return False
    if data.row_features or data.col_features:
        return False
    sample = data.sample(_CONTEST_ENTRIES)
    shares = held_shares(sample, types)
    train, held = (
        sample.where(is_held, cell_draws(sample, seed, "contest"), shares, 0, side) for side in (False, True)
    )
    if held.entries < FEWEST_HELD_OUT or not train.entries:
        return True
    sizes = centres_and_sizes(marginals_of(sample, types))[1]
    bayes = Bayes(rank=min(_CONTEST_RANK, *sample.shape), widen=1.0)
    with planned(Recipe(bayes), data), serial_blas(), stage("Choosing a method"):
        of_bayes, of_copula = (
            _losses(method, train, held, sizes, seed) for method in (bayes, copula.untuned())
        )
    return not clearly_beats(of_bayes, of_copula, _WORTH_BAYES)


def _losses(method: Method, train: Matrix, held: Matrix, sizes: Array, seed: int) -> Array:
    setup = method.setup(train, Settings(seed=seed))
    estimate = dataclasses.replace(setup.finish(converge(setup.solver)), own_fallback=True, reach=None)
    return np.concatenate(run_pass(_squared_errors, held.view, trial_predictors(estimate, train), sizes))


def _squared_errors(block: Block, predictor: Predictor, sizes: Array) -> Array:
    values = predictor.predict(Cells.of(block), with_interval=False)["value"]
    return np.asarray(((values - block.data) / sizes[block.indices]) ** 2)


def recipe_to_plan(asked: Tunable) -> Recipe:
    """Return the recipe that needs the most, for data that are not read yet."""
    return Recipe(asked) if isinstance(asked, Method) else Recipe(Bayes(rank=asked.rank), Ranking())
