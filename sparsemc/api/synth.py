"""Writing a planted log."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sparsemc.evaluation.planted import Planted
from sparsemc.execution.progress import stage
from sparsemc.options import takes
from sparsemc.store.files import Output
from sparsemc.store.locations import Address
from sparsemc.store.tables import TableFile
from sparsemc.summaries import Summary


@takes(Planted, Output)
def synth(out: Address, **options: Any) -> Summary:
    """Write a planted low-rank log of any size.

    Args:
        out: A .csv or .parquet file.
    """
    planted = Planted.among(options)
    file = TableFile(out, ["row", "col", "value\n"], Output.among(options).overwrite)

    def tables() -> Iterator[pa.Table]:
        done = 0
        with stage("Generating") as update:
            for table in planted.tables():
                yield table
                done += len(table)
                update(min(done / planted.entries, 1), f"{done:,} entries")

    return Summary(
        rows=planted.rows, cols=planted.cols, entries=file.write(tables()), rank=planted.rank, out=str(out)
    )
