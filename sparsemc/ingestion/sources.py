"""The one reader that all commands share: any input, to batches."""

import glob
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.matrices import read_dense, read_matrix, read_sparse
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import read_arrow, read_pandas, read_parquet
from sparsemc.ingestion.text import marked_encoding, read_text
from sparsemc.matrix import matrix
from sparsemc.store.formats import STORE

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_REFUSED = {
    rb"PK\x03\x04": "a zip archive or a workbook",
    rb"\xfd7zXZ": "an xz archive",
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook",
}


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
        source, before = str(path), self._bytes_read
        try:
            with path.open("rb") as file:
                for batch in _read_stream(source, file, self.reading, choices):
                    self._bytes_read = before + (file.tell() if not file.closed and file.seekable() else 0)
                    yield batch
        except UnicodeError as error:
            raise InputError(
                f"{source} is not in the encoding expected ({error}). Check --encoding."
            ) from None
        except (OSError, pa.ArrowException) as error:
            reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({str(error).strip()})"
            raise InputError(f"Cannot read {source}: {reason}.") from None
        self._bytes_read = before + path.stat().st_size


def _read_stream(source: str, file: Any, reading: Reading, choices: ColumnChoices) -> Iterator[Batch]:
    start = file.peek(8)
    if start.startswith(b"PAR1"):
        return read_parquet(source, file, reading, choices)
    for magic, codec in _COMPRESSIONS.items():
        if re.match(magic, start):
            return _read_stream(
                source, io.BufferedReader(pa.CompressedInputStream(file, codec)), reading, choices
            )
    for magic, what in _REFUSED.items():
        if re.match(magic, start):
            raise InputError(f"{source} is {what}. Unpack it, or save it as CSV.")
    encoding = marked_encoding(start) or reading.encoding
    if encoding:
        file = pa.transcoding_input_stream(pa.PythonFile(file, "r"), encoding, "utf-8")
    return read_text(source, file, reading, choices)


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
