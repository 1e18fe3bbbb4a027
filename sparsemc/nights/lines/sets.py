"""Sets of a home's lines, as Roaring bitmaps of their numbers.

A line's number is its segment's number << 32 | its index in that segment. A run of lines takes a few bytes, and
scattered lines two bytes each.
"""

import array
import base64
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from pyroaring import BitMap64

from sparsemc.arrays import Array

Lines: TypeAlias = BitMap64

INDEX_BITS = 32


@dataclass(frozen=True)
class Holdings:
    """The lines of a home at one moment.

    Attributes:
        held: Those that some file has, or had when it was deleted, and those that are `kept`.
        kept: Those that stay though their file has lost them: they rolled off, or --on-rewrite said to keep them.
        corrected: Those held that do not count, because a later line gave their event another value.
    """

    held: Lines = field(default_factory=Lines)
    kept: Lines = field(default_factory=Lines)
    corrected: Lines = field(default_factory=Lines)

    @property
    def counted(self) -> Lines:
        return self.held - self.corrected


def first_lines(segment_number: int, count: int) -> Lines:
    start = segment_number << INDEX_BITS
    return Lines(range(start, start + count))


def from_numbers(numbers: Array) -> Lines:
    words = array.array("Q")
    words.frombytes(np.ascontiguousarray(numbers, np.uint64).tobytes())
    return Lines(words)


def as_numbers(lines: Lines) -> Array:
    """Return the lines' numbers in ascending order, as uint64."""
    return np.frombuffer(lines.to_array(), np.uint64)


def union(sets: Iterable[Lines]) -> Lines:
    """Unite in pairs, since each step takes as long as its larger set."""
    left = [lines for lines in sets if lines] or [Lines()]
    while len(left) > 1:
        left = [Lines().union(*left[k : k + 2]) for k in range(0, len(left), 2)]
    return left[0].copy()


def by_segment(lines: Lines) -> dict[int, Lines]:
    """Split lines by their segment's number."""
    found, start, last = {}, 0, lines.max() if lines else -1
    while start <= last:
        number, count = lines.next_set_bit(start) >> INDEX_BITS, 1 << 16
        start = (number + 1) << INDEX_BITS
        while (after := (number << INDEX_BITS) + count) <= last and lines.next_set_bit(after) < start:
            count *= 2
        found[number] = lines & first_lines(number, count)
    return found


def as_bytes(lines: Lines) -> bytes:
    (packed := lines.copy()).run_optimize()
    return packed.serialize()


def as_text(lines: Lines) -> str:
    return base64.b64encode(as_bytes(lines)).decode() if lines else ""


def from_text(text: str) -> Lines:
    return Lines.deserialize(base64.b64decode(text)) if text else Lines()
