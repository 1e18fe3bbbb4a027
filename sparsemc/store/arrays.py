"""Zarr arrays and groups with checksums, where a missing chunk is an error."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import google_crc32c
import numpy as np
import zarr
from numcodecs import blosc
from zarr.abc.store import Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import LocalStore, ObjectStore

from sparsemc.arrays import Array
from sparsemc.errors import DamagedError
from sparsemc.store.locations import Location, Remote, bucket_store, reaching

_CHUNK_BYTES = 16 << 20
# The CRC-32C of any bytes followed by their own CRC-32C.
_INTACT = 0x48674BC7


def _zarr_store(path: Location) -> Store:
    if isinstance(path, Remote):
        return ObjectStore(bucket_store(path.bucket, path.key))
    # Zarr would make the parents, even on a worker that cannot see the real ones.
    path.parent.stat()
    return LocalStore(path)


def write_array(
    path: Location, array: Array, *, compress: bool = True, chunk_rows: int | None = None
) -> None:
    most = chunk_rows or max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
    # Equal chunks, because Zarr pads the last one to full length.
    chunk_rows = max(-(-len(array) // max(-(-len(array) // most), 1)), 1)
    with reaching(path):
        stored = zarr.create_array(
            _zarr_store(path),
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
    """Read an array that `write_array` wrote with `length` rows.

    Chunks are decoded here, in place. Zarr's own reader would take a missing one for zeros, and funnels all
    threads through one event loop, which doubles the time of a pass from disk.
    """
    try:
        metadata = json.loads((path / "zarr.json").read_bytes())
        (rows, *row_shape), step = (
            metadata["shape"],
            metadata["chunk_grid"]["configuration"]["chunk_shape"][0],
        )
        if rows != length:
            raise ValueError(f"it has {rows} rows, not {length}")
        start, stop, _ = part.indices(length)
        chunks = range(start // step, -(-stop // step))
        out = np.empty((len(chunks) * step, *row_shape), metadata["data_type"])
        for at, number in enumerate(chunks if out.size else ()):
            key = "/".join(["c", str(number), *"0" * len(row_shape)])
            _decode(path, key, len(metadata["codecs"]) == 3, out[at * step : (at + 1) * step])
        return out[start - chunks.start * step : stop - chunks.start * step]
    except (FileNotFoundError, ValueError, TypeError, LookupError, RuntimeError, ZeroDivisionError) as error:
        reason = "zarr.json is missing" if isinstance(error, FileNotFoundError) else error
        raise DamagedError(
            f"The array {path} is damaged ({reason}). Restore it, or build it again.", path
        ) from None


def _decode(path: Location, key: str, compressed: bool, out: Array) -> None:
    try:
        chunk = (path / key).read_bytes()
    except FileNotFoundError:
        raise ValueError(f"{key} is missing") from None
    if google_crc32c.value(chunk) != _INTACT:
        raise ValueError("a checksum does not match")
    content, raw = np.frombuffer(chunk, np.uint8)[:-4], out.reshape(-1).view(np.uint8)
    # Blosc's header holds the decoded size.
    if (int.from_bytes(chunk[4:8], "little") if compressed else len(content)) != len(raw):
        raise ValueError(f"{key} is not the size that zarr.json says")
    if compressed:
        blosc.decompress(content, raw)
    else:
        raw[:] = content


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
