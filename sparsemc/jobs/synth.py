"""Writing a planted log."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sparsemc.evaluation.planted import Planted
from sparsemc.execution.progress import stage
from sparsemc.figures import Figures
from sparsemc.store.locations import Address
from sparsemc.store.tables import TableFile


def synth(out: Address, *, overwrite: bool = False, **options: Any) -> Figures:
    """Write a planted low-rank log to a .csv or .parquet file. `options` are the fields of `Planted`."""
    planted, file = Planted(**options), TableFile(out, ["row", "col", "value\n"], overwrite)

    def tables() -> Iterator[pa.Table]:
        done = 0
        with stage("Generating") as update:
            for table in planted.tables():
                yield table
                done += len(table)
                update(min(done / planted.entries, 1), f"{done:,} entries")

    return Figures(
        rows=planted.rows, cols=planted.cols, entries=file.write(tables()), rank=planted.rank, out=str(out)
    )
