"""Giving a table back with its blanks filled, and its labels, types and other cells as they were."""

import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparsemc.api.encoding import Encoded, Rounding, encoded
from sparsemc.api.fit import FIT_OPTIONS, fit
from sparsemc.api.frames import columns_of, with_fills
from sparsemc.api.inputs import ingest
from sparsemc.api.model import Model
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.fitting.method import Settings, Tunable
from sparsemc.ingestion.batch import shown
from sparsemc.ingestion.reading import Reading
from sparsemc.methods import asked_method
from sparsemc.methods.auto import Auto
from sparsemc.methods.copula import Copula
from sparsemc.options import takes
from sparsemc.serving.predicting import predict_positions

log = logging.getLogger(__name__)

_CELLS_AT_ONCE = 1 << 20
_ROUNDINGS: dict[str, Rounding] = {"value": "mean", "low": "down", "high": "up"}


def filled(model: Model, values: Array, rows: Array, keys: Sequence[str] = ("value",)) -> Array:
    """Return the values with each NaN predicted, once for each key. `rows` are their positions in the model."""
    if model.estimate.ranks:
        raise InputError(f"The method {model.method} ranks columns, and has no values to fill blanks with.")
    found, step = np.array([values] * len(keys), np.float64), max(_CELLS_AT_ONCE // values.shape[1], 1)
    for start in range(0, len(values), step):
        row, col = np.nonzero(np.isnan(values[start : start + step]))
        predicted = predict_positions(model, rows[start + row], col, with_interval=len(keys) > 1)
        predicted["value"] = predicted.get("probability", predicted["value"])
        found[:, start + row, col] = [predicted[key] for key in keys]
    return found


def warn_of_empty_columns(names: Iterable[Any]) -> None:
    if listed := ", ".join(map(shown, list(names)[:10])):
        log.warning(
            "Nothing is known of the columns with no values, so their fills mean nothing: %s.", listed
        )


@takes(*FIT_OPTIONS)
def impute(
    table: Any,
    method: Tunable | str = "auto",
    *,
    intervals: bool = False,
    draws: int | None = None,
    exclude: Any = (),
    types: Mapping[Any, str] | None = None,
    **options: Any,
) -> Any:
    """Return a copy of a NumPy array, or of a pandas, Polars or Arrow table, with its blanks filled.

    Args:
        table: Blanks are NaN or null.
        method: One of `sparsemc.methods`, or its name. Further options are those of `fit`.
        intervals: Return the filled table, and those with the low and the high end of each 90% interval.
        draws: Return a list of this many tables, each filled at random, for multiple imputation.
        exclude: Columns that are neither used nor filled, by name, or in an array by position.
        types: Of some columns: real, positive, ordinal, binary or category. By default they are inferred.
    """
    asked = _method_for(asked_method(method, options), intervals, draws)
    columns = _encoded(table, exclude, types or {}, isinstance(asked, Auto | Copula), options)
    if not any(one.is_blank.any() for one in columns):
        copies = [with_fills(table, {}) for _ in range(3 if intervals else draws or 1)]
        return tuple(copies) if intervals else copies if draws else copies[0]
    warn_of_empty_columns(one.column.name for one in columns if one.is_blank.all())
    values, ends = np.hstack([one.numbers() for one in columns]), np.cumsum([one.width for one in columns])
    if isinstance(asked, Auto | Copula):
        kinds = [
            one.kind if one.stated or one.kind == "category" else None
            for one in columns
            for _ in range(one.width)
        ]
        asked = dataclasses.replace(
            asked, types={str(k): kind for k, kind in enumerate(kinds) if kind} or None
        )
    data = ingest(values)
    model = fit(data, asked, **{name: one for name, one in options.items() if name != "na_values"})

    def table_of(numbers: Array, rounding: Rounding, means: Array | None = None) -> Any:
        """A category has no interval."""
        fills = {}
        for one, end in zip(columns, ends, strict=True):
            source = means if means is not None and one.kind == "category" else numbers
            if one.is_blank.any():
                fills[one.position] = one.fills(source[:, end - one.width : end], rounding)
        return with_fills(table, fills)

    if draws:
        seed = Settings.among(options).seed
        random, tuned = np.random.default_rng(seed), Copula().with_options(model.options)
        return [
            table_of(copula.drawn(values, random), random) for copula in tuned.resampled(data, draws, seed)
        ]
    if intervals and not model.estimate.has_intervals:
        raise InputError(f"The method {model.method} gives no intervals. Use copula or bayes.")
    keys = list(_ROUNDINGS) if intervals else ["value"]
    found = filled(model, values, np.arange(len(values)), keys)
    tables = tuple(
        table_of(numbers, _ROUNDINGS[key], found[0]) for numbers, key in zip(found, keys, strict=True)
    )
    return tables if intervals else tables[0]


def _method_for(asked: Tunable, intervals: bool, draws: int | None) -> Tunable:
    if draws is None:
        return asked
    if not isinstance(draws, int | np.integer) or draws < 1 or intervals:
        raise InputError("`draws` must be a whole number of at least 1, and does not go with `intervals`.")
    if not isinstance(asked, Auto | Copula):
        raise InputError(f"Only copula makes proper draws, and not {asked.name}. Leave the method out.")
    return Copula(**asked.given())


def _encoded(
    table: Any, exclude: Any, types: Mapping[Any, str], with_categories: bool, options: dict[str, Any]
) -> list[Encoded]:
    blanks = Reading(na_values=options.get("na_values", ())).na_numbers
    columns = {
        k: own
        if own.labels
        else dataclasses.replace(own, values=np.where(np.isin(own.values, blanks), np.nan, own.values))
        for k, own in columns_of(table).items()
    }
    names = list(getattr(table, "column_names", getattr(table, "columns", columns)))
    return encoded(
        columns, names, [exclude] if isinstance(exclude, str | int) else list(exclude), types, with_categories
    )
