"""Fitting a model, and saying beforehand what that needs."""

from typing import Any

from sparsemc.api.inputs import INPUT_OPTIONS, as_matrix, feature_adder, only_store
from sparsemc.api.model import Model
from sparsemc.api.workspace import was_writing, workspace
from sparsemc.execution.runtime import current_runtime
from sparsemc.fitting import driver
from sparsemc.fitting.checkpoints import Checkpoints
from sparsemc.fitting.features.newcomers import with_newcomers
from sparsemc.fitting.method import Settings, Tunable
from sparsemc.fitting.plan import Size, make_plan, planned, reading_for
from sparsemc.ingestion.build.census import exact_census
from sparsemc.ingestion.features import FeatureFiles
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.methods import METHODS, MethodChoice, asked_method
from sparsemc.methods.auto import recipe_for, recipe_to_plan
from sparsemc.options import Options, takes
from sparsemc.store.files import TEMPORARY_PREFIX, Output, check_replaceable, remove
from sparsemc.store.formats import MODEL
from sparsemc.store.locations import Address, locate
from sparsemc.summaries import Summary

FIT_OPTIONS: tuple[type[Options], ...] = (
    MethodChoice,
    Settings,
    *METHODS.values(),
    *INPUT_OPTIONS,
    FeatureFiles,
)
# At most, for each line: its segment and its block, and its record while it is sorted.
_STORED_BYTES, _SORTING_BYTES = 20, 24


@takes(*FIT_OPTIONS)
def fit(
    data: Any, method: Tunable | str | None = None, *, checkpoint: Address | None = None, **options: Any
) -> Model:
    """Fit a model.

    Args:
        data: A store, or anything that `ingest` takes.
        method: One of `sparsemc.methods`, or its name.
        checkpoint: A folder in which an interrupted fit of the same stored data finds its progress again.
    """
    asked, settings, described = (
        asked_method(method, options),
        Settings.among(options),
        feature_adder(options),
    )
    with reading_for(recipe_to_plan(asked)):
        matrix = described(as_matrix(data, options))
    recipe = recipe_for(asked, matrix, settings.seed)
    if checkpoint is None:
        return Model.of(with_newcomers(driver.fit(recipe, matrix, settings, Checkpoints())))
    folder = locate(checkpoint).absolute() / f"{TEMPORARY_PREFIX}checkpoints"
    model = driver.fit(recipe, matrix, settings, Checkpoints.of_job(folder, matrix, recipe, settings))
    remove(folder)
    return Model.of(with_newcomers(model))


@takes(*FIT_OPTIONS, Output)
def fit_and_save(data: Any, model: Address, **options: Any) -> Summary:
    """Fit a model and save it. The same call resumes if it is interrupted.

    Args:
        data: A store, or input files.
        model: The folder for the model.
    """
    asked = asked_method(options.get("method"), options)
    settings, described = Settings.among(options), feature_adder(options)
    target = locate(model)
    beside = target.resolve().parent
    overwrite = Output.among(options).overwrite or was_writing(target, beside)
    check_replaceable(target, "model", MODEL.is_at, overwrite)
    with workspace(target, beside) as work:
        with reading_for(recipe_to_plan(asked)):
            matrix = described(work.matrix(data, options))
        recipe = recipe_for(asked, matrix, settings.seed)
        checkpoints = Checkpoints.of_job(work.checkpoints, matrix, recipe, settings, afresh=overwrite)
        with planned(recipe, matrix):
            fitted = Model.of(with_newcomers(driver.fit(recipe, matrix, settings, checkpoints)))
            work.begin_writing()
            fitted.save(target, overwrite=overwrite)
        return Summary(fitted.summary(), model=str(target))


@takes(*FIT_OPTIONS)
def plan(data: Any, method: Tunable | str | None = None, **options: Any) -> Summary:
    """Return the memory, disk and passes that a fit needs, or refuse it as the fit would. Sizes are in bytes.

    Files are read once to count their ids, and nothing is written.
    """
    recipe, stored = recipe_to_plan(asked_method(method, options)), only_store(data)
    if stored:
        size = Size.of(stored)
    else:
        census = exact_census(Inputs(data, Reading.among(options)))
        size = Size.once_sorted(census, current_runtime().thread_memory)
    summary = make_plan(size, recipe).summary(recipe, size)
    summary["scratch_disk"] += 0 if stored else (_STORED_BYTES + _SORTING_BYTES) * size.entries
    summary["model_disk"] = 8 * size.entries + 16 * (recipe.method.rank or 32) * (size.rows + 4 * size.cols)
    return summary
