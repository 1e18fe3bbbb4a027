"""The one reader that all commands share: any input, to batches."""

import contextlib
import copy
import dataclasses
import itertools
import uuid
from collections.abc import Generator, Iterator
from pathlib import Path
from stat import S_ISCHR, S_ISFIFO
from typing import Any

import numpy as np
import scipy.sparse

from sparsemc.errors import InputError
from sparsemc.execution.runtime import current_runtime
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.excerpts import Banned, Excerpt
from sparsemc.ingestion.files import expand, read_file
from sparsemc.ingestion.matrices import read_dense, read_matrix, read_sparse
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import read_arrow, read_pandas
from sparsemc.matrix import matrix
from sparsemc.matrix.passes import even_cuts
from sparsemc.store.files import ScratchFolder
from sparsemc.store.locations import Remote


class Inputs:
    """Files, folders of them, stores, frames and matrices, to be read in order."""

    def __init__(self, inputs: Any, reading: Reading, banned: Banned | None = None) -> None:
        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        self._scratch: list[ScratchFolder] = []
        found = (source for one in given for source in expand(self._as_files(one)))
        self.sources = [Excerpt(source) if isinstance(source, Path | Remote) else source for source in found]
        self.reading, self._banned = reading, banned
        self._stats = [source.path.stat() if isinstance(source, Excerpt) else None for source in self.sources]
        self._sizes = np.array([stat.st_size if stat else 0 for stat in self._stats])
        self._wanted, self._bytes_read = range(len(self.sources)), 0
        self._salt = "" if self.are_files else uuid.uuid4().hex

    @property
    def names(self) -> str:
        first = ", ".join(_name(source) for source in self.sources[:3])
        return first + (f" and {len(self.sources) - 3} more" if len(self.sources) > 3 else "") or "The input"

    @property
    def are_wide(self) -> bool:
        return all(isinstance(source, np.ndarray) for source in self.sources)

    @property
    def are_files(self) -> bool:
        """Whether any process could read them, and again: pipes and frames will not do."""
        return bool(self.sources) and all(
            stat and not S_ISFIFO(stat.st_mode) and not S_ISCHR(stat.st_mode) for stat in self._stats
        )

    @property
    def fingerprint(self) -> str:
        """The same for the same unchanged files, read in the same way."""
        files = [
            (str(s.path.absolute()), s.part, stat.st_size, stat.st_mtime)
            for s, stat in zip(self.sources, self._stats, strict=True)
            if stat
        ]
        return fingerprint(files, self.reading, self._salt, self._wanted, self._banned)

    @property
    def share_read(self) -> float | None:
        return min(self._bytes_read / int(self._sizes.sum()), 1) if self._sizes.sum() else None

    def in_runs(self, count: int) -> list["Inputs"]:
        """Cut files into runs of about equal size, for other processes to read."""
        runs = []
        for start, stop in itertools.pairwise(even_cuts(self._sizes + 1, count)):
            runs.append(run := copy.copy(self))
            run.sources, run._wanted, run._scratch = (
                [dataclasses.replace(source, path=source.path.absolute()) for source in self.sources],
                range(start, stop),
                [],
            )
        return runs

    def batches(self) -> Iterator[Batch]:
        return (batch for _, batch in self.numbered_batches((0, 0)))

    def numbered_batches(self, start: tuple[int, int]) -> Iterator[tuple[tuple[int, int], Batch]]:
        """Yield each batch from `start` on, with the numbers of its source and of itself in that."""
        choices, first = ColumnChoices(self.reading), max(start[0], self._wanted.start)
        # The files before may have had the header that later ones follow.
        for earlier in sorted({0, first - 1} if first else ()):
            with contextlib.closing(self._read(earlier, choices)) as batches:
                next(batches, None)
        for number in range(first, self._wanted.stop):
            for count, batch in enumerate(self._read(number, choices)):
                if (number, count) >= start:
                    allowed = (
                        batch.where(self._banned.allows(batch.row, batch.col)) if self._banned else batch
                    )
                    yield (number, count), allowed

    def _read(self, number: int, choices: ColumnChoices) -> Generator[Batch, None, None]:
        source = self.sources[number]
        name = _name(source)
        if isinstance(source, Excerpt):
            reading = source.reading or self.reading
            for batch, position in read_file(
                source, reading, ColumnChoices(reading) if source.reading else choices
            ):
                self._bytes_read = int(self._sizes[:number].sum()) + position
                yield dataclasses.replace(batch, part=source.part)
        elif isinstance(source, matrix.Matrix):
            yield from read_matrix(name, source, self.reading)
        elif scipy.sparse.issparse(source):
            yield from read_sparse(name, source, self.reading)
        elif isinstance(source, np.ndarray):
            yield from read_dense(name, source, self.reading)
        elif hasattr(source, "iloc") and source.ndim == 2:
            yield from read_pandas(name, source, self.reading, choices)
        elif hasattr(source, "__arrow_c_stream__") and not hasattr(source, "iloc"):
            yield from read_arrow(name, source, self.reading, choices)
        else:
            raise InputError(
                f"Cannot read a {type(source).__name__}. Give paths, a data frame, an Arrow table, "
                "a SciPy sparse matrix or a NumPy array."
            )

    def _as_files(self, source: Any) -> Any:
        """Have a Dask DataFrame's own workers write it out, so that it never comes here."""
        if not hasattr(source, "npartitions"):
            return source
        self._scratch.append(scratch := ScratchFolder(current_runtime().scratch))
        frame = source.rename(columns=str)
        current_runtime().executor.compute(
            frame.to_parquet(str(scratch.path), write_index=bool(frame.index.name), compute=False)
        )
        return scratch.path


def _name(source: Any) -> str:
    return str(source.path) if isinstance(source, matrix.Matrix | Excerpt) else f"The {type(source).__name__}"
