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
class Column:
    """A table's column, and the names or the number under which its files store it."""

    name: str
    stored_names: tuple[str, ...]
    number: int | None = None


@dataclass(frozen=True)
class Member:
    """What a Delta or Iceberg `table` says of one of its files.

    Attributes:
        table_id: The table's UUID, which stays when it is moved.
        deleted: Row numbers, as ascending int64.
        is_appended: Whether the commit that added it removed nothing, if that is known without reading the log.
    """

    table: str
    table_id: str
    columns: tuple[Column, ...]
    deleted: bytes
    is_appended: bool | None = None

    def stored_names(self, schema: pa.Schema) -> list[str | None]:
        """Return each column's name in a file, or None where it lacks that."""
        numbers = {field.name: (field.metadata or {}).get(b"PARQUET:field_id") for field in schema}
        by_number = {int(number): name for name, number in numbers.items() if number}
        by_name = {name.casefold(): name for name in schema.names}
        return [
            by_number.get(column.number)
            if by_number and column.number
            else next(filter(None, (by_name.get(name.casefold()) for name in column.stored_names)), None)
            for column in self.columns
        ]


@dataclass(frozen=True)
class FileSlice:
    """Bytes `start` to `stop` of a text file's content, as unpacked, or all of another file.

    Its entries are labelled `part`. A `reading` takes the place of the job's. `partition` has the columns
    that are kept outside the file, each with its one value.
    """

    path: Location
    part: str = ""
    start: int = 0
    stop: int | None = None
    first_line: int = 1
    reading: Reading | None = None
    label: str = ""
    partition: tuple[tuple[str, Any], ...] = ()
    member: Member | None = None

    @property
    def name(self) -> str:
        return self.label or str(self.path)


class ByteRange:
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

    @property
    def keys(self) -> Array:
        return np.concatenate([self.rows, self.cols])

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
