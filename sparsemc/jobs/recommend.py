"""Top-k lists, streamed to a file."""

import itertools
import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.execution.runtime import current_runtime
from sparsemc.figures import Figures
from sparsemc.ingestion.id_lists import read_id_list
from sparsemc.jobs.delivery import Destination, deliver
from sparsemc.matrix.ids import as_id_array
from sparsemc.matrix.passes import each, run_pass
from sparsemc.model.catalogue import Lister
from sparsemc.model.model import Model, as_model
from sparsemc.model.recommending import Order, Wording, block_lists, list_maker, recommendations
from sparsemc.model.serving import serving
from sparsemc.model.waves import in_waves, lines_at_once
from sparsemc.store.files import replacing
from sparsemc.store.locations import Address, Location, Remote, locate
from sparsemc.store.tables import table_parts, write_parquet

log = logging.getLogger(__name__)


def recommend(
    model: Model | Address,
    out: Destination = None,
    *,
    top: int = 10,
    rows: Any = None,
    by: Order | None = None,
    include_seen: bool = False,
    allow: Any = None,
    deny: Any = None,
    history: Any = None,
    overwrite: bool = False,
    **reading: Any,
) -> "pa.Table | Figures":
    """Return the table of `Model.recommend`, or stream it to `out` and return its length.

    Args:
        out: A file, or a folder (a name without a suffix) in which the workers write Parquet parts themselves.
        allow, deny: Column ids, or a file of them.
        history: Entries of rows to fold in, with options in `reading`. Without `rows`, those are the rows.
    """
    fitted = as_model(model)
    choices = top, by, include_seen, *_lists(fitted, allow, deny)
    if isinstance(out, str | os.PathLike | Remote) and not locate(out).suffix:
        if rows is not None or history is not None:
            raise InputError("A folder of parts is for all of a model's rows. Name a .csv or .parquet file.")
        with serving(fitted):
            return _write_parts(fitted, locate(out).absolute(), overwrite, *choices)
    asked = [(fitted, None if rows is None else as_id_array(rows, "Row ids"))]
    if history is not None:
        asked = _shared_out(asked[0][1], fitted.fold_in(history, **reading), fitted)

    def tables() -> Iterator[pa.Table]:
        wanted, done, popular = (
            sum(source.shape[0] if ids is None else len(ids) for source, ids in asked),
            0,
            0,
        )
        with stage("Recommending") as update:
            for table in itertools.chain.from_iterable(recommendations(*part, *choices) for part in asked):
                yield table
                bases = table["basis"].filter(pc.equal(table["rank"], 1))
                done, popular = (
                    done + len(bases),
                    popular + (pc.sum(pc.not_equal(bases, "model")).as_py() or 0),
                )
                update(done / max(wanted, 1), f"{done:,} rows")
        if popular:
            log.warning(
                "Rows with no entries in the model, which got the popular columns: %s.", f"{popular:,}"
            )

    with serving(fitted):
        return deliver(tables(), out, ["row", "rank", "col", "score"], overwrite)


def _write_parts(model: Model, folder: Location, overwrite: bool, *choices: Any) -> Figures:
    bounds, ids = model.seen.bounds, model.row_ids.to_arrow()
    source, wording = list_maker(model, bounds, *choices)
    # Copied, or each slice would travel with all the ids.
    rows = each([pa.concat_arrays([ids[start:stop]]) for start, stop in itertools.pairwise(bounds.tolist())])
    with stage("Recommending"), table_parts(folder, len(bounds) - 1, overwrite) as files:
        at_once = lines_at_once(model) // current_runtime().executor.worker_threads()
        lines = run_pass(_write_part, source, rows, each(files), wording, at_once)
    return Figures(lines=sum(lines), out=str(folder))


def _write_part(lister: Lister, ids: pa.Array, file: Location, wording: Wording, at_once: int) -> int:
    waves = (np.arange(part.start, part.stop) for part in in_waves(len(ids), wording.top, at_once))
    with replacing(file) as staged, staged.open("wb") as stream:
        return write_parquet(
            (wording.table(ids.take(rows), *block_lists(lister, rows, wording.top)) for rows in waves), stream
        )


def _shared_out(rows: pa.Array | None, folded: Model, fitted: Model) -> list[tuple[Model, pa.Array | None]]:
    """Give each run of the rows to the model that knows it best."""
    if rows is None or not len(rows):
        return [(folded, rows)]
    runs = itertools.groupby(range(len(rows)), (folded.row_ids.positions(rows) >= 0).__getitem__)
    return [(folded if is_folded else fitted, rows.take(list(run))) for is_folded, run in runs]


def similar(
    model: Model | Address,
    to: Any,
    out: Destination = None,
    *,
    top: int = 10,
    allow: Any = None,
    deny: Any = None,
    overwrite: bool = False,
) -> "pa.Table | Figures":
    """Return the table of `Model.similar`, or write it to `out`. `allow` and `deny` may be files."""
    fitted = as_model(model)
    allow, deny = _lists(fitted, allow, deny)
    return deliver(
        [fitted.similar(to, top, allow=allow, deny=deny)], out, ["to", "rank", "col", "score"], overwrite
    )


def _lists(model: Model, *lists: Any) -> tuple[Any, Any]:
    allow, deny = (None if ids is None else read_id_list(ids, model.col_ids) for ids in lists)
    return allow, deny
