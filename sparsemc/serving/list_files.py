"""Many rows' lists on their way to a file, or to a folder of parts that the workers write."""

import itertools
import logging
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.execution.progress import stage
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.passes import each, run_pass
from sparsemc.model.fitted import FittedModel
from sparsemc.serving.batches import in_batches, lines_at_once
from sparsemc.serving.recommending import ListFormat, Listing, block_lists, list_maker, recommendations
from sparsemc.serving.scorer import Scorer
from sparsemc.store.files import replacing
from sparsemc.store.locations import Location
from sparsemc.store.tables import table_parts, write_parquet

log = logging.getLogger(__name__)

LIST_COLUMNS = ("row", "rank", "col", "score")


def with_progress(
    asked: Sequence[tuple[FittedModel, pa.Array | None]], listing: Listing
) -> Iterator[pa.Table]:
    """Yield the lists of each model's rows, or of all its rows for None."""
    wanted = sum(model.shape[0] if rows is None else len(rows) for model, rows in asked)
    done = popular = 0
    with stage("Recommending") as update:
        for model, rows in asked:
            for table in recommendations(model, rows, listing):
                yield table
                bases = table["basis"].filter(pc.equal(table["rank"], 1))
                done += len(bases)
                popular += pc.sum(pc.not_equal(bases, "model")).as_py() or 0
                update(done / max(wanted, 1), f"{done:,} rows")
    if popular:
        log.warning("Rows with no entries in the model, which got the popular columns: %s.", f"{popular:,}")


def write_parts(model: FittedModel, folder: Location, listing: Listing, overwrite: bool) -> int:
    """Return the lines written."""
    bounds, ids = model.seen.bounds, model.row_ids.to_arrow()
    scorers, list_format = list_maker(model, bounds, listing)
    # Copied, or each slice would travel with all the ids.
    rows = each([pa.concat_arrays([ids[start:stop]]) for start, stop in itertools.pairwise(bounds.tolist())])
    with stage("Recommending"), table_parts(folder, len(bounds) - 1, overwrite) as files:
        at_once = lines_at_once(model) // current_runtime().executor.worker_threads()
        return sum(run_pass(_write_part, scorers, rows, each(files), list_format, at_once))


def _write_part(scorer: Scorer, ids: pa.Array, file: Location, list_format: ListFormat, at_once: int) -> int:
    batches = (np.arange(part.start, part.stop) for part in in_batches(len(ids), list_format.top, at_once))
    tables = (
        list_format.table(ids.take(rows), *block_lists(scorer, rows, list_format.top)) for rows in batches
    )
    with replacing(file) as staged, staged.open("wb") as stream:
        return write_parquet(tables, stream)
