"""Giving a table back with its blanks filled, and its labels and other cells as they were."""

from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.api.fit import FIT_OPTIONS, fit
from sparsemc.api.model import Model
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.fitting.method import Tunable
from sparsemc.ingestion.reading import Reading
from sparsemc.options import takes
from sparsemc.serving.predicting import predict_positions

_CELLS_AT_ONCE = 1 << 20


def filled(model: Model, values: Array, rows: Array) -> Array:
    """Return the values with each NaN predicted, where `rows` are their positions in the model."""
    if model.estimate.ranks:
        raise InputError(f"The method {model.method} ranks columns, and has no values to fill blanks with.")
    found, step = values.astype(np.float64), max(_CELLS_AT_ONCE // values.shape[1], 1)
    for start in range(0, len(values), step):
        row, col = np.nonzero(np.isnan(part := found[start : start + step]))
        predicted = predict_positions(model, rows[start + row], col)
        part[row, col] = predicted.get("probability", predicted["value"])
    return found


@takes(*FIT_OPTIONS)
def impute(table: Any, method: Tunable | str = "auto", **options: Any) -> Any:
    """Return a copy of a NumPy array, or of a pandas, Polars or Arrow table, with its blanks filled.

    Only columns of numbers that have blanks change, and become floats. `options` are those of `fit`.
    """
    if hasattr(table, "iloc") and table.ndim == 2:
        numeric = [k for k, dtype in enumerate(table.dtypes) if dtype.kind in "biuf"]
        values = table.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
        changes, table = _changes(values, numeric, method, options), table.copy()
        for k, column in changes:
            table.isetitem(k, column)
        return table
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "iloc"):
        arrow = pa.table(table)
        numeric = [k for k, field in enumerate(arrow.schema) if holds_numbers(field.type)]
        columns = [arrow[k].cast(pa.float64(), safe=False).to_numpy() for k in numeric]
        values = np.array(columns).reshape(len(numeric), len(arrow)).T
        for k, column in _changes(values, numeric, method, options):
            arrow = arrow.set_column(k, arrow.column_names[k], [column])
        return type(table)(arrow) if hasattr(table, "lazy") else arrow
    if not isinstance(table, np.ndarray) or table.ndim != 2 or table.dtype.kind not in "biuf":
        raise InputError(
            "impute takes a 2-D array of numbers with NaN for blanks, or a pandas, Polars or Arrow table."
        )
    values = np.array(np.ma.filled(table.astype(np.float64), np.nan))
    for k, column in _changes(values, list(range(values.shape[1])), method, options):
        values[:, k] = column
    return values


def holds_numbers(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _changes(
    values: Array, positions: list[int], method: Tunable | str, options: dict[str, Any]
) -> list[tuple[int, Array]]:
    """Return each column that has blanks, filled, with its position in the table."""
    blanks = Reading(na_values=options.get("na_values", ())).na_numbers
    values = np.where(np.isin(values, blanks), np.nan, values)
    if not len(gappy := np.flatnonzero(np.isnan(values).any(axis=0))):
        return []
    whole = filled(fit(values, method, **options), values, np.arange(len(values)))
    return [(positions[k], whole[:, k]) for k in gappy]
