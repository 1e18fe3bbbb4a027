"""The nightly job, and looking after its home."""

import dataclasses
from typing import Any

from sparsemc.api.fit import FIT_OPTIONS
from sparsemc.api.workspace import workspace
from sparsemc.errors import InputError, RefusedError
from sparsemc.fitting.method import Settings, Tunable
from sparsemc.ingestion.features import FeatureFiles
from sparsemc.ingestion.reading import Reading, Storing
from sparsemc.methods import METHODS, asked_method
from sparsemc.nights import history as past
from sparsemc.nights.choosing import is_cleared
from sparsemc.nights.home import Home, changing_home
from sparsemc.nights.intake.listing import input_files
from sparsemc.nights.night import run_night
from sparsemc.nights.options import NightlyOptions, Request
from sparsemc.options import takes
from sparsemc.store.locations import Address
from sparsemc.summaries import Summary


@takes(NightlyOptions, *FIT_OPTIONS)
def nightly(inputs: Any, home: Address, **options: Any) -> Summary:
    """Take in what is new, refit, and publish if the gate agrees. A refusal is exit status 3, or `RefusedError`.

    The method, the features, and what shapes the lists last until they are given again. An empty text ends one.

    Args:
        inputs: Files, or folders of them.
        home: The folder for the store and the runs.
    """
    own, reading = NightlyOptions.among(options), Reading.among(options)
    if reading.wide:
        raise InputError("nightly takes logs, and no table under --wide. Use `complete`.")
    cleared = [name for name in ("row_features", "col_features") if is_cleared(options.get(name))]
    rows, cols = FeatureFiles.among(options | dict.fromkeys(cleared)).sources(reading)
    features: Any = "" if "row_features" in cleared else rows, "" if "col_features" in cleared else cols
    reading = dataclasses.replace(reading, event_id=own.event_id)
    request = Request(
        input_files(inputs), own, reading, Storing.among(options), Settings.among(options), features
    )
    with changing_home(home, create=True) as opened, workspace(opened.root, opened.root) as work:
        night = run_night(opened, request, _lasting_method(opened, options), work.checkpoints)
    if night.is_stopped:
        raise InputError(" ".join(night.summary.reasons) + " Nothing was published.")
    if night.summary.reasons:
        reasons = " ".join(night.summary.reasons)
        raise RefusedError(f"The night was refused, and nothing was published. {reasons}", night.summary)
    if own.require_new and not night.had_news:
        raise InputError("Nothing is new in the input, and --require-new was given.")
    return night.summary


def _lasting_method(home: Home, options: dict[str, Any]) -> Tunable:
    """An option given alone changes just that. A method given by name starts from its defaults."""
    last = home.ledger.current.choices.fitting if home.ledger.current else {"method": "auto"}
    asked = asked_method(options.get("method") or METHODS[last["method"]]().with_options(last), options)
    if asked.given().keys() - asked.options().keys():
        raise InputError("nightly keeps its method's options from night to night, so they cannot be arrays.")
    return asked


@takes()
def history(home: Address) -> Summary:
    """Return a home's `runs`, oldest first, which of them is `current`, and the files `set_aside`.

    Args:
        home: The folder that `nightly` keeps.
    """
    return past.history(Home(home))


@takes()
def rollback(home: Address, *, to: int | None = None) -> Summary:
    """Make an earlier run current again, and set aside the files of the runs after it.

    Args:
        home: The folder that `nightly` keeps.
        to: The run's number. By default, the one before the current.
    """
    with changing_home(home) as opened:
        return past.roll_back(opened, to)
