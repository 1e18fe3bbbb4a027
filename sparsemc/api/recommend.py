"""Top-k lists, as a table or streamed to a file."""

import itertools
import os
from typing import Any

import pyarrow as pa

from sparsemc.api.delivery import Destination, deliver
from sparsemc.api.model import Model, as_model, check_to_or_all, with_lists_read
from sparsemc.errors import InputError
from sparsemc.ingestion.reading import Reading
from sparsemc.matrix.ids import as_id_array
from sparsemc.options import Several, takes
from sparsemc.serving.batches import serving
from sparsemc.serving.list_files import LIST_COLUMNS, with_progress, write_parts
from sparsemc.serving.listing import Filter, Listing
from sparsemc.serving.similar import SIMILAR_COLUMNS, all_with_progress, similar_columns
from sparsemc.store.files import Output
from sparsemc.store.locations import Address, Remote, locate
from sparsemc.summaries import Summary


@takes(Listing, Output, Reading)
def recommend(
    model: Model | Address,
    out: Destination = None,
    *,
    rows: Several = None,
    given: Several = None,
    history: Any = None,
    append: bool = False,
    **options: Any,
) -> "pa.Table | Summary":
    """Return the table of `Model.recommend`, or stream it to `out` and return its length.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        out: A .csv or .parquet file, or a folder (a name without a suffix) in which the workers write parts.
        rows: A row id. By default all rows, or all of a history's.
        given: A column id that a visitor has taken, oldest first. With rows, it is added to their histories.
        history: A file of entries. Its rows are folded in from them, without a refit.
        append: Add the history to what the model knows of a row, where it would take its place.
    """
    fitted, overwrite = as_model(model), Output.among(options).overwrite
    if history is None and (options.get("row"), options.get("col")) != (None, None):
        raise InputError("--row and --col name the columns of a --history. Choose rows with --for.")
    if append and history is None:
        raise InputError("--append goes with a --history.")
    if given is not None and history is not None:
        raise InputError("Give --given or --history, not both.")
    listing = Listing.among(with_lists_read(fitted, options))
    if isinstance(out, str | os.PathLike | Remote) and not locate(out).suffix:
        if rows is not None or history is not None or given is not None:
            raise InputError("A folder of parts is for all of a model's rows. Name a .csv or .parquet file.")
        with serving(fitted):
            folder = locate(out).absolute()
            return Summary(lines=write_parts(fitted, folder, listing, overwrite), out=str(folder))
    ids = None if rows is None else as_id_array(rows, "Row ids")
    asked = [(fitted, ids)]
    if history is not None:
        asked = _shared_out(
            ids, fitted.fold_in(history, append=append, **Reading.among(options).given()), fitted
        )
    with serving(fitted):
        return deliver(with_progress(asked, listing, given), out, LIST_COLUMNS, overwrite)


def _shared_out(rows: pa.Array | None, folded: Model, fitted: Model) -> list[tuple[Model, pa.Array | None]]:
    """Give each run of the rows to the model that knows it best."""
    if rows is None or not len(rows):
        return [(folded, rows)]
    runs = itertools.groupby(range(len(rows)), (folded.row_ids.positions(rows) >= 0).__getitem__)
    return [(folded if is_folded else fitted, rows.take(list(run))) for is_folded, run in runs]


@takes(Filter, Output)
def similar(
    model: Model | Address, to: Several = None, out: Destination = None, *, all: bool = False, **options: Any
) -> "pa.Table | Summary":
    """Return the table of `Model.similar`, or write it to `out`.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        to: A column id.
        out: A .csv or .parquet file.
        all: In place of some columns' lists, make every column's.
    """
    check_to_or_all(to, all)
    fitted = as_model(model)
    asked = Filter.among(with_lists_read(fitted, options))
    with serving(fitted):
        tables = all_with_progress(fitted, asked) if all else similar_columns(fitted, to, asked)
        return deliver(tables, out, SIMILAR_COLUMNS, Output.among(options).overwrite)
