"""Holding entries out, as two matrices or two files."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.advice import worded
from sparsemc.api.inputs import INPUT_OPTIONS, as_matrix
from sparsemc.api.workspace import workspace
from sparsemc.errors import InputError
from sparsemc.evaluation.splits import SplitBy, require_times, split_after, split_by
from sparsemc.execution.progress import stage
from sparsemc.fitting.trend import time_span
from sparsemc.ingestion.build.lines import typed_lines
from sparsemc.ingestion.listing import expand
from sparsemc.ingestion.slices import FileSlice
from sparsemc.ingestion.times import readable_seconds
from sparsemc.linalg.limits import Seed
from sparsemc.matrix.ids import spelling_runs
from sparsemc.matrix.matrix import Matrix
from sparsemc.options import option, takes
from sparsemc.store.files import Output
from sparsemc.store.locations import Address, locate
from sparsemc.store.tables import TableFile
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

_SHARE = 0.1
_AT_RANDOM = (
    "The entries have times, and are split at random. Lists are tuned for what comes next, so judge them with "
    "`--by time`, or else fit with `--split random`."
)


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Seed):
    heading = "Options"

    share: float | None = option(None, f"The share to test on. By default {_SHARE}.", above=0, most=0.999)
    by: SplitBy | None = option(
        None, "Draw those at random (the default), or take the latest lines, or each row's last."
    )
    at: Any = option(None, "Test on the lines from this time on, such as 2024-05-01.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._allow_one_of("at", "share")
        if self.at is not None and self.by not in (None, "time"):
            raise InputError(f"--at splits by time, so it does not go with `--by {self.by}`.")
        if self.share is not None and self.by == "last":
            raise InputError("`--by last` takes each row's last lines, so it has no --share.")


@takes(SplitOptions, *INPUT_OPTIONS)
def split(data: Any, share: float | None = None, **options: Any) -> tuple[Matrix, Matrix]:
    """Return entries to train on, and others to test on: at random, the latest, or each row's last."""
    own, matrix = SplitOptions.among(options | {"share": share}), as_matrix(data, options)
    if own.at is not None or own.by in ("time", "last"):
        require_times(matrix)
    if own.at is None and own.by is None and time_span(matrix):
        log.warning(worded(_AT_RANDOM))
    if own.at is None:
        sides = split_by(own.by or "random", matrix, own.share or _SHARE, own.seed)
        if own.by in ("time", "last") and not sides[1].entries:
            raise InputError(
                f"No line is later than the others that it is set against, so `--by {own.by}` has none to test on."
            )
        return sides
    (moment,) = readable_seconds([str(own.at)])
    if np.isnan(moment):
        raise InputError(f"--at must be a time like 2024-05-01 or 2024-05-01T12:00, and not {own.at!r}.")
    sides = split_after(matrix, float(np.nextafter(moment, -np.inf)))
    if not all(side.entries for side in sides):
        raise InputError(f"No line is {'at or after' if sides[0].entries else 'before'} --at {own.at}.")
    return sides


@takes(SplitOptions, Output, *INPUT_OPTIONS)
def write_split(data: Any, *, train: Address, test: Address, **options: Any) -> Summary:
    """Split entries into two files.

    Args:
        data: A store, or input files.
        train: A .csv or .parquet file.
        test: Another.
    """
    overwrite = options.pop("overwrite", False)
    if locate(train).resolve() == locate(test).resolve():
        raise InputError("--train and --test must be two files.")
    named = [source for one in (data if isinstance(data, list) else [data]) for source in expand(one)]
    sources = {source.path.resolve() for source in named if isinstance(source, FileSlice)}
    if sources & {locate(train).resolve(), locate(test).resolve()}:
        raise InputError("--train and --test must not be among the input files.")
    files = [TableFile(path, ["row", "col"], overwrite) for path in (train, test)]
    with workspace(files[0].path, files[0].path.parent):
        sides = split(data, **options)
        with stage("Writing the two files"):
            lines = [file.write(entry_tables(side)) for file, side in zip(files, sides, strict=True)]
    return Summary(train=lines[0], test=lines[1])


def entry_tables(data: Matrix) -> Iterator[pa.Table]:
    """Yield one line a cell, or where events have types, every line. `ingest` tells their kind again by the names."""
    types = list(data.snapshot.event_weights)
    for start, block in (typed_lines(data) if types else data.timed or data.view).blocks():
        rows = block.per_entry(np.arange(start, start + block.rows))
        for run in spelling_runs(len(rows), data.row_ids, data.col_ids):
            columns = {"row": data.row_ids.take(rows[run]), "col": data.col_ids.take(block.indices[run])}
            if types:
                columns["event"] = pa.array(types).take(block.beside["event"][run])
            if not types or data.kind != "events":
                columns["value" if data.kind == "values" else "count"] = block.data[run].astype(np.float64)
            if data.timed:
                columns["time"] = pa.array(block.times[run], from_pandas=True)
            yield pa.table(columns)
