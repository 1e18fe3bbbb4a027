"""A fit that is first made without some entries, to be judged on those."""

import dataclasses
import logging
from typing import Any

from sparsemc.errors import InputError
from sparsemc.evaluation.metrics import metrics
from sparsemc.evaluation.splits import FEWEST_TO_VALIDATE, held_out_share, require_times, split_by
from sparsemc.execution.progress import stage
from sparsemc.fitting import driver
from sparsemc.fitting.checkpoints import Checkpoints
from sparsemc.fitting.features.newcomers import with_newcomers
from sparsemc.fitting.method import Settings
from sparsemc.fitting.recipe import Recipe
from sparsemc.fitting.trend import time_span
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.fitted import FittedModel
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

# Entries that were held out at random move a fit as much as this share of so many later ones.
_NEWS = 0.4


def validated_fit(
    data: Matrix, recipe: Recipe, settings: Settings, checkpoints: Checkpoints
) -> tuple[FittedModel, Summary | None]:
    """Return a model of all the entries, and the figures of the first fit, from which it has its options."""
    trial = checkpoints.recall("validation")
    if trial is None or recipe.method.goes_on:
        trial, settings = _validate(data, recipe, settings, checkpoints.part("held-out"))
        checkpoints.keep("validation", trial)
    recipe = recipe.as_tuned(trial["options"]) if trial else recipe
    return driver.fit(recipe, data, settings, checkpoints.part("final")), trial.get("metrics")


def _validate(
    data: Matrix, recipe: Recipe, settings: Settings, checkpoints: Checkpoints
) -> tuple[dict[str, Any], Settings]:
    """Return the `options` chosen with the `metrics`, and the settings for the final fit."""
    follows_time = data.kind != "values" or recipe.method.needs_times
    split = recipe.method.split or ("time" if follows_time and time_span(data) else "random")
    if split != "random":
        require_times(data)
    elif not recipe.method.uses_times:
        # Entries drawn at random are as old as the rest, so a trend could only mislead about them.
        data = data.through(data.view)
    elif recipe.ranking and not recipe.method.needs_times:
        recipe = dataclasses.replace(recipe, ranking=dataclasses.replace(recipe.ranking, split="random"))
    share = held_out_share(data, split)
    with stage("Holding entries out"):
        train, held = split_by(split, data, share, settings.seed)
        is_too_small = held.entries < FEWEST_TO_VALIDATE or not train.entries
    if is_too_small:
        log.warning("There are too few entries to hold some out, so the model is not validated.")
        return {}, settings
    try:
        model = driver.fit(recipe, train, settings, checkpoints, purpose="to validate")
        figures = Summary(split=split, **metrics(with_newcomers(model, adds_ids=False), held))
    except InputError as error:
        log.warning("The model is not validated. With some entries held out: %s", error)
        return {}, settings
    if recipe.method.goes_on and split == "random":
        settings = dataclasses.replace(settings, warm_start=model.estimate, new_share=_NEWS * share)
    return {"options": model.options, "metrics": figures}, settings
