"""Erasing ids from a home's store and from its copies of files set aside."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.build.segments import segment_arrays, segment_ids, write_segment
from sparsemc.ingestion.slices import Banned
from sparsemc.matrix.passes import each, run_pass
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Part
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import Segment, Snapshot, Transaction
from sparsemc.store.tables import TableFile


def erased_segments(transaction: Transaction, old: Snapshot, rows: Array, cols: Array) -> Snapshot:
    """Return the log without the rows and columns that these masks mark. Its blocks are still to be built."""
    if rows.all() or cols.all():
        raise InputError("That would forget everything. Remove the home instead.")
    firsts = np.cumsum([(0, 0), *((segment.new_rows, segment.new_cols) for segment in old.segments)], axis=0)
    orders = [(segment, transaction.name(k), firsts[k]) for k, segment in enumerate(old.segments)]
    positions = [np.where(gone, -1, np.cumsum(~gone) - 1).astype(np.int32) for gone in (rows, cols)]
    segments = run_pass(_erase, each(orders), transaction.root, positions)
    return dataclasses.replace(old, segments=tuple(segments), blocks=())


def _erase(order: tuple[Segment, str, Array], root: Location, positions: list[Array]) -> Segment:
    segment, name, firsts = order
    arrays = segment_arrays(root, segment)
    arrays |= {side: new[arrays[side]] for side, new in zip(("row", "col"), positions, strict=True)}
    keep = (arrays["row"] >= 0) & (arrays["col"] >= 0)
    row_ids, col_ids = (
        ids.filter(new[first : first + len(ids)] >= 0)
        for ids, new, first in zip(segment_ids(root, segment), positions, firsts, strict=True)
    )
    kept = {side: array[keep] for side, array in arrays.items()}
    return write_segment(
        root, name, (segment.source, segment.part), kept, row_ids, col_ids, segment.event_types
    )


def erased_copy(home: Home, part: Part, banned: Banned) -> Part:
    """Return a part whose copy, if it has one, lacks the ids: on either side, if its columns may be swapped."""
    if not part.copy:
        return part

    def kept(table: pa.Table) -> pa.Table:
        row, col = table["row"].combine_chunks(), table["col"].combine_chunks()
        allowed = banned.allows(row, col)
        return table.filter(allowed & banned.allows(col, row) if part.is_swapped else allowed)

    with (
        (home.root / "aside" / part.copy).open("rb") as file,
        home.adding("aside", part.name, ".parquet") as path,
    ):
        copy = pq.ParquetFile(file)
        tables = (kept(copy.read_row_group(group)) for group in range(copy.num_row_groups))
        lines = TableFile(path, [], overwrite=False).write(tables)
    return dataclasses.replace(part, copy=path.name, lines=lines)
