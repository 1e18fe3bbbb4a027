"""The main job: ingest, diagnose, validate, fit, and write the results."""

import logging
import time
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from sparsemc.api.filled_file import FILLED_NAMES, fillable, writing_filled
from sparsemc.api.fit import FIT_OPTIONS
from sparsemc.api.inputs import feature_adder
from sparsemc.api.model import Model
from sparsemc.api.recommend import recommend
from sparsemc.api.workspace import Workspace, was_writing, workspace
from sparsemc.errors import InputError
from sparsemc.execution.progress import stage, timing
from sparsemc.fitting.checkpoints import Checkpoints
from sparsemc.fitting.features.newcomers import with_newcomers
from sparsemc.fitting.method import Settings
from sparsemc.fitting.plan import planned, reading_for
from sparsemc.fitting.validation import validated_fit
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from sparsemc.methods import asked_method
from sparsemc.methods.auto import recipe_for, recipe_to_plan
from sparsemc.options import option, takes
from sparsemc.pattern.diagnosis import diagnosis
from sparsemc.report.summary import costs, describe, read_summary, write_summary
from sparsemc.serving.filters import check_features_named
from sparsemc.serving.listing import USUAL_TOP, Listing, Shaping
from sparsemc.serving.recommending import Wanted
from sparsemc.store.files import TEMPORARY_PREFIX, Output, check_replaceable, is_vacant, members, remove
from sparsemc.store.formats import MODEL
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.tables import TableFile
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CompleteOptions(Output, Shaping):
    heading = "Options"

    top: int = option(USUAL_TOP, "The length of each row's list in top.parquet.", least=1)
    explain: int = option(0, "Give each listed column up to this many reasons.", least=0, most=1000)


@takes(CompleteOptions, *FIT_OPTIONS)
def complete(inputs: Any, out: Address, **options: Any) -> Summary:
    """Write `model`, `top.parquet`, `report.html` and `summary.json` in a folder, and return the summary.

    For a wide table, the filled one takes the place of `top.parquet`. Other files in the folder are never touched.

    Args:
        inputs: A store, or anything that `ingest` takes.
        out: The folder for the results.
    """
    started, folder = time.monotonic(), locate(out)
    own, reading, settings = CompleteOptions.among(options), Reading.among(options), Settings.among(options)
    asked, described = asked_method(options.get("method"), options), feature_adder(options)
    listing = Listing.among(own.given())
    check_replaceable(folder, "result", _is_result, own.overwrite or was_writing(folder, folder))
    TableFile(folder / "top.parquet", [], overwrite=True)
    earlier_tables = _earlier_tables(folder, reading.wide)
    with workspace(folder, folder) as work, timing() as stages:
        # Made once, because standard input can be read only once.
        table = fillable(inputs, reading) if reading.wide else None
        with reading_for(recipe_to_plan(asked)):
            data = described(work.matrix(table or inputs, options))
        check_features_named(data.col_features, listing)
        recipe = recipe_for(asked, data, settings.seed)
        with planned(recipe, data):
            job = data, recipe, settings
            checkpoints = Checkpoints.of_job(work.checkpoints, *job, afresh=own.overwrite)
            pattern = checkpoints.remember("diagnosis", lambda: Summary(diagnosis(data, settings.seed)))
            fitted, validation = validated_fit(*job, checkpoints)
            model = Model.of(with_newcomers(fitted))
            written = _write_results(model, table, listing, folder, earlier_tables, work)
            with stage("Describing the model"):
                summary = describe(data, model, listing)
        summary.update(diagnosis=pattern, validation=validation, table=written.name)
        summary.update(costs(stages, time.monotonic() - started))
        write_summary(folder, summary)
    return summary


def _write_results(
    model: Model,
    table: Inputs | None,
    listing: Listing,
    folder: Location,
    earlier_tables: set[Location],
    work: Workspace,
) -> Location:
    """Write the model, and its lists or the filled table. Return where those are."""
    for half_written in members(folder):
        if half_written.name.startswith(TEMPORARY_PREFIX) and half_written.is_file():
            remove(half_written)
    # A filter or the filling may still fail, so those come before an earlier result is touched.
    Wanted.of(model, listing)
    with writing_filled(model, table, folder) if table else nullcontext(folder / "top.parquet") as written:
        work.begin_writing()
        for outdated in (folder / "summary.json", folder / "report.html", *earlier_tables - {written}):
            remove(outdated)
        model.save(folder / "model", overwrite=True)
        if not table:
            recommend(model, written, overwrite=True, **listing.given())
    return written


def _earlier_tables(folder: Location, wide: bool) -> set[Location]:
    """Return the table that an earlier result has. A filled one has no mark of ours, so only its summary tells."""
    has_summary = (folder / "summary.json").is_file()
    ours = {folder / read_summary(folder).get("table", "top.parquet")} if has_summary else set()
    for name in FILLED_NAMES if wide and not was_writing(folder, folder) else ():
        if (folder / name).exists() and folder / name not in ours:
            raise InputError(
                f"{folder / name} exists and is not sparsemc's, so it is left alone. Choose another path."
            )
    return ours


def _is_result(folder: Location) -> bool:
    model, marks = folder / "model", {"summary.json": b'"sparsemc":', "report.html": b'content="sparsemc '}
    is_ours = MODEL.is_at(model) or (model.is_dir() and is_vacant(model))
    return is_ours and all(
        mark in (folder / name).read_bytes() for name, mark in marks.items() if (folder / name).is_file()
    )
