"""Giving ids their positions, as a log brings them."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.matrix.ids import Ids, widest_type
from sparsemc.matrix.strings import StringTable, text_buffers
from sparsemc.store.snapshots import IdType


class _IntegerShortcut:
    """Finds an integer by its eight bytes, so that each is spelled out only once."""

    def __init__(self) -> None:
        self.table = StringTable()
        self.positions = np.empty(0, np.int32)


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
        shortcuts = (
            s.table.nbytes + s.table.text_bytes + s.positions.nbytes for s in self._shortcuts.values()
        )
        return self._table.nbytes + sum(shortcuts)

    @property
    def text_bytes(self) -> int:
        return self._table.text_bytes

    def positions(self, ids: pa.Array) -> Array:
        if ids.type == pa.large_string():
            self.type = self.type or "string"
            return self._text_positions(ids)
        self.type = self.type or ("uint64" if ids.type == pa.uint64() else "int64")
        return self._integer_positions(ids)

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

    def _integer_positions(self, ids: pa.Array) -> Array:
        shortcut = self._shortcuts[str(ids.type)]
        offsets, before = np.arange(0, 8 * len(ids) + 1, 8), shortcut.table.count
        offsets.flags.writeable = False
        found = shortcut.table.positions(offsets, ids.to_numpy().view(np.uint8), add=True)
        if (count := shortcut.table.count) > before:
            new_offsets, raw = text_buffers(shortcut.table.strings(before))
            new = pa.array(raw[new_offsets[0] : new_offsets[-1]].view(str(ids.type)))
            if count > len(shortcut.positions):
                shortcut.positions = np.resize(shortcut.positions, 2 * count)
            shortcut.positions[before:count] = self._text_positions(new.cast(pa.large_string()))
        return np.asarray(shortcut.positions.take(found))
