"""Files mapped into memory. They are read only as they are used, and outlive their folder."""

import ctypes
import mmap
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from sparsemc.store.locations import Location

# A process may have some 65,000 maps.
_MOST_FILES = 10_000
# A smaller file is simply read.
_WORTH_A_MAP = 1 << 16
_madvise = ctypes.CDLL(None).madvise


def mapped_file(path: Location) -> pa.Buffer:
    """Arrow's map holds no file descriptor, as Python's would."""
    if not isinstance(path, Path) or path.stat().st_size < _WORTH_A_MAP:
        return pa.py_buffer(path.read_bytes())
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


@dataclass(frozen=True)
class Mapped:
    """The part of `Path` that reading an array needs. Another process gets the plain path."""

    path: Path
    files: Mapping[Path, pa.Buffer]

    @staticmethod
    def of(folder: Location) -> "Mapped | None":
        if not isinstance(folder, Path):
            return None
        paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
        return (
            Mapped(folder, {path: mapped_file(path) for path in paths}) if len(paths) <= _MOST_FILES else None
        )

    def read_bytes(self) -> bytes:
        if self.path not in self.files:
            raise FileNotFoundError(self.path)
        content = bytes(file := self.files[self.path])
        if file.size >= _WORTH_A_MAP:
            # Pages that were read would count as resident for as long as they are mapped.
            _madvise(ctypes.c_void_p(file.address), ctypes.c_size_t(file.size), mmap.MADV_DONTNEED)
        return content

    def __truediv__(self, name: str) -> "Mapped":
        return Mapped(self.path / name, self.files)

    def __str__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Path, (str(self.path),)
