"""Erasing ids from a home's store and from its copies of files set aside."""

import dataclasses
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.slices import Banned
from sparsemc.nights.contents import arranged
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.lines.edits import edited
from sparsemc.nights.redaction import without_ids
from sparsemc.store.snapshots import Snapshot, Transaction
from sparsemc.store.tables import TableFile


def erased_lines(
    home: Home, transaction: Transaction, ledger: Ledger, gone: Sequence[Array]
) -> tuple[Ledger, Snapshot]:
    """Return the ledger and the store without the rows and columns that two masks mark."""
    old, stored, counted = home.snapshot, home.lines(ledger.stored), home.holdings().counted
    assert old is not None
    if any(side.all() for side in gone):
        raise InputError("That would forget everything. Remove the home instead.")
    segments, erased = edited(
        transaction, old.segments, {s.number for s in old.segments}, stored, counted, gone
    )
    parts = tuple(dataclasses.replace(p, size=len(home.lines(p.holds) - erased)) for p in ledger.parts)
    ledger = dataclasses.replace(ledger, parts=parts, stored=home.record(stored - erased))
    window = ledger.current.choices.window if ledger.current else None
    return ledger, arranged(transaction, dataclasses.replace(old, blocks=()), segments, ledger, window, {})


def erased_part(home: Home, part: Part, banned: Banned) -> Part:
    """Return a part without the ids in its text or its copy: on either side, if its columns may be swapped."""
    part = dataclasses.replace(
        part, path=without_ids(part.path, banned.keys), reason=without_ids(part.reason, banned.keys)
    )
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
