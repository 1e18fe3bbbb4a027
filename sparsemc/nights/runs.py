"""The folder of one run in a home."""

import dataclasses
import logging

import numpy as np

from sparsemc.errors import InputError
from sparsemc.fitting.features.newcomers import with_newcomers
from sparsemc.matrix.trees import Group, write_tree
from sparsemc.model.fitted import FittedModel
from sparsemc.model.io import write_model
from sparsemc.nights.ledger import Choices
from sparsemc.nights.screens import Screens
from sparsemc.serving.batches import serving
from sparsemc.serving.filters import allowed_columns, offered_columns
from sparsemc.serving.list_files import LIST_COLUMNS, with_progress
from sparsemc.serving.listing import Filter, Listing
from sparsemc.serving.similar import SIMILAR_COLUMNS, all_with_progress, has_likeness
from sparsemc.store.locations import Location
from sparsemc.store.tables import TableFile

log = logging.getLogger(__name__)


def listing_of(choices: Choices) -> Listing:
    """Any `where` is left out, as a published model has it among its own filters."""
    return dataclasses.replace(Listing(top=choices.top, **choices.listing), where=())


def as_published(model: FittedModel, choices: Choices, screens: Screens) -> FittedModel:
    """Return the model with the ids that features carry, and with the filters that hold wherever it is served."""
    model, allowed = with_newcomers(model), screens.allowed
    if where := tuple(choices.listing.get("where", ())):
        meeting = model.col_ids.keys[allowed_columns(model, None, None, where, ()).marks]
        allowed = meeting if allowed is None else np.intersect1d(meeting, allowed)
    model = dataclasses.replace(model, denied=screens.denied, allowed=allowed)
    if allowed is not None and not len(offered_columns(model)):
        raise InputError("--where and --allow leave no column to list, so nothing was published. Check them.")
    return model


def write_model_and_lists(run: Location, model: FittedModel, choices: Choices, screens: Screens) -> None:
    """A row whose entries have all been corrected away, or have left the window, gets no list."""
    write_model(run / "model", model)
    write_tree(run / "denied", Group(cols=screens.denied, allowed=screens.allowed))
    filled, listing = np.asarray(model.row_degrees) > 0, listing_of(choices)
    filled |= False if model.carried_rows is None else np.asarray(model.carried_rows)
    rows = None if filled.all() else model.row_ids.take(np.flatnonzero(filled))
    with serving(model):
        TableFile(run / "top.parquet", LIST_COLUMNS, overwrite=False).write(
            with_progress([(model, rows)], listing)
        )
        if choices.similar and has_likeness(model):
            alike = all_with_progress(
                model, Filter(top=choices.similar, show=listing.show, max_per=listing.max_per)
            )
            TableFile(run / "similar.parquet", SIMILAR_COLUMNS, overwrite=False).write(alike)
        elif choices.similar:
            log.warning(
                "The model has rank 0, so no column is like another, and there is no similar.parquet."
            )
