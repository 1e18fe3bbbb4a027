"""Features as the terms of a regression. Each line has a few of them, with weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.ingestion.infer.features import Feature
from sparsemc.matrix.block import Block

# Of a line, in one group of terms.
_MOST_ITEMS = 16
_KNOTS = 9
# A table with more columns than this likely holds an embedding, whose numbers need no curves.
_MOST_CURVED = 24
_MOST_TERMS = 1 << 15


@dataclass(frozen=True)
class Terms:
    """One group: `numbers`, which are under `count`, and `weights` are lines × a few. Unused places weigh 0."""

    numbers: Array
    weights: Array
    count: int


def terms_of(feature: Feature, columns: int) -> Iterator[Terms]:
    """Yield each way to read a feature, in a table of so many columns. A regression finds out which tell anything."""
    most, numbers = max(_MOST_TERMS // columns, 64), feature.numbers
    if numbers is None:
        names, items = feature.items
        yield from _indicators(items, most)
        if 3 * len(names) > len(items.indices):
            yield from _indicators(feature.words[1], most)
        numbers = _numbers_in(feature.cells)
    elif columns <= _MOST_CURVED and np.array_equal(numbers, np.round(numbers), equal_nan=True):
        yield from _indicators(feature.items[1], most)
    numbers = None if numbers is None else numbers.clip(-1e300, 1e300)
    if numbers is not None and len(np.unique(filled := numbers[~np.isnan(numbers)])) > 1:
        yield _line(numbers, filled)
        if (
            columns <= _MOST_CURVED
            and len(knots := np.unique(np.quantile(filled, np.linspace(0, 1, _KNOTS)))) > 2
        ):
            yield _curve(numbers, knots)


def _indicators(items: Block, most: int) -> Iterator[Terms]:
    """An item that one line alone has says nothing of any other."""
    counts = np.bincount(items.indices, minlength=1)
    commonest = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts > 1))]
    if not len(commonest):
        return
    number = np.full(len(counts), -1)
    number[commonest] = np.arange(len(commonest))
    items = items.where(number[items.indices] >= 0)
    items = items.where(items.places(-number[items.indices]) < _MOST_ITEMS)
    is_used = np.arange(items.degrees.max()) < items.degrees[:, None]
    numbers = np.zeros(is_used.shape, np.int32)
    numbers[is_used] = number[items.indices]
    yield Terms(numbers, is_used.astype(np.float32), len(commonest))


def _line(numbers: Array, filled: Array) -> Terms:
    clipped = numbers.clip(*np.quantile(filled, [0.002, 0.998]))
    clipped /= np.nanmax(np.abs(clipped)) or 1
    standard = np.nan_to_num((clipped - np.nanmean(clipped)) / (np.nanstd(clipped) or 1))
    return Terms(np.zeros((len(numbers), 1), np.int32), standard.astype(np.float32)[:, None], 1)


def _curve(numbers: Array, knots: Array) -> Terms:
    """A number lies between two knots, and weighs on each by its nearness. A blank has a term of its own."""
    place = np.nan_to_num(np.interp(numbers, knots, np.arange(len(knots))), nan=len(knots))
    below = np.floor(place)
    weights = np.column_stack([1 - (place - below), place - below]).astype(np.float32)
    return Terms(np.column_stack([below, np.ceil(place)]).astype(np.int32), weights, len(knots) + 1)


def _numbers_in(cells: pa.Array) -> Array | None:
    """Return the dates that most cells are, or else their last numbers, as in a title's year or in 250 g."""
    days = pc.strptime(pc.utf8_slice_codeunits(cells, 0, 10), "%Y-%m-%d", "s", error_is_null=True).cast(
        pa.int64()
    )
    lasts = pc.struct_field(pc.extract_regex(cells, r"(?P<last>\d{1,15}(?:\.\d{1,15})?)\D*$"), "last")
    for found in (days, lasts):
        if found.null_count - cells.null_count < 0.2 * (len(cells) - cells.null_count):
            return np.asarray(found.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return None
