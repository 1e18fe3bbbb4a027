"""Counting the ids of an input that is too large to hold them, so that one refusal can say what it takes."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.build.ids import IdRegistry
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix.ids import id_keys
from sparsemc.matrix.strings import text_buffers

# The estimate's standard error is 1/√ of this, and the margin is four of those.
_KEPT, _MARGIN = 1 << 14, 1.03
_IDS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Census:
    rows: int
    cols: int
    lines: int
    id_bytes: int


class TooManyIdsError(InputError):
    """A job that would go on to need more than reading does can work that out from `census`."""

    def __init__(self, message: str, census: Census, working: int) -> None:
        super().__init__(message)
        self.census = census
        self.working = working

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.args[0], self.census, self.working)


class _Distinct:
    """Keeps the ids with the least hashes. How small those are tells how many ids there are."""

    def __init__(self) -> None:
        self._keys, self._lengths = np.empty(0, np.uint64), np.empty(0, np.int64)

    def add(self, ids: pa.Array) -> None:
        for start in range(0, len(ids), _IDS_AT_ONCE):
            text = ids[start : start + _IDS_AT_ONCE].cast(pa.large_string())
            keys, firsts = np.unique(np.concatenate([self._keys, id_keys(text)]), return_index=True)
            self._keys = keys[:_KEPT]
            self._lengths = np.concatenate([self._lengths, np.diff(text_buffers(text)[0])])[firsts[:_KEPT]]

    @property
    def count(self) -> int:
        return len(self._keys) if len(self._keys) < _KEPT else int(_MARGIN * _KEPT * 2.0**64 / self._keys[-1])

    @property
    def text_bytes(self) -> int:
        return int(self.count * self._lengths.mean()) if self.count else 0


def census(known: tuple[pa.Array, pa.Array], lines: int, rest: Iterable[Batch]) -> Census:
    """Estimate, a little too high, the size of what has been read together with the rest."""
    rows, cols = _Distinct(), _Distinct()
    for batch in itertools.chain([Batch.declaring("", *known)], rest):
        for side, ids in zip((rows, cols), batch.declared or (batch.row, batch.col), strict=True):
            side.add(ids)
        lines += len(batch)
    return Census(rows.count, cols.count, lines, rows.text_bytes + cols.text_bytes)


def exact_census(inputs: Inputs) -> Census:
    rows, cols, lines = IdRegistry(None), IdRegistry(None), 0
    with stage("Counting") as update:
        for batch in inputs.batches():
            for side, ids in zip((rows, cols), batch.declared or (batch.row, batch.col), strict=True):
                side.positions(ids)
            lines += len(batch)
            update(inputs.share_read, f"{lines:,} lines")
    return Census(len(rows), len(cols), lines, rows.text_bytes + cols.text_bytes)
