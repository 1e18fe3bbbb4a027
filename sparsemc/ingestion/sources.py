"""The one reader that all commands share: any input, to batches."""

import contextlib
import copy
import dataclasses
import itertools
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from stat import S_ISCHR, S_ISFIFO
from typing import Any

import numpy as np
import pyarrow as pa
import scipy

from sparsemc.errors import InputError
from sparsemc.execution.runtime import current_runtime
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.cleaning import read_table
from sparsemc.ingestion.formats.files import file_contents
from sparsemc.ingestion.formats.frames import arrow_table, pandas_table, polars_table
from sparsemc.ingestion.formats.small_files import SMALL_BYTES, alike, joined_table, read_as_if_apart
from sparsemc.ingestion.infer.columns import ColumnChoices
from sparsemc.ingestion.infer.roles import Roles
from sparsemc.ingestion.listing import expand
from sparsemc.ingestion.matrices import check_no_columns_named, read_dense, read_matrix, read_sparse
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import Banned, FileSlice
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.wide import WideReader
from sparsemc.matrix import matrix
from sparsemc.matrix.passes import even_cuts
from sparsemc.store.files import ScratchFolder, replacing
from sparsemc.store.frames import saving_frame
from sparsemc.store.locations import Location


class Inputs:
    """Files, folders of them, stores, frames and matrices, to be read in order."""

    def __init__(
        self, inputs: Any, reading: Reading, banned: Banned | None = None, has_parts: bool = False
    ) -> None:
        """A wide table is one source, unless it `has_parts`."""
        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        if stray := [one for one in given if one is None or isinstance(one, Generator)]:
            raise _unreadable(stray[0])
        self._scratch: list[ScratchFolder] = []
        self.sources = [source for one in given for source in expand(self._as_files(one))]
        # A store or a model that these inputs are for adds what it knows.
        self.remembered: Roles | None = None
        self.weights, self.seeks_placeholders = reading.weights, False
        self.reading, self._banned = reading, banned
        if reading.wide and len(self.sources) != 1 and not has_parts:
            raise InputError(f"--wide reads one table, and {len(self.sources)} were given.")
        self._set_stats(
            [source.path.stat() if isinstance(source, FileSlice) else None for source in self.sources]
        )

    def _set_stats(self, stats: list[os.stat_result | None]) -> None:
        self._stats = stats
        self._sizes = np.array([stat.st_size if stat else 0 for stat in self._stats])
        self._starts = np.append(0, np.cumsum(self._sizes))
        self._wanted, self._bytes_read = range(len(self.sources)), 0
        self.are_files = bool(stats) and all(map(self.is_file, range(len(stats))))
        self._salt = "" if self.are_files else uuid.uuid4().hex

    @property
    def names(self) -> str:
        first = ", ".join(_name(source) for source in self.sources[:3])
        return first + (f" and {len(self.sources) - 3} more" if len(self.sources) > 3 else "") or "The input"

    @property
    def are_wide(self) -> bool:
        return self.reading.wide or all(isinstance(source, np.ndarray) for source in self.sources)

    @property
    def has_tables(self) -> bool:
        """Whether any is a file of a Delta or Iceberg table."""
        return any(isinstance(source, FileSlice) and source.member for source in self.sources)

    def is_file(self, number: int) -> bool:
        """Say whether any process could read a source, and again: pipes and frames will not do."""
        stat = self._stats[number]
        return stat is not None and not S_ISFIFO(stat.st_mode) and not S_ISCHR(stat.st_mode)

    @property
    def fingerprint(self) -> str:
        """The same for the same unchanged files, read in the same way."""
        files = [
            (str(s.path.absolute()), s.part, s.start, s.member, stat.st_size, stat.st_mtime)
            for s, stat in zip(self.sources, self._stats, strict=True)
            if stat
        ]
        return fingerprint(repr(files), self.reading, self._salt, self._wanted, self._banned)

    @property
    def share_read(self) -> float | None:
        return min(self._bytes_read / int(self._starts[-1]), 1) if self._starts[-1] else None

    def read_as(self, **changes: Any) -> "Inputs":
        """Return the same sources with other options for reading."""
        other = copy.copy(self)
        other.reading = dataclasses.replace(self.reading, **changes)
        return other

    def with_sources(self, sources: dict[int, Any]) -> "Inputs":
        """Return the inputs with only some of their sources, by number, or slices of those."""
        other = copy.copy(self)
        other.sources = list(sources.values())
        other._set_stats([self._stats[number] for number in sources])
        return other

    def in_runs(self, count: int) -> list["Inputs"]:
        """Cut files into runs of about equal size, for other processes to read."""
        runs = []
        for start, stop in itertools.pairwise(even_cuts(self._sizes + 1, count)):
            runs.append(run := copy.copy(self))
            run.sources = [
                dataclasses.replace(source, path=source.path.absolute()) for source in self.sources
            ]
            run._wanted = range(start, stop)
            run._scratch = []
        return runs

    def batches(self) -> Iterator[Batch]:
        """Each is of one source, so that it can say where its lines are."""
        choices = ColumnChoices(self.reading, self.remembered)
        return (self._screened(batch) for number in self._wanted for batch in self._read(number, choices))

    def numbered_batches(self, start: tuple[int, int]) -> Iterator[tuple[tuple[int, int], Batch]]:
        """Yield each batch from `start` on, with the numbers of its source and of itself in that.

        A run of small files counts as one source, with the number of the first.
        """
        choices, number = ColumnChoices(self.reading, self.remembered), max(start[0], self._wanted.start)
        # The files before may have had the header that later ones follow.
        for earlier in sorted({0, number - 1} if number else ()):
            with contextlib.closing(self._read(earlier, choices)) as batches:
                next(batches, None)
        while number < self._wanted.stop:
            contents = alike(self._small_files_from(number), self.reading)
            run = range(number, number + max(len(contents), 1))
            apart = (batch for own in run for batch in self._read(own, choices))
            for count, batch in enumerate(self._joined(run, contents, choices) or apart):
                if (number, count) >= start:
                    yield (number, count), self._screened(batch)
            number = run.stop

    def _screened(self, batch: Batch) -> Batch:
        return self._banned.screened(batch) if self._banned else batch

    def _small_files_from(self, number: int) -> Iterator[FileSlice]:
        """Yield the next sources for as long as they are whole small files, unless there is only one."""
        may_join = self.are_files and not self.reading.wide and self.reading.layout in (None, "entries")
        for own in range(number, self._wanted.stop) if may_join and number + 1 < self._wanted.stop else ():
            file = self.sources[own]
            is_whole = not (file.part or file.member or file.reading) and file.stop is None
            if self._sizes[own] > SMALL_BYTES or not is_whole:
                return
            yield file

    def _joined(self, run: range, contents: list[Any], choices: ColumnChoices) -> list[Batch]:
        """Return nothing if anything is amiss, so that each file is read by itself, and names its own lines."""
        if len(run) < 2:
            return []
        strict = dataclasses.replace(self.reading, on_bad_lines="stop", bad_lines=None)
        try:
            table = joined_table(self.sources[run.start], contents, strict)
            batches = list(read_table(table, choices.choose(table), strict)) if table else []
        except (InputError, pa.ArrowException):
            return []
        self._bytes_read = int(self._starts[run.stop])
        return list(_beginning(batches)) if read_as_if_apart(batches) else []

    def check_unchanged(self) -> None:
        """Refuse files that have changed since they were listed. Those of a nightly run are known by content."""
        for source, stat in zip(self.sources, self._stats, strict=True):
            if self.are_files and stat and not source.part and _stamp(source.path.stat()) != _stamp(stat):
                raise InputError(
                    f"{source.name} changed while it was being read. Run this again once it is whole."
                )

    @contextlib.contextmanager
    def contents(self, number: int) -> Iterator[tuple[Any, Callable[[], int]]]:
        """Yield what a source holds, with any table in it as a `Table`, and how to tell the bytes read."""
        source = self.sources[number]
        with contextlib.ExitStack() as stack:
            found, position, name = source, lambda: 0, _name(source)
            if isinstance(source, FileSlice):
                found, stream = stack.enter_context(file_contents(source, source.reading or self.reading))
                position = stream.position
            if hasattr(found, "iloc"):
                found = pandas_table(name, found) if hasattr(found, "columns") else found
            elif hasattr(found, "to_series"):
                found = polars_table(name, found)
            elif hasattr(found, "__arrow_c_stream__"):
                found = arrow_table(name, iter(pa.RecordBatchReader.from_stream(found)))
            yield found, position

    def _read(self, number: int, choices: ColumnChoices) -> Generator[Batch, None, None]:
        source, reading, part = self.sources[number], self.reading, ""
        if isinstance(source, FileSlice):
            part, reading = source.part, source.reading or reading
            choices = ColumnChoices(reading) if source.reading else choices
        with self.contents(number) as (found, position):
            for batch in _beginning(_batches(_name(source), found, reading, choices)):
                self._bytes_read = int(self._starts[number]) + position()
                # What is read in a way of its own says nothing of the source's columns.
                roles = batch.roles if reading is self.reading else None
                yield dataclasses.replace(batch, part=part, roles=roles)

    def _scratch_folder(self) -> Location:
        self._scratch.append(scratch := ScratchFolder(current_runtime().scratch))
        return scratch.path

    def _as_files(self, source: Any) -> Any:
        """Save standard input, and have a Dask DataFrame's own workers write it out, so that it never comes here."""
        if isinstance(source, str | Path) and str(source) in ("-", "/dev/stdin"):
            with replacing(path := self._scratch_folder() / "input") as staged, staged.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
            return FileSlice(path, label="Standard input")
        if type(source).__name__ == "LazyFrame":
            source.sink_parquet(str(path := self._scratch_folder() / "frame.parquet"))
            return FileSlice(path, label="The LazyFrame")
        if not hasattr(source, "npartitions"):
            return source
        if source.ndim != 2:
            raise _unreadable(source)
        folder = self._scratch_folder()
        current_runtime().executor.compute(saving_frame(source, folder))
        return folder


def _batches(name: str, found: Any, reading: Reading, choices: ColumnChoices) -> Iterable[Batch]:
    if found is None or isinstance(found, Generator):
        return found or ()
    if isinstance(found, Table):
        if reading.wide:
            return WideReader(found, reading).batches()
        return read_table(found, choices.choose(found), reading)
    if isinstance(found, matrix.Matrix):
        return read_matrix(name, found, reading)
    check_no_columns_named(name, reading)
    if scipy.sparse.issparse(found):
        return read_sparse(name, found, reading)
    if isinstance(found, np.ndarray):
        return read_dense(name, found, reading)
    raise _unreadable(found)


def _beginning(batches: Iterable[Batch]) -> Iterator[Batch]:
    return (
        batch if count else dataclasses.replace(batch, is_first=True) for count, batch in enumerate(batches)
    )


def _unreadable(source: Any) -> InputError:
    return InputError(
        f"Cannot read a {type(source).__name__}. Give paths, a data frame, an Arrow table, "
        "a SciPy sparse matrix or a NumPy array."
    )


def _stamp(stat: os.stat_result) -> tuple[int, float]:
    return stat.st_size, stat.st_mtime


def _name(source: Any) -> str:
    if isinstance(source, FileSlice):
        return source.name
    return str(source.path) if isinstance(source, matrix.Matrix) else f"The {type(source).__name__}"
