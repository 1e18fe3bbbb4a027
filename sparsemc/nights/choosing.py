"""What lasts from night to night: each choice is tonight's if it was given, and otherwise the current run's."""

import dataclasses
import math
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fingerprints import fingerprint
from sparsemc.fitting.method import Tunable
from sparsemc.ingestion.id_lists import read_id_list
from sparsemc.matrix.features import FeatureTable
from sparsemc.matrix.ids import id_keys
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Choices
from sparsemc.nights.options import NightlyOptions, Request
from sparsemc.nights.screens import Screens
from sparsemc.serving.filters import check_features_named
from sparsemc.serving.listing import USUAL_TOP, Listing

Features = tuple[FeatureTable | None, FeatureTable | None]

_OF_LISTING = ("show", "where", "max_per", "explain", "include_seen", "only_seen")


def chosen_screens(home: Home, options: NightlyOptions) -> Screens:
    run = home.ledger.current
    last = Screens.of_run(home.folder(run)) if run else Screens(np.empty(0, np.uint64))

    def keys(given: Any, before: Array | None) -> Array | None:
        if given is None or is_cleared(given):
            return before if given is None else None
        return np.unique(id_keys(read_id_list(given, home.ids[1])))

    denied = keys(options.deny, last.denied)
    return Screens(last.denied[:0] if denied is None else denied, keys(options.allow, last.allowed))


def is_cleared(given: Any) -> bool:
    """An empty text ends a lasting choice."""
    return isinstance(given, str) and not given


def chosen(home: Home, options: NightlyOptions, method: Tunable, screens: Screens) -> Choices:
    """The features' part is still the current run's."""
    last = home.ledger.current.choices if home.ledger.current else Choices(top=USUAL_TOP)
    window = last.window if options.window is None else float(options.window)
    # An option that an upgrade has added is no change while it is at its default.
    is_same = (
        last.fitting.get("method") == method.name and type(method)().with_options(last.fitting) == method
    )
    return dataclasses.replace(
        last,
        fitting=last.fitting if is_same else {"method": method.name, **method.options()},
        top=options.top or last.top,
        window=None if window == math.inf else window,
        deny=fingerprint(screens.denied, lasting=True),
        allow="" if screens.allowed is None else fingerprint(screens.allowed, lasting=True),
        similar=last.similar if options.similar is None else options.similar,
        listing=_listing(last.listing, options),
    )


def _listing(last: dict[str, Any], options: NightlyOptions) -> dict[str, Any]:
    given = {name: one for name, one in options.given().items() if name in _OF_LISTING}
    if given.get("include_seen") or given.get("only_seen"):
        last = last | {"include_seen": False, "only_seen": False}
    listing = Listing(**last | given).given()
    return {name: list(one) if isinstance(one, tuple) else one for name, one in listing.items()}


def chosen_features(home: Home, request: Request, choices: Choices) -> tuple[Choices, Features]:
    """Ids that were forgotten stay out."""
    run, banned = home.ledger.current, home.banned(home.ledger)
    before: Features = None, None
    if run and run.choices.features and None in request.features:
        before = (model := home.model(run)).row_features, model.col_features
    tables = []
    for source, old, ids, keys in zip(
        request.features, before, home.ids, (banned.rows, banned.cols), strict=True
    ):
        tables.append(old if source is None else source.read(ids, keys) if source else None)
    check_features_named(tables[1], Listing(**choices.listing))
    if any(source is not None for source in request.features):
        records = [table and {"names": table.names, "cells": table.fingerprint} for table in tables]
        choices = dataclasses.replace(choices, features=records if any(tables) else [])
    return choices, (tables[0], tables[1])
