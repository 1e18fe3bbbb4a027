"""The one reader that all commands share: any input, to batches."""

import contextlib
import copy
import fnmatch
import glob
import itertools
import os
import re
import uuid
from collections.abc import Generator, Iterable, Iterator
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
from sparsemc.ingestion.matrices import read_dense, read_matrix, read_sparse
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.streams import opened
from sparsemc.ingestion.tables import read_arrow, read_pandas, read_parquet
from sparsemc.ingestion.text import read_text
from sparsemc.matrix import matrix
from sparsemc.matrix.passes import even_cuts
from sparsemc.store.files import ScratchFolder, members
from sparsemc.store.formats import STORE
from sparsemc.store.locations import Location, Remote, locate


class Inputs:
    """Files, folders of them, stores, frames and matrices, to be read in order."""

    def __init__(self, inputs: Any, reading: Reading) -> None:
        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        self._scratch: list[ScratchFolder] = []
        self.sources = [source for one in given for source in _expand(self._as_files(one))]
        self.reading = reading
        self._stats = [
            source.stat() if isinstance(source, Path | Remote) else None for source in self.sources
        ]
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
            (str(s.absolute()), stat.st_size, stat.st_mtime)
            for s, stat in zip(self.sources, self._stats, strict=True)
            if stat
        ]
        return fingerprint(files, self.reading, self._salt, self._wanted)

    @property
    def share_read(self) -> float | None:
        return min(self._bytes_read / int(self._sizes.sum()), 1) if self._sizes.sum() else None

    def in_runs(self, count: int) -> list["Inputs"]:
        """Cut files into runs of about equal size, for other processes to read."""
        runs = []
        for start, stop in itertools.pairwise(even_cuts(self._sizes + 1, count)):
            runs.append(run := copy.copy(self))
            run.sources, run._wanted, run._scratch = (
                [source.absolute() for source in self.sources],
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
                    yield (number, count), batch

    def _read(self, number: int, choices: ColumnChoices) -> Generator[Batch, None, None]:
        source = self.sources[number]
        name = _name(source)
        if isinstance(source, Path | Remote):
            with opened(source, self.reading.encoding) as stream:
                read = read_parquet if stream.is_parquet else read_text
                for batch in read(name, stream.content, self.reading, choices):
                    self._bytes_read = int(self._sizes[:number].sum()) + stream.position()
                    yield batch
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
    if isinstance(source, matrix.Matrix):
        return str(source.path)
    return str(source) if isinstance(source, Path | Remote) else f"The {type(source).__name__}"


def _in_natural_order(paths: Iterable[Location]) -> list[Location]:
    """Sort so that part-2 comes before part-10: order decides which repeat is the latest."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(path)))


def _expand(source: Any) -> list[Any]:
    if not isinstance(source, str | os.PathLike | Remote):
        return [source]
    path = locate(source)
    if path.is_file():
        return [path]
    if STORE.is_at(path):
        return [matrix.open(path)]
    if path.is_dir():
        if (path / "zarr.json").exists():
            raise InputError(f"{path} is a Zarr folder, but not a sparsemc store.")
        # Spark and Hadoop leave _SUCCESS and .crc files beside the data.
        inside = _in_natural_order(member for member in members(path) if member.name[0] not in "._")
        return [found for member in inside for found in _expand(member)]
    if path.exists():
        return [path]
    if isinstance(path, Remote):
        matches = [member for member in members(path.parent) if fnmatch.fnmatchcase(member.name, path.name)]
    else:
        matches = [Path(match) for match in glob.iglob(str(path))]  # noqa: PTH207
    if not matches:
        raise InputError(f"{path} does not exist.")
    return [found for match in _in_natural_order(matches) for found in _expand(match)]
