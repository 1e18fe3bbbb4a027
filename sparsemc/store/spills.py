"""Arrays that wait in scratch: each is one file of its bytes and their checksum.

A Zarr array is five files and folders, and making and removing those took longer than the kernels on a cluster.
"""

from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

from sparsemc.arrays import Array, aligned_empty
from sparsemc.errors import DamagedError
from sparsemc.store.locations import Location, read_into, write_parts


@dataclass(frozen=True)
class Spill:
    path: Location
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @staticmethod
    def write(path: Location, array: Array) -> "Spill":
        content = _bytes_of(np.ascontiguousarray(array))
        write_parts(path, content, _checksum(content))
        return Spill(path, array.shape, array.dtype)

    def read(self) -> Array:
        array = aligned_empty(self.shape, self.dtype)
        content = _bytes_of(array)
        try:
            _, rest = read_into(self.path, content.data)
        except FileNotFoundError:
            rest = b""
        if rest != _checksum(content):
            raise DamagedError(
                f"The scratch file {self.path} was changed or removed. Run the same command again.", self.path
            )
        return array


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _checksum(content: Array) -> bytes:
    return int(google_crc32c.value(content)).to_bytes(4, "little")
