"""A table of what is known about some ids, beside their entries."""

import functools
import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparsemc.arrays import Array
from sparsemc.matrix.ids import Ids, id_keys
from sparsemc.store.tables import write_parquet


class FeatureTable:
    """A Parquet file of text, whose first column has the ids. It may be mapped, and is decoded a column at a time."""

    def __init__(self, content: pa.Buffer, owner: object = None) -> None:
        self.content, self._owner = content, owner

    @staticmethod
    def of(parts: Iterable[pa.Table]) -> "FeatureTable":
        write_parquet(parts, stream := pa.BufferOutputStream())
        return FeatureTable(stream.getvalue())

    @functools.cached_property
    def names(self) -> list[str]:
        return list(self._file().schema_arrow.names[1:])

    @functools.cached_property
    def ids(self) -> Ids:
        return Ids(self.cells(self._file().schema_arrow.names[0]), "string")

    @functools.cached_property
    def fingerprint(self) -> str:
        """It depends on the cells alone, and not on how they are encoded."""
        digest = hashlib.sha256(repr(self.names).encode() + self.ids.keys.tobytes())
        for name in self.names:
            digest.update(id_keys(self.cells(name).fill_null("")).tobytes())
        return digest.hexdigest()[:16]

    def cells(self, name: str) -> pa.Array:
        """Return a column's text, with nulls for blanks."""
        return self._file().read([name], use_threads=False).column(name).combine_chunks()

    def without(self, keys: Array) -> "FeatureTable":
        """Return the table without the lines of the ids that have these keys."""
        file = self._file()
        parts = (file.read_row_group(k, use_threads=False) for k in range(file.num_row_groups))
        return FeatureTable.of(
            part.filter(~np.isin(id_keys(part.column(0).combine_chunks()), keys)) for part in parts
        )

    def _file(self) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self.content), page_checksum_verification=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureTable, (self.content,)
