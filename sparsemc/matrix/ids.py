"""The ids of rows or columns. Each is kept as text, and an integer as its decimal spelling."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.kernels.interning import hash_strings
from sparsemc.matrix.strings import TEXT, StringTable, number_array, packed, text_array, text_buffers
from sparsemc.store.arrays import read_array, write_group
from sparsemc.store.locations import Location
from sparsemc.store.snapshots import IdType

_SPELLED_BYTES = 16 << 20
_FEW = 64
# In bytes. Shorter cells that are not UTF-8 are more likely text in another encoding than keys.
_SHORTEST_KEY = 8


def id_keys(ids: pa.Array) -> Array:
    """Return a 64-bit hash of each id."""
    return hash_strings(*text_buffers(ids.cast(pa.large_string())))


def plain_column(cells: pa.Array) -> pa.Array:
    """Return cells in a type that Arrow can compute with. Raw bytes are spelled in hex, and 16 as a UUID."""
    if isinstance(cells, pa.ExtensionArray):
        return plain_column(cells.storage)
    if pa.types.is_dictionary(cells.type):
        # Arrow cannot select from the string views that Polars gives.
        is_view = cells.type.value_type == pa.string_view()
        return plain_column(
            (plain_column(cells.dictionary) if is_view else cells.dictionary).take(cells.indices)
        )
    if cells.type == pa.string_view():
        return cells.cast(pa.large_string())
    if cells.type == pa.binary_view():
        cells = cells.cast(pa.large_binary())
    if cells.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(cells.type):
        width = 16 if cells.type == pa.binary(16) else _width_of_raw_bytes(cells)
        return _hex_text(cells.cast(pa.binary(width))) if width else cells
    return cells


def _width_of_raw_bytes(cells: pa.Array) -> int | None:
    """Return the length of keys such as hashes, or None for text, which old programs store as bytes too."""
    lengths = pc.min_max(pc.binary_length(cells)).as_py()
    if lengths["min"] != lengths["max"] or (lengths["min"] or 0) < _SHORTEST_KEY:
        return None
    try:
        is_text = pc.all(pc.utf8_is_printable(cells.cast(pa.large_string()))).as_py()
    except pa.ArrowInvalid:
        is_text = False
    return None if is_text else int(lengths["min"])


def _hex_text(cells: pa.Array) -> pa.Array:
    width = cells.type.byte_width
    raw = cells.buffers()[1][width * cells.offset : width * (cells.offset + len(cells))]
    digits = np.frombuffer(raw.hex().lower(), np.uint8).reshape(len(cells), 2 * width)
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1) if width == 16 else digits
    text = text_array(np.arange(len(cells) + 1) * spelled.shape[1], np.ascontiguousarray(spelled).ravel())
    return pc.if_else(cells.is_valid(), text, None)


def _timestamp_text(stamps: pa.Array) -> pa.Array:
    """Spell a moment the same whatever its unit and zone: with nine decimals, and in UTC if it has a zone."""
    unit, zone = stamps.type.unit, stamps.type.tz
    text = stamps.cast(pa.timestamp(unit)).cast(TEXT)
    ending = {"s": ".000000000", "ms": "000000", "us": "000", "ns": ""}[unit] + "Z" * bool(zone)
    return pc.binary_join_element_wise(text, pa.scalar(ending, TEXT), pa.scalar("", TEXT))


def as_id_array(ids: Any, name: str) -> pa.Array:
    """Return any sequence of ids as Arrow large strings, int64 or uint64. Missing ids stay null."""
    if (few := _few_plain_ids(ids)) is not None:
        return few
    if isinstance(ids, Ids):
        return ids.to_arrow()
    if isinstance(ids, pa.ChunkedArray):
        ids = ids.combine_chunks()
    if not isinstance(ids, pa.Array):
        if isinstance(ids, str | bytes) or not hasattr(ids, "__iter__"):
            ids = [ids]
        elif not hasattr(ids, "__getitem__"):
            ids = list(ids)
        try:
            ids = pa.array(ids, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # integers mixed with text, or beyond int64
            ids = pa.array(
                [None if one is None or one != one else str(one) for one in ids], pa.large_string()
            )
        return as_id_array(ids, name)
    ids = plain_column(ids)
    if ids.type == pa.uint64():
        return ids
    if pa.types.is_timestamp(ids.type):
        return _timestamp_text(ids)
    try:
        if pa.types.is_decimal(ids.type):
            whole = ids.cast(pa.decimal256(76, 0))
            return whole.cast(
                pa.int64() if (pc.max(pc.abs(whole)).as_py() or 0) < 2**63 else pa.large_string()
            )
        # Arrow refuses a float that is not a whole number.
        numeric = pa.types.is_integer(ids.type) or pa.types.is_floating(ids.type)
        if pa.types.is_floating(ids.type):
            exact_below = 2 ** (np.finfo(f"f{ids.type.byte_width}").nmant + 1)
            if (pc.max(pc.abs(ids)).as_py() or 0) >= exact_below:
                raise pa.ArrowInvalid("floats this large have lost digits")
        return ids.cast(pa.int64() if numeric else pa.large_string())
    except pa.ArrowException as error:
        raise InputError(f"{name} must be text or whole numbers ({error}).") from None


def _few_plain_ids(ids: Any) -> pa.Array | None:
    """A request has a few of Python's own strings or integers, on which Arrow would spend more time than its list."""
    ids = ids if type(ids) is list else [ids]
    kinds = set(map(type, ids)) if len(ids) <= _FEW else None
    if kinds == {str}:
        return text_array(*packed(ids))
    return number_array(np.array(ids)) if kinds == {int} and max(map(abs, ids)) < 2**63 else None


def widest_type(text: pa.Array, wanted: IdType) -> IdType:
    """Return `wanted` if every id is the plain spelling of such an integer, and otherwise "string"."""
    if wanted == "string":
        return wanted
    try:
        return wanted if text.cast(wanted).cast(pa.large_string()).equals(text) else "string"
    except pa.ArrowInvalid:
        return "string"


class Ids:
    """The ids of one side, by position."""

    def __init__(self, text: pa.Array, type: IdType) -> None:
        self.text, self.type = text, type

    @functools.cached_property
    def keys(self) -> Array:
        """A hash of each id, which no append or reordering changes."""
        return id_keys(self.text)

    @functools.cached_property
    def _table(self) -> StringTable:
        table = StringTable()
        table.positions(*text_buffers(self.text), add=True)
        return table

    @functools.cached_property
    def longest(self) -> int:
        """In bytes."""
        return int(np.diff(text_buffers(self.text)[0]).max(initial=0))

    def positions(self, ids: pa.Array) -> Array:
        """Return where each id is, or −1."""
        if ids.type == TEXT:
            spelled = text_buffers(ids)
        elif len(ids) <= _FEW and ids.type == pa.int64() and not ids.null_count:
            spelled = packed(list(map(str, ids.to_numpy().tolist())))
        else:
            spelled = text_buffers(ids.cast(TEXT))
        return self._table.positions(*spelled, add=False)

    def take(self, positions: Array) -> pa.Array:
        return self._typed.take(positions)

    def to_arrow(self) -> pa.Array:
        return self._typed

    def to_list(self) -> list[Any]:
        return list(self.to_arrow().to_pylist())

    @functools.cached_property
    def _typed(self) -> pa.Array:
        return self.text if self.type == "string" else self.text.cast(self.type)

    def __len__(self) -> int:
        return len(self.text)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_arrow().to_numpy(zero_copy_only=False), dtype)

    def __repr__(self) -> str:
        return f"Ids({len(self):,} of type {self.type})"


def spelling_runs(lines: int, rows: Ids, cols: Ids) -> Iterator[slice]:
    """Yield runs of lines whose ids, spelled out, take little memory. There is always one."""
    step = _SPELLED_BYTES // (rows.longest + cols.longest + 16)
    return (slice(start, start + step) for start in range(0, max(lines, 1), step))


def write_ids(path: Location, text: pa.Array) -> None:
    offsets, data = text_buffers(text)
    write_group(path, {"offsets": offsets - offsets[0], "bytes": data[offsets[0] : offsets[-1]]})


def read_ids(parts: Sequence[tuple[Location, int]], type: IdType) -> Ids:
    """Read and join groups of ids, each given with how many it holds."""
    texts = [pa.array([], pa.large_string())]
    for path, count in parts:
        if count:
            offsets = read_array(path / "offsets", count + 1)
            texts.append(text_array(offsets, read_array(path / "bytes", offsets[-1])))
    return Ids(pa.concat_arrays(texts), type)
