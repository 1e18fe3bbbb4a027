"""Zarr arrays and groups with checksums, where a missing chunk is an error."""

import functools
import json
import zlib
from collections.abc import Mapping
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from sparsemc.arrays import Array, aligned_empty
from sparsemc.errors import DamagedError
from sparsemc.store.locations import Location, read_into, write_parts

_CHUNK_BYTES, _LEVEL = 16 << 20, 5
# The CRC-32C of any bytes followed by their own CRC-32C.
_INTACT = 0x48674BC7


@functools.cache
def _metadata_like(dtype: str, dimensions: int, compress: bool) -> dict[str, Any]:
    """Have Zarr describe an array of this kind."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    stored: dict[str, Any] = {}
    codecs = [BloscCodec(cname="lz4", clevel=_LEVEL, shuffle="shuffle")] * compress + [Crc32cCodec()]
    zarr.create_array(stored, shape=(1,) * dimensions, dtype=dtype, compressors=codecs)
    return dict(json.loads(stored["zarr.json"].to_bytes()))


def write_array(
    path: Location, array: Array, *, compress: bool = True, chunk_rows: int | None = None
) -> None:
    """Chunks are encoded here. Zarr's own writer takes 10 ms for even a tiny array, and holds up other threads."""
    most = chunk_rows or max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
    # Equal chunks, because the last one is padded to full length.
    step = max(-(-len(array) // max(-(-len(array) // most), 1)), 1)
    # Without its parents: a worker that cannot see the real ones must fail.
    path.mkdir(exist_ok=True)
    for number, start in enumerate(range(0, len(array), step)):
        write_chunk(path, number, array[start : start + step], step, compress)
    write_metadata(path, array.shape, array.dtype, step, compress)


def write_chunk(path: Location, number: int, rows: Array, chunk_rows: int, compress: bool = True) -> None:
    """Write one chunk of an array whose folder exists."""
    if not rows.size:
        return
    rows = np.ascontiguousarray(rows)
    if len(rows) < chunk_rows:
        rows = np.concatenate([rows, np.zeros_like(rows, shape=(chunk_rows - len(rows), *rows.shape[1:]))])
    content = (
        blosc.compress(rows, b"lz4", _LEVEL, blosc.SHUFFLE) if compress else rows.reshape(-1).view(np.uint8)
    )
    chunk = path / _chunk_key(number, rows.ndim)
    # One level at a time: a worker that cannot see the array's folder must fail.
    folder = path
    for name in _chunk_key(number, rows.ndim).split("/")[:-1]:
        (folder := folder / name).mkdir(exist_ok=True)
    write_parts(chunk, content, google_crc32c.value(content).to_bytes(4, "little"))


def write_metadata(
    path: Location, shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int, compress: bool = True
) -> None:
    grid = {
        "name": "regular",
        "configuration": {"chunk_shape": [chunk_rows, *(max(n, 1) for n in shape[1:])]},
    }
    metadata = _metadata_like(dtype.name, len(shape), compress) | {"shape": shape, "chunk_grid": grid}
    (path / "zarr.json").write_bytes(json.dumps(metadata).encode())


def _chunk_key(number: int, dimensions: int) -> str:
    return "/".join(["c", str(number), *"0" * (dimensions - 1)])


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
        out = aligned_empty((len(chunks) * step, *row_shape), metadata["data_type"])
        for at, number in enumerate(chunks if out.size else ()):
            key = _chunk_key(number, out.ndim)
            _decode(path, key, len(metadata["codecs"]) == 3, out[at * step : (at + 1) * step])
        return out[start - chunks.start * step : stop - chunks.start * step]
    except (FileNotFoundError, ValueError, TypeError, LookupError, RuntimeError, ZeroDivisionError) as error:
        reason = "zarr.json is missing" if isinstance(error, FileNotFoundError) else error
        raise DamagedError(
            f"The array {path} is damaged ({reason}). Restore it, or build it again.", path
        ) from None


def _decode(path: Location, key: str, compressed: bool, out: Array) -> None:
    raw = out.reshape(-1).view(np.uint8)
    try:
        # Plain bytes are read straight into their place, and then `rest` is only their checksum.
        filled, rest = (0, (path / key).read_bytes()) if compressed else read_into(path / key, raw.data)
    except FileNotFoundError:
        raise ValueError(f"{key} is missing") from None
    if google_crc32c.extend(google_crc32c.value(raw[:filled]), rest) != _INTACT:
        raise ValueError("a checksum does not match")
    # Blosc's header holds the decoded size.
    if (int.from_bytes(rest[4:8], "little") if compressed else filled + len(rest) - 4) != len(raw):
        raise ValueError(f"{key} is not the size that zarr.json says")
    if compressed:
        blosc.decompress(np.frombuffer(rest, np.uint8)[:-4], raw)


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
