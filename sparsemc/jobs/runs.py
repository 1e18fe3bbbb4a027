"""The folder of one run in a nightly home."""

from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.ingestion.excerpts import Banned
from sparsemc.jobs.recommend import recommend
from sparsemc.model.model import Model
from sparsemc.model.parts import read_parts, write_parts
from sparsemc.store.locations import Location


def denied_ids(model: Model, keys: Array) -> Any:
    return model.col_ids.text.filter(np.isin(model.col_ids.keys, keys))


def denied_keys(folder: Location) -> Array:
    return read_parts(folder / "denied", Banned).cols


def write_model_and_lists(folder: Location, model: Model, top: int, denied: Array) -> None:
    """A row whose entries have all been corrected away, or have left the window, gets no list."""
    model.save(folder / "model")
    write_parts(folder / "denied", Banned(denied[:0], denied))
    filled = np.asarray(model.row_degrees) > 0
    rows = None if filled.all() else model.row_ids.take(np.flatnonzero(filled))
    recommend(model, folder / "top.parquet", top=top, rows=rows, deny=denied_ids(model, denied))
