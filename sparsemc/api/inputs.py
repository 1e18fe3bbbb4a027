"""From paths and frames to a stored matrix."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.advice import flag_of
from sparsemc.errors import InputError
from sparsemc.ingestion.build.lines import reweighed
from sparsemc.ingestion.features import FeatureFiles
from sparsemc.ingestion.ingest import Frame, check_fixed, ingest_inputs
from sparsemc.ingestion.reading import Reading, Storing
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix import matrix
from sparsemc.matrix.ids import Ids
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.fitted import FittedModel
from sparsemc.options import Options, takes
from sparsemc.store.formats import STORE
from sparsemc.store.locations import Address, Remote, locate
from sparsemc.store.snapshots import Kind

INPUT_OPTIONS: tuple[type[Options], ...] = (Reading, Storing)


@takes(*INPUT_OPTIONS)
def ingest(inputs: Any, store: Address | None = None, **options: Any) -> Matrix:
    """Add the inputs to a store, which is created if need be. If anything fails, the store stays as it was.

    A file that the store already has adds nothing, and one that has grown adds its new lines.

    Args:
        inputs: Files or folders of them. In Python, also data frames, sparse matrices and arrays.
        store: The store's folder. In Python, by default a temporary one, which lasts as long as the result.
    """
    return ingest_inputs(
        Inputs(inputs, Reading.among(options)), store, Storing.among(options), is_lasting=store is not None
    )


def only_store(data: Any) -> Matrix | None:
    """Return the matrix that `data` is or names, if it is nothing else."""
    only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if isinstance(only, str | os.PathLike | Remote) and STORE.is_at(locate(only)):
        return matrix.open(only)
    return only if isinstance(only, Matrix) else None


def as_matrix(data: Any, options: dict[str, Any]) -> Matrix:
    """Return a matrix as it is, open a store, or else ingest into a temporary store."""
    reading, storing, stored = Reading.among(options), Storing.among(options), only_store(data)
    if stored is None or (reading.value is False and stored.kind != "events"):
        return ingest_inputs(Inputs(stored or data, reading), None, storing)
    check_fixed(stored.path, stored.snapshot, storing)
    for name, value in reading.given().items():
        if name != "event_weights" and value is not False:
            raise InputError(f"{flag_of(name)} is for reading files, and {stored.path} is a store.")
    if reading.weights:
        stored = reweighed(stored, reading.weights)
    elif reading.event is False and stored.snapshot.event_weights:
        stored = reweighed(stored, dict.fromkeys(stored.snapshot.event_weights, 1.0))
    return stored.through(stored.view) if reading.time is False else stored


def feature_adder(options: dict[str, Any]) -> Callable[[Matrix], Matrix]:
    """Find any files of features now, and return what reads them for a matrix."""
    rows, cols = FeatureFiles.among(options).sources(Reading.among(options))
    return lambda data: data.with_features(
        rows.read(data.row_ids) if rows else data.row_features,
        cols.read(data.col_ids) if cols else data.col_features,
    )


def following(earlier: Matrix, data: Any, reading: Reading, storing: Storing) -> Matrix:
    """Return entries in an earlier matrix's positions and blocks, with any new ids after them."""
    frame = Frame(earlier.row_ids, earlier.col_ids, earlier.view.bounds, earlier.snapshot.event_weights)
    return ingest_inputs(Inputs(data, reading), None, storing, frame)


def lined_up(
    model: FittedModel, data: Any, reading: Reading, kind: Kind | None, *, new_rows: bool = False
) -> Matrix:
    """Return entries in the model's own positions and blocks, with any new ids after them.

    With `new_rows`, only the columns are the model's.
    """
    rows, bounds = model.row_ids, model.seen.bounds
    if new_rows:
        rows, bounds = Ids(pa.array([], pa.large_string()), rows.type), np.zeros(1, int)
    storing = Storing(kind=kind, duplicates=model.repeat_rule if kind == model.kind else None)
    frame = Frame(rows, model.col_ids, bounds, model.event_weights)
    return ingest_inputs(Inputs(data, reading), None, storing, frame)
