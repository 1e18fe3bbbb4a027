"""What a column of a table of features holds: numbers, categories, lists or text."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.ingestion.batch import Faults, flags
from sparsemc.ingestion.infer.cells import BLANKS
from sparsemc.ingestion.numbers import NumberReader
from sparsemc.matrix.block import Block

_NO_NUMBER = pa.array([*BLANKS, "\\n"], pa.large_string())
# A comma or a semicolon sets off a list's items if most of those then come again. It may just be in a name.
_MOST_LONE_ITEMS = 0.3
_SAMPLE = 5000


class Feature:
    """`cells` are text, with nulls for blanks."""

    def __init__(self, cells: pa.Array) -> None:
        self.cells = cells

    @functools.cached_property
    def numbers(self) -> Array | None:
        """Has NaN for blanks. A code such as 007, or one too long for a float, is no number."""
        is_filled = ~flags(pc.is_in(pc.ascii_lower(self.cells.fill_null("")), _NO_NUMBER))
        filled = self.cells.filter(is_filled)
        if not len(filled) or pc.any(pc.match_substring_regex(filled, r"^0\d|^\d{16,}$")).as_py():
            return None
        for some in (filled[:_SAMPLE], filled):
            found = NumberReader(None).read(some, faults := Faults(str))
            if not np.isfinite(found).all():
                return None
        numbers = np.full(len(is_filled), np.nan)
        numbers[is_filled] = found
        return None if faults.reasons() else numbers

    @property
    def first_word(self) -> str | None:
        """A cell that keeps it from being numbers."""
        cells = self.cells.drop_null().unique()
        return next(
            (
                cell.as_py()
                for k, cell in enumerate(cells[:_SAMPLE])
                if cell.as_py().lower() not in BLANKS and Feature(cells[k : k + 1]).numbers is None
            ),
            None,
        )

    @functools.cached_property
    def typed(self) -> pa.Array:
        """The cells as numbers, if that is what they plainly spell."""
        for kind in (pa.int64(), pa.float64()) if self.numbers is not None else ():
            try:
                return self.cells.cast(kind)
            except pa.ArrowInvalid:
                continue
        return self.cells

    @functools.cached_property
    def items(self) -> tuple[pa.Array, Block]:
        """The distinct items, and which of them each cell has. A cell that is no list is one item."""
        sample = self.cells.drop_null()[:_SAMPLE]
        if len(sample) and pc.all(pc.match_substring_regex(sample, r"(?s)^\[.*\]$")).as_py():
            return _items(pc.split_pattern(self.cells, ","), " []'\"")
        for separator in (";", ",") if self.numbers is None else ():
            names, items = _items(pc.split_pattern(sample.unique(), separator))
            is_lone = np.bincount(items.indices, minlength=len(names)) == 1
            if items.degrees.max(initial=0) > 1 and is_lone[items.indices].mean() <= _MOST_LONE_ITEMS:
                return _items(pc.split_pattern_regex(self.cells, f"[|{separator}]"))
        return _items(pc.split_pattern(self.cells, "|"))

    @functools.cached_property
    def words(self) -> tuple[pa.Array, Block]:
        """Likewise, in lower case."""
        return _items(pc.split_pattern_regex(pc.utf8_lower(self.cells), r"[^\pL\pN]+"))


def _items(lists: pa.Array, trimmed: str = " ") -> tuple[pa.Array, Block]:
    items = pc.utf8_trim(pc.list_flatten(lists), trimmed)
    is_item = flags(pc.not_equal(items, ""))
    coded, cells = (
        items.filter(is_item).dictionary_encode(),
        pc.list_parent_indices(lists).to_numpy()[is_item],
    )
    keys = np.unique(cells << 32 | coded.indices.to_numpy())
    return coded.dictionary, Block.of_keys(keys, len(lists))
