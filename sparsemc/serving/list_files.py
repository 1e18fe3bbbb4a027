"""Many rows' lists on their way to a file, or to a folder of parts that the workers write."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.execution.progress import stage, stage_of_passes
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.passes import each, run_pass
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.batches import in_batches, lines_at_once
from sparsemc.serving.list_tables import ListFormat
from sparsemc.serving.listing import Listing
from sparsemc.serving.recommending import Prepared, Wanted, recommendations
from sparsemc.serving.scorer import Columns, Rows
from sparsemc.store.files import check_visible, replacing
from sparsemc.store.locations import Location
from sparsemc.store.tables import table_parts, write_parquet

log = logging.getLogger(__name__)

LIST_COLUMNS = ("row", "rank", "col", "score")


def with_progress(
    asked: Sequence[tuple[FittedModel, pa.Array | None]], listing: Listing, given: Any = None
) -> Iterator[pa.Table]:
    """Yield the lists of each model's rows, or of all its rows for None."""
    wanted = sum(model.shape[0] if rows is None else len(rows) for model, rows in asked)
    done = popular = 0
    with stage("Recommending") as update:
        for model, rows in asked:
            for table in recommendations(model, rows, listing, given):
                yield table
                bases = table["basis"].filter(pc.equal(table["rank"], 1))
                done += len(bases)
                popular += pc.sum(pc.equal(bases, "popularity")).as_py() or 0
                update(done / max(wanted, 1), f"{done:,} row" + "s" * (done != 1))
    if popular:
        log.warning("Rows with no entries in the model, which got the popular columns: %s.", f"{popular:,}")


def write_parts(model: FittedModel, folder: Location, listing: Listing, overwrite: bool) -> int:
    """Return the lines written."""
    bounds, ids = model.seen.bounds, model.row_ids.to_arrow()
    prepared = Prepared.of(model, listing)
    sides, wanted, shown = prepared.sides, prepared.wanted, prepared.shown
    # Copied, or each slice would travel with all the ids.
    rows = each([pa.concat_arrays([ids[start:stop]]) for start, stop in itertools.pairwise(bounds.tolist())])
    with stage_of_passes("Recommending", 1), table_parts(folder, len(bounds) - 1, overwrite) as files:
        at_once = lines_at_once(model, shown.line_bytes) // current_runtime().executor.worker_threads()
        own_rows = sides.rows.only(range(len(files)))
        return sum(run_pass(_write_part, own_rows, sides.columns, rows, each(files), wanted, shown, at_once))


def _write_part(
    rows: Rows,
    columns: Columns,
    ids: pa.Array,
    file: Location,
    wanted: Wanted,
    shown: ListFormat,
    at_once: int,
) -> int:
    tables = (
        shown.table("row", ids[part], wanted.lists(rows.take(np.arange(part.start, part.stop)), columns))
        for part in in_batches(len(ids), wanted.top * (1 + wanted.reasons), at_once)
    )
    check_visible(file.parent)
    with replacing(file) as staged, staged.open("wb") as stream:
        return write_parquet(tables, stream)
