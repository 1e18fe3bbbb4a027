"""The one reader that all commands share: any input, to batches."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.matrices import read_dense, read_matrix, read_sparse
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.streams import opened
from sparsemc.ingestion.tables import read_arrow, read_pandas, read_parquet
from sparsemc.ingestion.text import read_text
from sparsemc.matrix import matrix
from sparsemc.store.formats import STORE


class Inputs:
    """Files, folders of them, stores, frames and matrices, to be read in order."""

    def __init__(self, inputs: Any, reading: Reading) -> None:
        given = inputs if isinstance(inputs, list | tuple) else [inputs]
        self.sources = [source for one in given for source in _expand(one)]
        self.reading = reading
        self._sizes = [source.stat().st_size if isinstance(source, Path) else 0 for source in self.sources]
        self._bytes_read = 0

    @property
    def names(self) -> str:
        first = ", ".join(_name(source) for source in self.sources[:3])
        return first + (f" and {len(self.sources) - 3} more" if len(self.sources) > 3 else "") or "The input"

    @property
    def are_wide(self) -> bool:
        return all(isinstance(source, np.ndarray) for source in self.sources)

    @property
    def share_read(self) -> float | None:
        return min(self._bytes_read / sum(self._sizes), 1) if sum(self._sizes) else None

    def batches(self) -> Iterator[Batch]:
        choices, self._bytes_read = ColumnChoices(self.reading), 0
        for source in self.sources:
            name = _name(source)
            if isinstance(source, Path):
                yield from self._read_file(source, choices)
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

    def _read_file(self, path: Path, choices: ColumnChoices) -> Iterator[Batch]:
        before = self._bytes_read
        with opened(path, self.reading.encoding) as stream:
            read = read_parquet if stream.is_parquet else read_text
            for batch in read(str(path), stream.content, self.reading, choices):
                self._bytes_read = before + stream.position()
                yield batch
        self._bytes_read = before + path.stat().st_size


def _name(source: Any) -> str:
    if isinstance(source, matrix.Matrix):
        return str(source.path)
    return str(source) if isinstance(source, Path) else f"The {type(source).__name__}"


def _in_natural_order(paths: Iterator[Path]) -> list[Path]:
    """Sort so that part-2 comes before part-10: order decides which repeat is the latest."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(path)))


def _expand(source: Any) -> list[Any]:
    if not isinstance(source, str | os.PathLike):
        return [source]
    path = Path(source).expanduser()
    if STORE.is_at(path):
        return [matrix.open(path)]
    if path.is_dir():
        if (path / "zarr.json").exists():
            raise InputError(f"{path} is a Zarr folder, but not a sparsemc store.")
        # Spark and Hadoop leave _SUCCESS and .crc files beside the data.
        members = _in_natural_order(member for member in path.iterdir() if member.name[0] not in "._")
        return [found for member in members for found in _expand(member)]
    if path.exists():
        return [path]
    matches = _in_natural_order(map(Path, glob.iglob(str(path))))  # noqa: PTH207
    if not matches:
        raise InputError(f"{path} does not exist.")
    return [found for match in matches for found in _expand(match)]
