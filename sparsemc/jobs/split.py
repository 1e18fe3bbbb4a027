"""Writing the two sides of a split as tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.evaluation.splits import split
from sparsemc.figures import Figures
from sparsemc.ingestion.excerpts import Excerpt
from sparsemc.ingestion.listing import expand
from sparsemc.jobs.workspace import workspace
from sparsemc.matrix.ids import spelling_runs
from sparsemc.matrix.matrix import Matrix
from sparsemc.store.locations import Address, locate
from sparsemc.store.tables import TableFile


def write_split(data: Any, train: Address, test: Address, overwrite: bool, **options: Any) -> Figures:
    if locate(train).resolve() == locate(test).resolve():
        raise InputError("--train and --test must be two files.")
    sources = {
        source.path.resolve()
        for one in (data if isinstance(data, list) else [data])
        for source in expand(one)
        if isinstance(source, Excerpt)
    }
    if sources & {locate(train).resolve(), locate(test).resolve()}:
        raise InputError("--train and --test must not be among the input files.")
    files = [TableFile(path, ["row", "col"], overwrite) for path in (train, test)]
    with workspace(files[0].path, files[0].path.parent):
        lines = [
            file.write(entry_tables(side)) for file, side in zip(files, split(data, **options), strict=True)
        ]
    return Figures(train=lines[0], test=lines[1])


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
