"""The main job: ingest, diagnose, validate, fit, and write the results."""

import dataclasses
import json
import logging
import os
import time
from pathlib import Path
from typing import Any

from sparsemc import __version__
from sparsemc.errors import InputError
from sparsemc.evaluation.evaluate import evaluate
from sparsemc.evaluation.splits import SplitBy, held_out_share, random_split, time_split
from sparsemc.figures import Figures
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.ingestion.reading import Reading
from sparsemc.jobs.recommend import recommend
from sparsemc.jobs.scratch import scratch_in
from sparsemc.matrix.matrix import Matrix
from sparsemc.methods.driver import as_method, run
from sparsemc.methods.method import Method, Settings
from sparsemc.methods.trend import half_lives
from sparsemc.model.recommending import check_top
from sparsemc.pattern.diagnosis import diagnose
from sparsemc.store.files import check_replaceable, replacing
from sparsemc.store.formats import MODEL
from sparsemc.store.tables import TableFile

log = logging.getLogger(__name__)

_READING = {"kind", "duplicates", *(field.name for field in dataclasses.fields(Reading))}
_FEWEST_TO_VALIDATE = 10


def complete(
    inputs: Any,
    out: str | os.PathLike[str],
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
    """Write `model`, `top.parquet` and `summary.json` in the folder `out`, and return the summary.

    `split` is how entries are held out to validate: by default by time for events and counts that have
    times, and otherwise at random. `options` are those of `ingest` and of the method. Other files
    in `out` are never touched.
    """
    started, folder, settings = time.monotonic(), Path(out), Settings(seed, tol, max_iter)
    method = as_method(method, {name: option for name, option in options.items() if name not in _READING})
    check_replaceable(folder, "result", _is_result, overwrite)
    TableFile(folder / "top.parquet", [], overwrite)
    check_top(top)
    with scratch_in(folder):
        data = as_matrix(inputs, **{name: option for name, option in options.items() if name in _READING})
        diagnosis = diagnose(data, seed=seed)
        validation = _validate(method, data, settings, split)
        model = run(method, data, settings)
        model.save(folder / "model", overwrite=overwrite)
        recommend(model, folder / "top.parquet", top=top, overwrite=overwrite)
        summary = Figures(
            data.summary(),
            **{
                name: figure
                for name, figure in model.summary().items()
                if name not in ("rows", "cols", "entries")
            },
            diagnosis=Figures(diagnosis),
            validation=validation,
            seconds=round(time.monotonic() - started, 2),
            sparsemc=__version__,
        )
        with replacing(folder / "summary.json") as staged:
            staged.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")
    return summary


def _is_result(folder: Path) -> bool:
    summary = folder / "summary.json"
    return MODEL.is_at(folder / "model") and (not summary.exists() or b'"sparsemc":' in summary.read_bytes())


def _validate(method: Method, data: Matrix, settings: Settings, split: SplitBy | None) -> Figures | None:
    """Fit without some entries, and measure the fit on them."""
    if split not in (None, "random", "time"):
        raise InputError(f"--split must be random or time, not {split!r}.")
    by_time = split == "time" or (split is None and data.kind != "values" and len(half_lives(data)) > 0)
    if by_time:
        train, held = time_split(data, held_out_share(data) / 2)
    else:
        # Entries drawn at random are as old as the rest, so a trend could only mislead about them.
        train, held = random_split(
            data if method.needs_times else data.through(data.view), held_out_share(data), settings.seed
        )
    if held.entries < _FEWEST_TO_VALIDATE or not train.entries:
        log.warning("There are too few entries to hold some out, so the model is not validated.")
        return None
    try:
        found = evaluate(run(method, train, settings, purpose="to validate"), held)
        return Figures(split="time" if by_time else "random", **found)
    except InputError as error:
        log.warning("The model is not validated. With some entries held out: %s", error)
        return None
