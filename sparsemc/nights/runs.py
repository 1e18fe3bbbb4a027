"""The folder of one run in a home."""

import dataclasses

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.trees import Group, read_tree, write_tree
from sparsemc.model.fitted import FittedModel
from sparsemc.model.io import write_model
from sparsemc.serving.batches import serving
from sparsemc.serving.list_files import LIST_COLUMNS, with_progress
from sparsemc.serving.listing import Listing
from sparsemc.store.locations import Location
from sparsemc.store.tables import TableFile


def denied_keys(run: Location) -> Array:
    return np.asarray(read_tree(run / "denied")["cols"])


def denied_beside(model: Location) -> Array | None:
    """Return the keys of the columns that a run denies, if this is a run's model."""
    is_of_run = model.parent.parent.name == "runs" and (model.parent / "denied").is_dir()
    return denied_keys(model.parent) if is_of_run else None


def write_model_and_lists(run: Location, model: FittedModel, top: int, denied: Array) -> None:
    """A row whose entries have all been corrected away, or have left the window, gets no list."""
    write_model(run / "model", model)
    write_tree(run / "denied", Group(cols=denied))
    filled = np.asarray(model.row_degrees) > 0
    rows = None if filled.all() else model.row_ids.take(np.flatnonzero(filled))
    with serving(model):
        lists = with_progress([(dataclasses.replace(model, denied=denied), rows)], Listing(top=top))
        TableFile(run / "top.parquet", LIST_COLUMNS, overwrite=False).write(lists)
