"""A user's table as columns of numbers, and the same kind of table again with fills in its blanks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.matrix.ids import plain_column


@dataclass(frozen=True)
class Column:
    """`values` are numbers, or else places among the `labels`. Blanks are NaN.

    Attributes:
        is_whole: Its type holds only whole numbers.
        is_ordered: Its labels are in order.
    """

    name: Any
    values: Array
    is_whole: bool = False
    labels: Sequence[Any] | None = None
    is_ordered: bool = False


def holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def columns_of(table: Any) -> dict[int, Column]:
    """Return the columns of numbers or of labels, by their positions."""
    if hasattr(table, "iloc") and table.ndim == 2:
        found = (_of_pandas(name, table.iloc[:, k]) for k, name in enumerate(table.columns))
    elif hasattr(table, "__arrow_c_stream__") and not hasattr(table, "iloc"):
        arrow = pa.table(table)
        found = (_of_arrow(*column) for column in zip(arrow.column_names, arrow.columns, strict=True))
    elif isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "biuf":
        found = (
            Column(k, np.array(own))
            for k, own in enumerate(np.ma.filled(np.ma.asarray(table, float), np.nan).T)
        )
    else:
        raise InputError(
            "impute takes a 2-D array of numbers with NaN for blanks, or a pandas, Polars or Arrow table."
        )
    return {k: column for k, column in enumerate(found) if column}


def _of_pandas(name: Any, series: Any) -> Column | None:
    if hasattr(series, "cat"):
        return _coded(name, series.cat.codes.to_numpy(), series.cat.categories, series.cat.ordered)
    if series.dtype.kind in "biuf":
        return Column(name, series.to_numpy(np.float64, na_value=np.nan), series.dtype.kind != "f")
    try:
        return _coded(name, *series.factorize()) if series.dtype.kind in "OU" else None
    except TypeError:  # lists in its cells
        return None


def _of_arrow(name: str, cells: pa.ChunkedArray) -> Column | None:
    plain = plain_column(cells.combine_chunks())
    if holds_numbers(plain.type):
        values = plain.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return Column(name, values, not pa.types.is_floating(plain.type))
    if plain.type not in (pa.string(), pa.large_string()):
        return None
    coded = plain.dictionary_encode()
    return _coded(name, coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist())


def _coded(name: Any, codes: Array, labels: Sequence[Any], is_ordered: bool = False) -> Column:
    return Column(name, np.where(codes < 0, np.nan, codes), True, list(labels), is_ordered)


@dataclass(frozen=True)
class Fills:
    """For one column: where its blanks are, and their numbers or labels."""

    is_blank: Array
    values: Array


def with_fills(table: Any, fills: Mapping[int, Fills]) -> Any:
    if hasattr(table, "iloc"):
        table = table.copy()
        for k, own in fills.items():
            series = table.iloc[:, k].copy()
            series.array[own.is_blank] = type(series)(own.values).astype(series.dtype).array
            table.isetitem(k, series)
        return table
    if isinstance(table, np.ndarray):
        array = np.array(np.ma.getdata(table), table.dtype if table.dtype.kind == "f" else float)
        for k, own in fills.items():
            array[own.is_blank, k] = own.values
        return array
    if hasattr(table, "lazy"):
        table = table.clone()
        for k, own in fills.items():
            series = table.to_series(k)
            new = type(series)(values=own.values.tolist(), strict=False).cast(series.dtype)
            table.replace_column(k, series.clone().scatter(np.flatnonzero(own.is_blank), new))
        return table
    arrow = pa.table(table)
    for k, own in fills.items():
        arrow = arrow.set_column(k, arrow.field(k), filled_cells(arrow[k].combine_chunks(), own))
    return arrow


def filled_cells(cells: pa.Array, fills: Fills) -> pa.Array:
    plain = plain_column(cells)
    new = pa.array(fills.values).cast(plain.type, safe=False)
    return pc.replace_with_mask(plain, pa.array(fills.is_blank), new).cast(cells.type)
