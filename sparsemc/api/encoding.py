"""Which of a table's columns are fitted and as what, and how their fills become cells again."""

import functools
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from sparsemc.api.frames import Column, Fills
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.fitting.marginals import ColumnType, inferred_type

# A mean may lie between a column's levels. The ends of an interval go outwards, and a draw goes either way.
Rounding: TypeAlias = Literal["mean", "down", "up"] | np.random.Generator

# Text with more distinct values than this, or in which they seldom recur, names things and is no category.
_MOST_LEVELS, _MOST_INDICATORS = 30, 100
_TYPES = typing.get_args(ColumnType)


@dataclass(frozen=True)
class Encoded:
    """A column as the matrix has it: as itself, or a category as an indicator for each level."""

    position: int
    column: Column
    stated: ColumnType | None

    @functools.cached_property
    def is_blank(self) -> Array:
        return np.isnan(self.column.values)

    @functools.cached_property
    def levels(self) -> Array:
        return np.unique(self.column.values[~self.is_blank])

    @functools.cached_property
    def kind(self) -> ColumnType:
        if self.column.labels is not None:
            return self.stated or ("ordinal" if self.column.is_ordered else "category")
        return self.stated or inferred_type(self.column.values[~self.is_blank])

    @property
    def width(self) -> int:
        return len(self.levels) if self.kind == "category" else 1

    def numbers(self) -> Array:
        values = self.column.values[:, None]
        return (
            np.where(np.isnan(values), np.nan, values == self.levels) if self.kind == "category" else values
        )

    def fills(self, numbers: Array, rounding: Rounding) -> Fills:
        own, is_drawn = numbers[self.is_blank], isinstance(rounding, np.random.Generator)
        has_levels = self.kind in ("ordinal", "binary") and len(self.levels) > 0
        if self.kind == "category":
            values = self.levels[_level_of(own, rounding)]
        elif has_levels and (is_drawn or self.stated or self.column.is_whole):
            places = np.interp(own[:, 0], self.levels, np.arange(len(self.levels)))
            values = self.levels[_rounded(places, rounding).astype(int)]
        else:
            values = _rounded(own[:, 0], rounding) if self.column.is_whole else own[:, 0]
        if (labels := self.column.labels) is not None:
            values = np.array([labels[int(place)] for place in values], object)
        return Fills(self.is_blank, values)


def _rounded(numbers: Array, rounding: Rounding) -> Array:
    if isinstance(rounding, np.random.Generator):
        return np.asarray(np.floor(numbers + 0.999999 * rounding.random(len(numbers))))
    return np.asarray({"mean": np.rint, "down": np.floor, "up": np.ceil}[rounding](numbers))


def _level_of(indicators: Array, rounding: Rounding) -> Array:
    if not isinstance(rounding, np.random.Generator):
        return np.asarray(indicators.argmax(axis=1))
    ends = np.cumsum(indicators.clip(0) + 1e-9, axis=1)
    return np.asarray(np.argmax(ends >= rounding.random((len(ends), 1)) * ends[:, -1:], axis=1))


def encoded(
    columns: Mapping[int, Column],
    names: list[Any],
    exclude: Iterable[Any],
    types: Mapping[Any, str],
    with_categories: bool,
) -> list[Encoded]:
    """`names` are those of all the table's columns."""
    for name in (*exclude, *types):
        if name not in names:
            raise InputError(f"The table has no column {name!r}. It has {', '.join(map(repr, names[:20]))}.")
    found = [Encoded(k, own, _stated(own, types)) for k, own in columns.items() if own.name not in exclude]
    return sorted(_worth_fitting(found, with_categories), key=lambda one: one.position)


def _stated(column: Column, types: Mapping[Any, Any]) -> ColumnType | None:
    if (kind := types.get(column.name)) is None:
        return None
    values = column.values[~np.isnan(column.values)]
    if kind not in _TYPES:
        raise InputError(
            f"The type of {column.name!r} must be {', '.join(_TYPES[:-1])} or {_TYPES[-1]}, not {kind!r}."
        )
    if column.labels is not None and kind not in ("category", "binary") and not column.is_ordered:
        raise InputError(
            f"{column.name!r} holds labels in no order, so it cannot be {kind}. Give it as numbers."
        )
    if (kind == "positive" and values.min(initial=0) < 0) or (
        kind == "binary" and len(np.unique(values)) > 2
    ):
        raise InputError(
            f"{column.name!r} is not {kind}: it has values from {values.min():g} to {values.max():g}."
        )
    return typing.cast(ColumnType, kind)


def _worth_fitting(columns: list[Encoded], with_categories: bool) -> Iterator[Encoded]:
    """Categories with blanks get the room for indicators first."""
    room = _MOST_INDICATORS * with_categories
    for one in sorted(columns, key=lambda one: not one.is_blank.any()):
        is_category = 0 < len(one.levels) <= min(_MOST_LEVELS, np.count_nonzero(~one.is_blank) / 2)
        if one.column.labels is None and one.kind != "category":
            yield one
        elif len(one.levels) and (one.stated or (is_category and one.width <= room)):
            room -= one.width
            yield one
