"""A matrix's log in blocks, with every repeat of a cell and its time."""

import numpy as np

from sparsemc.execution.cache import Lease
from sparsemc.execution.runtime import current_runtime, using_scratch
from sparsemc.ingestion.sorting import lines_by_row, sort_log
from sparsemc.matrix.block import Block, StoredBlock
from sparsemc.matrix.matrix import Matrix, per_matrix
from sparsemc.matrix.view import View
from sparsemc.store.files import ScratchFolder
from sparsemc.store.snapshots import Transaction


@per_matrix
def every_line(data: Matrix) -> View:
    """Return the lines of the matrix's own cells, so a split holds for them too. A column may repeat in a row."""
    (rows, cols), bounds, since = data.shape, data.view.bounds, data.snapshot.since
    segments = [segment for segment in data.snapshot.segments if not segment.retired]
    scratch, lease = ScratchFolder(current_runtime().scratch), Lease()
    lines = segments, lines_by_row(data.path, segments, rows, since), cols
    with using_scratch(scratch.path):
        records = sort_log(
            Transaction(data.path, ""),
            None,
            *lines,
            "all",
            fixed_bounds=bounds,
            since=since,
            folder=scratch.path,
        )
    pieces = [
        StoredBlock(scratch.path / r.name, r.rows, cols, r.entries, lease.family, k, ("time",) * r.has_time)
        for k, r in enumerate(records)
    ]
    view = View(pieces, bounds, cols, np.array([record.entries for record in records]), (scratch, lease))
    return view.derive(_in_cells, data.view.without_values(), filters=True)


def _in_cells(lines: Block, cells: Block) -> Block:
    rows = np.arange(lines.rows)
    own, wanted = lines.cell_keys(rows), np.append(cells.cell_keys(rows), np.iinfo(np.int64).max)
    return lines.where(wanted[np.searchsorted(wanted, own)] == own)
