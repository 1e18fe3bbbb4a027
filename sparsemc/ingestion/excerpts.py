"""Reading only some of a file: a stretch of its lines, and none that holds certain ids."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.ingestion.batch import Batch, flags
from sparsemc.ingestion.reading import Reading
from sparsemc.matrix.ids import id_keys
from sparsemc.store.locations import Location


@dataclass(frozen=True)
class Excerpt:
    """Bytes `start` to `stop` of a text file's content, as unpacked, or all of another file.

    Its entries are labelled `part`. A `reading` takes the place of the job's.
    """

    path: Location
    part: str = ""
    start: int = 0
    stop: int | None = None
    first_line: int = 1
    reading: Reading | None = None
    label: str = ""

    @property
    def name(self) -> str:
        return self.label or str(self.path)


class Stretch:
    """A stream from `start` to `stop`."""

    def __init__(self, stream: Any, start: int, stop: int) -> None:
        self._stream, self._left = stream, start
        while self.read(8 << 20):
            pass
        self._left = stop - start

    def read(self, size: int) -> bytes:
        found: bytes = self._stream.read(min(size, self._left))
        self._left -= len(found)
        return found


@dataclass(frozen=True)
class Banned:
    """The keys of row ids and of column ids."""

    rows: Array
    cols: Array

    def allows(self, row: pa.Array, col: pa.Array) -> Array:
        return np.asarray(_outside(row, self.rows) & _outside(col, self.cols))

    def screened(self, batch: Batch) -> Batch:
        if batch.declared:
            rows, cols = batch.declared
            declared = rows.filter(_outside(rows, self.rows)), cols.filter(_outside(cols, self.cols))
            batch = replace(batch, declared=declared)
        return batch.where(self.allows(batch.row, batch.col))


def _outside(ids: pa.Array, keys: Array) -> Array:
    if not len(keys):
        return np.ones(len(ids), bool)
    distinct = ids.unique()
    return ~flags(pc.is_in(ids, distinct.filter(np.isin(id_keys(distinct), keys))))
