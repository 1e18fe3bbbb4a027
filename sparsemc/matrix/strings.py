"""Arrow strings as plain buffers, and a hash table of them."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.kernels.interning import gather_strings, hash_strings, intern, rehash

MOST_IDS = 2**31 - 1
TEXT = pa.large_string()
_NUMBER_TYPES = {
    np.dtype(kind): pa.from_numpy_dtype(kind) for kind in ("int32", "int64", "uint64", "float64")
}


def text_buffers(text: pa.Array) -> tuple[Array, Array]:
    """Return the offsets and bytes of Arrow large strings, without a copy."""
    _, offsets, data = text.buffers()
    views = (
        np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1],
        np.frombuffer(data or b"", np.uint8),
    )
    for view in views:
        view.flags.writeable = False  # or Numba would compile once for each kind
    return views


def text_array(offsets: Array, data: Array) -> pa.Array:
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def number_array(numbers: Array) -> pa.Array:
    """`pa.array` would import pandas, to see whether they are its."""
    return pa.Array.from_buffers(_NUMBER_TYPES[numbers.dtype], len(numbers), [None, pa.py_buffer(numbers)])


def packed(words: Sequence[str]) -> tuple[Array, Array]:
    """Return `text_buffers` of a few words."""
    encoded = [word.encode(errors="replace") for word in words]
    offsets = np.array([0, *itertools.accumulate(map(len, encoded))])
    offsets.flags.writeable = False
    return offsets, np.frombuffer(b"".join(encoded), np.uint8)


def gatherer(ids: pa.Array) -> Callable[[Array], pa.Array]:
    """Return the `take` of text or whole numbers without nulls. For a few positions, Arrow's is slow to begin."""
    if ids.type == TEXT:
        return functools.partial(_gathered_text, *text_buffers(ids))
    return functools.partial(_gathered_numbers, ids.to_numpy())


def _gathered_text(offsets: Array, text: Array, positions: Array) -> pa.Array:
    return text_array(*gather_strings(offsets, text, positions.astype(np.int64, copy=False)))


def _gathered_numbers(numbers: Array, positions: Array) -> pa.Array:
    return number_array(numbers[positions])


class StringTable:
    """Gives each distinct byte string the next position."""

    def __init__(self) -> None:
        self.count = 0
        self._offsets, self._bytes = np.zeros(513, np.int64), np.zeros(4096, np.uint8)
        self._slots = np.zeros((1024, 2), np.uint64)

    def positions(self, offsets: Array, text: Array, *, add: bool) -> Array:
        """Return each string's position. An unknown one is added, or gets −1."""
        hashes = hash_strings(offsets, text)
        positions, done = np.empty(len(hashes), np.int32), 0
        while True:
            known = (self._slots, self._offsets, self._bytes, self.count)
            further, self.count = intern(offsets[done:], text, hashes[done:], positions[done:], *known, add)
            done += further
            if done == len(hashes):
                return positions
            self._grow()

    @property
    def nbytes(self) -> int:
        """Without the text, and with room to double the slots, while the old ones are still held."""
        return 3 * self._slots.nbytes // 2 + self._offsets.nbytes

    @property
    def text_bytes(self) -> int:
        return int(self._offsets[self.count])

    def strings(self, start: int = 0) -> pa.Array:
        return text_array(self._offsets[start : self.count + 1], self._bytes)

    def _grow(self) -> None:
        if self.count + 1 < len(self._offsets):
            self._bytes = _lengthened(self._bytes, 2 * len(self._bytes))
            return
        if self.count >= MOST_IDS:
            raise InputError(f"There are more than {MOST_IDS:,} ids on one side, which is the limit.")
        self._offsets = _lengthened(self._offsets, min(2 * self.count, MOST_IDS) + 1)
        self._slots = doubled(self._slots)


def doubled(slots: Array) -> Array:
    larger = np.zeros((2 * len(slots), 2), np.uint64)
    rehash(slots, larger)
    return larger


def _lengthened(array: Array, length: int) -> Array:
    longer = np.zeros(length, array.dtype)
    longer[: len(array)] = array
    return longer
