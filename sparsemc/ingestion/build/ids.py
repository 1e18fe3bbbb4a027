"""Giving ids their positions, as a log brings them."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.kernels.interning import intern_words
from sparsemc.matrix.ids import Ids, widest_type
from sparsemc.matrix.strings import StringTable, doubled, text_buffers
from sparsemc.store.snapshots import IdType


class _IntegerShortcut:
    """Finds an integer by its eight bytes, so that each is spelled out only once."""

    def __init__(self) -> None:
        self._slots = np.zeros((1024, 2), np.uint64)
        self._positions = np.empty(512, np.int32)
        self._count = 0

    @property
    def nbytes(self) -> int:
        """With room to double the slots, while the old ones are still held."""
        return 3 * self._slots.nbytes // 2 + self._positions.nbytes

    def positions(self, ids: Array, of_text: Callable[[pa.Array], Array]) -> Array:
        numbers, new, done = np.empty(len(ids), np.uint32), np.empty_like(ids), 0
        while done < len(ids):
            words = ids[done:].view(np.uint64)
            further, added = intern_words(
                words, numbers[done:], self._slots, new.view(np.uint64), self._count
            )
            if added:
                spelled = pa.array(new[:added]).cast(pa.large_string())
                self._positions[self._count : self._count + added] = of_text(spelled)
            done, self._count = done + further, self._count + added
            if done < len(ids):
                self._slots, self._positions = (
                    doubled(self._slots),
                    np.resize(self._positions, len(self._slots)),
                )
        return self._positions.take(numbers)


class IdRegistry:
    """One side's ids. They keep the type of the first ones for as long as all can be read as that type."""

    def __init__(self, known: Ids | None) -> None:
        self.type: IdType | None = None if known is None else known.type
        self._table = StringTable()
        self._shortcuts: dict[str, _IntegerShortcut] = defaultdict(_IntegerShortcut)
        if known is not None:
            self._text_positions(known.text)
        self._taken = self._table.count

    def __len__(self) -> int:
        return self._table.count

    @property
    def table_bytes(self) -> int:
        return self._table.nbytes + sum(shortcut.nbytes for shortcut in self._shortcuts.values())

    @property
    def text_bytes(self) -> int:
        return self._table.text_bytes

    def positions(self, ids: pa.Array) -> Array:
        if ids.type == pa.large_string():
            self.type = self.type or "string"
            return self._text_positions(ids)
        self.type = self.type or ("uint64" if ids.type == pa.uint64() else "int64")
        return self._shortcuts[str(ids.type)].positions(ids.to_numpy(), self._text_positions)

    def find(self, ids: pa.Array) -> Array:
        """Return where each id is, or −1, and add none."""
        return self._table.positions(*text_buffers(ids.cast(pa.large_string())), add=False)

    def take_new(self) -> pa.Array:
        """Return the ids added since the last call."""
        new, self._taken = self._table.strings(self._taken), len(self)
        if self.type:
            self.type = widest_type(new, self.type)
        return new

    def ids(self) -> Ids:
        return Ids(self._table.strings(), self.type or "string")

    def _text_positions(self, text: pa.Array) -> Array:
        return self._table.positions(*text_buffers(text), add=True)
