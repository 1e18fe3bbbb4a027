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


def id_keys(ids: pa.Array) -> Array:
    """Return a 64-bit hash of each id."""
    return hash_strings(*text_buffers(ids.cast(pa.large_string())))


def plain_column(cells: pa.Array) -> pa.Array:
    """Return cells in a type that Arrow can compute with. Sixteen bytes are spelled as a UUID."""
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
    if cells.type in (pa.binary(), pa.large_binary()) and _are_uuids(cells):
        cells = cells.cast(pa.binary(16))
    return _uuid_text(cells) if cells.type == pa.binary(16) else cells


def _are_uuids(cells: pa.Array) -> bool:
    """Old programs store text as bytes too."""
    if pc.min_max(pc.binary_length(cells)).as_py() != {"min": 16, "max": 16}:
        return False
    try:
        return not pc.all(pc.utf8_is_printable(cells.cast(pa.large_string()))).as_py()
    except pa.ArrowInvalid:
        return True


def _uuid_text(cells: pa.Array) -> pa.Array:
    raw = cells.buffers()[1][16 * cells.offset : 16 * (cells.offset + len(cells))]
    digits = np.frombuffer(raw.hex().lower(), np.uint8).reshape(len(cells), 32)
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    text = text_array(np.arange(len(cells) + 1) * 36, np.ascontiguousarray(spelled).ravel())
    return pc.if_else(cells.is_valid(), text, None)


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
