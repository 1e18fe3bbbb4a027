"""Holding entries out, as two matrices or two files."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.api.inputs import INPUT_OPTIONS, as_matrix
from sparsemc.api.workspace import workspace
from sparsemc.errors import InputError
from sparsemc.evaluation.splits import SplitBy, random_split, time_split
from sparsemc.ingestion.listing import expand
from sparsemc.ingestion.slices import FileSlice
from sparsemc.linalg.limits import Seed
from sparsemc.matrix.ids import spelling_runs
from sparsemc.matrix.matrix import Matrix
from sparsemc.options import option, takes
from sparsemc.store.files import Output
from sparsemc.store.locations import Address, locate
from sparsemc.store.tables import TableFile
from sparsemc.summaries import Summary


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Seed):
    heading = "Options"

    share: float = option(0.1, "The share to test on.", above=0, most=0.999)
    by: SplitBy = option("random", "Draw those at random, or take the latest lines.")


@takes(SplitOptions, *INPUT_OPTIONS)
def split(data: Any, share: float | None = None, **options: Any) -> tuple[Matrix, Matrix]:
    """Return entries to train on, and `share` of them to test on: at random, or the latest by time."""
    own, matrix = SplitOptions.among(options | {"share": share}), as_matrix(data, options)
    return time_split(matrix, own.share) if own.by == "time" else random_split(matrix, own.share, own.seed)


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
        lines = [file.write(entry_tables(side)) for file, side in zip(files, sides, strict=True)]
    return Summary(train=lines[0], test=lines[1])


def entry_tables(data: Matrix) -> Iterator[pa.Table]:
    """Yield one line a cell, under names from which `ingest` tells values from counts again."""
    for start, block in (data.timed or data.view).blocks():
        rows = block.per_entry(np.arange(start, start + block.rows))
        for run in spelling_runs(len(rows), data.row_ids, data.col_ids):
            columns = {"row": data.row_ids.take(rows[run]), "col": data.col_ids.take(block.indices[run])}
            columns["value" if data.kind == "values" else "count"] = block.data[run].astype(np.float64)
            if data.timed:
                columns["time"] = pa.array(block.times[run], from_pandas=True)
            yield pa.table(columns)
