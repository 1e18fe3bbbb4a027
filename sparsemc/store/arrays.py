"""Zarr arrays and groups with checksums, where a missing chunk is an error."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, ObjectStore, WrapperStore

from sparsemc.arrays import Array
from sparsemc.errors import DamagedError
from sparsemc.store.locations import Location, Remote, bucket_store, reaching

_CHUNK_BYTES = 16 << 20


class _NoMissingChunks(WrapperStore[Store]):
    """Zarr would read a missing chunk as zeros."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        found = await self._store.get(key, prototype, byte_range)
        if found is None:
            raise FileNotFoundError(2, f"{key} is missing")
        return found


def _zarr_store(path: Location, read_only: bool) -> Store:
    if isinstance(path, Remote):
        return ObjectStore(bucket_store(path.bucket, path.key), read_only=read_only)
    # Zarr would make the parents, even on a worker that cannot see the real ones.
    path.parent.stat()
    return LocalStore(path, read_only=read_only)


def write_array(
    path: Location, array: Array, *, compress: bool = True, chunk_rows: int | None = None
) -> None:
    most = chunk_rows or max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
    # Equal chunks, because Zarr pads the last one to full length.
    chunk_rows = max(-(-len(array) // max(-(-len(array) // most), 1)), 1)
    with reaching(path):
        stored = zarr.create_array(
            _zarr_store(path, read_only=False),
            shape=array.shape,
            dtype=array.dtype,
            chunks=(chunk_rows, *(max(length, 1) for length in array.shape[1:])),
            compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle")] * compress + [Crc32cCodec()],
            config={"write_empty_chunks": True},
            overwrite=True,  # a task may be retried
        )
        # A few chunks at a time, because Zarr copies each that is in flight.
        step = chunk_rows * max(_CHUNK_BYTES // max(array[:chunk_rows].nbytes, 1), 1)
        for start in range(0, len(array), step):
            stored[start : start + step] = array[start : start + step]


def read_array(path: Location, length: int, part: slice = slice(None)) -> Array:
    """Read an array that was written with `length` rows."""
    try:
        with reaching(path):
            array = zarr.open_array(
                _NoMissingChunks(_zarr_store(path, read_only=True)), mode="r", zarr_format=3
            )
            if array.shape[0] != length:
                raise ValueError(f"it has {array.shape[0]} rows, not {length}")
            return np.asarray(array[part])
    except (FileNotFoundError, ValueError, TypeError, KeyError, RuntimeError) as error:
        reason = (
            "a checksum does not match"
            if "checksum do not match" in str(error)
            else getattr(error, "strerror", error)
        )
        raise DamagedError(
            f"The array {path} is damaged ({reason}). Restore it, or build it again.", path
        ) from None


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    """Return a group's `zarr.json`, with a checksum of its attributes."""
    sealed = {**attributes, "checksum": _checksum(attributes)}
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": sealed}, indent=1).encode()


def write_group(
    path: Location, arrays: Mapping[str, Array] | None = None, attributes: Mapping[str, Any] | None = None
) -> None:
    path.mkdir(exist_ok=True)
    for name, array in (arrays or {}).items():
        write_array(path / name, array)
    (path / "zarr.json").write_bytes(group_metadata(attributes or {}))


def read_attributes(path: Location) -> dict[str, Any]:
    try:
        attributes: dict[str, Any] = json.loads((path / "zarr.json").read_bytes())["attributes"]
        if attributes.pop("checksum") != _checksum(attributes):
            raise ValueError("its checksum does not match")
    except (FileNotFoundError, ValueError, KeyError) as error:
        raise DamagedError(
            f"{path / 'zarr.json'} is damaged ({error}). Restore it, or build it again."
        ) from None
    return attributes


def _checksum(attributes: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(attributes, sort_keys=True, allow_nan=False).encode())
