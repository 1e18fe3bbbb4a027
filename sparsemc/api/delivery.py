"""Where a job's table goes: to a file, to a stream as CSV, or back to the caller."""

import os
from collections.abc import Iterable, Sequence
from typing import BinaryIO, TypeAlias

import pyarrow as pa

from sparsemc.store.locations import Address, Remote
from sparsemc.store.tables import TableFile, write_csv
from sparsemc.summaries import Summary

Destination: TypeAlias = Address | BinaryIO | None


def deliver(
    tables: Iterable[pa.Table], out: Destination, first_columns: Sequence[str], overwrite: bool
) -> "pa.Table | Summary":
    """Return the table if there is no `out`. Otherwise stream it there, and return how many lines it has."""
    if out is None:
        return pa.concat_tables(tables)
    if isinstance(out, str | os.PathLike | Remote):
        return Summary(lines=TableFile(out, first_columns, overwrite).write(tables), out=str(out))
    return Summary(lines=write_csv(tables, out))
