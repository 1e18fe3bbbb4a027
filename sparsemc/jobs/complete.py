"""The main job: ingest, diagnose, validate, fit, and write the results."""

import logging
import time
from contextlib import nullcontext
from typing import Any

from sparsemc.errors import InputError
from sparsemc.evaluation.evaluate import evaluate
from sparsemc.evaluation.splits import FEWEST_TO_VALIDATE, SplitBy, held_out_share, random_split, time_split
from sparsemc.execution.progress import timing
from sparsemc.figures import Figures
from sparsemc.ingestion.reading import Reading, split_options
from sparsemc.jobs.filled_file import FILLED_NAMES, fillable, writing_filled
from sparsemc.jobs.recommend import recommend
from sparsemc.jobs.summary import costs, describe, read_summary, write_summary
from sparsemc.jobs.workspace import was_writing, workspace
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.checkpoints import Checkpoints
from sparsemc.methods.driver import as_method, checkpoints_of, planned, run
from sparsemc.methods.method import Method, Settings
from sparsemc.methods.plan import reading_for
from sparsemc.methods.trend import half_lives
from sparsemc.model.recommending import check_top
from sparsemc.pattern.diagnosis import diagnosis
from sparsemc.store.files import TEMPORARY_PREFIX, check_replaceable, is_vacant, members, remove
from sparsemc.store.formats import MODEL
from sparsemc.store.locations import Address, Location, locate
from sparsemc.store.tables import TableFile

log = logging.getLogger(__name__)


def complete(
    inputs: Any,
    out: Address,
    *,
    top: int = 10,
    split: SplitBy | None = None,
    method: Method | str = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> Figures:
    """Write `model`, `top.parquet`, `report.html` and `summary.json` in the folder `out`, and return the summary.

    With `wide=True`, the filled table takes the place of `top.parquet`.

    `split` is how entries are held out to validate: by default by time for events and counts that have
    times, and otherwise at random. `options` are those of `ingest` and of the method. Other files
    in `out` are never touched.
    """
    started, folder, settings = time.monotonic(), locate(out), Settings(seed, tol, max_iter)
    reading, method_options = split_options(options)
    method = as_method(method, method_options)
    check_replaceable(folder, "result", _is_result, overwrite or was_writing(folder, folder))
    TableFile(folder / "top.parquet", [], overwrite=True)
    check_top(top)
    earlier_tables = _earlier_tables(folder, wide=bool(reading.get("wide")))
    with workspace(folder, folder) as work, timing() as stages:
        # Made once, because standard input can be read only once.
        table = fillable(inputs, Reading.among(reading)) if reading.get("wide") else None
        with reading_for(method):
            data = work.matrix(table or inputs, reading)
        with planned(method, data) as method:
            checkpoints = checkpoints_of(work.checkpoints, data, method, settings, split, afresh=overwrite)
            pattern = checkpoints.remember("diagnosis", lambda: Figures(diagnosis(data, seed)))
            validation = checkpoints.remember(
                "validation", lambda: _validate(method, data, settings, split, checkpoints.part("held-out"))
            )
            model = run(method, data, settings, checkpoints.part("final"))
            for half_written in members(folder):
                if half_written.name.startswith(TEMPORARY_PREFIX) and half_written.is_file():
                    remove(half_written)
            # Filling may still fail, so it is staged before an earlier result is touched.
            with (
                writing_filled(model, table, folder)
                if table
                else nullcontext(folder / "top.parquet") as lists
            ):
                work.begin_writing()
                for outdated in (folder / "summary.json", folder / "report.html", *earlier_tables - {lists}):
                    remove(outdated)
                model.save(folder / "model", overwrite=True)
                if not table:
                    recommend(model, lists, top=top, overwrite=True)
            summary = Figures(
                describe(data, model, top), diagnosis=pattern, validation=validation, table=lists.name
            )
        summary |= costs(stages, time.monotonic() - started)
        write_summary(folder, summary)
    return summary


def _earlier_tables(folder: Location, wide: bool) -> set[Location]:
    """Return the table that an earlier result has. A filled one has no mark of ours, so only its summary tells."""
    ours = (
        {folder / read_summary(folder).get("table", "top.parquet")}
        if (folder / "summary.json").is_file()
        else set()
    )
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


def _validate(
    method: Method, data: Matrix, settings: Settings, split: SplitBy | None, checkpoints: Checkpoints
) -> Figures | None:
    """Fit without some entries, and measure the fit on them."""
    if split not in (None, "random", "time"):
        raise InputError(f"--split must be random or time, not {split!r}.")
    by_time = split == "time" or (
        split is None and (data.kind != "values" or method.needs_times) and len(half_lives(data)) > 0
    )
    if by_time:
        train, held = time_split(data, held_out_share(data) / 2)
    else:
        # Entries drawn at random are as old as the rest, so a trend could only mislead about them.
        train, held = random_split(
            data if method.needs_times else data.through(data.view), held_out_share(data), settings.seed
        )
    if held.entries < FEWEST_TO_VALIDATE or not train.entries:
        log.warning("There are too few entries to hold some out, so the model is not validated.")
        return None
    try:
        found = evaluate(run(method, train, settings, checkpoints, "to validate"), held)
        return Figures(split="time" if by_time else "random", **found)
    except InputError as error:
        log.warning("The model is not validated. With some entries held out: %s", error)
        return None
