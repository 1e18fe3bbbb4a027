"""The nightly job: take in what is new, refit, and publish if the gate agrees."""

import dataclasses
import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError, RefusedError
from sparsemc.execution.progress import timing
from sparsemc.figures import Figures
from sparsemc.fingerprints import fingerprint
from sparsemc.home.arrivals import find_arrivals, input_files
from sparsemc.home.aside import accepting, waiting_arrivals
from sparsemc.home.home import Home, changing_home
from sparsemc.home.intake import Intake
from sparsemc.home.ledger import Choices
from sparsemc.home.whereabouts import Whereabouts
from sparsemc.ingestion.id_lists import read_id_list
from sparsemc.ingestion.reading import Reading, split_options
from sparsemc.jobs import forget as forgetting
from sparsemc.jobs.night import Night
from sparsemc.jobs.runs import denied_keys
from sparsemc.jobs.workspace import workspace
from sparsemc.matrix.ids import id_keys
from sparsemc.methods import METHODS
from sparsemc.methods.driver import as_method
from sparsemc.methods.method import Method, Settings
from sparsemc.methods.plan import reading_for
from sparsemc.model.recommending import check_top
from sparsemc.store.locations import Address

log = logging.getLogger(__name__)


def nightly(
    inputs: Any,
    home: Address,
    *,
    top: int | None = None,
    keep: int | None = None,
    window: float | None = None,
    deny: Any = None,
    accept: Address | Sequence[Address] = (),
    forget: Any = None,
    forget_cols: Any = None,
    retune: bool = False,
    force: bool = False,
    require_new: bool = False,
    method: Method | str | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Figures:
    """Run one night. Raise `RefusedError` if the gate refuses it.

    The method and its options, `top`, `keep`, `window` and `deny` last until they are given again.

    Args:
        inputs: Files, or folders of them.
        window: In seconds, back from the latest entry. `math.inf` is none.
        accept: Files that were set aside, to take in after all.
        forget, forget_cols: Row ids and column ids to erase, or files of them.
        retune: Choose the method's options afresh.
        force: Publish the candidate whatever its comparison shows.
        options: Those of `ingest` and of the method.
    """
    started, settings, (reading, method_options) = (
        time.monotonic(),
        Settings(seed, tol, max_iter),
        split_options(options),
    )
    check_top(1 if top is None else top)
    if (keep is not None and keep < 1) or (window is not None and not window > 0):
        raise InputError("--keep must be 1 or more, and --window longer than 0.")
    if reading.get("wide"):
        raise InputError("nightly takes logs, and not --wide tables. Use `sparsemc complete`.")
    files, encoding = input_files(inputs), Reading.among(reading).encoding
    with (
        changing_home(home, create=True) as found,
        workspace(found.root, found.root) as work,
        timing() as stages,
    ):
        denied = _denied(found, deny)
        choices = _choices(found, method, method_options, top, window, denied)
        ledger, forgotten = (
            forgetting.forget(found, forget, forget_cols)
            if _given(forget, forget_cols)
            else (found.ledger, 0)
        )
        ledger, arrivals = find_arrivals(
            files, dataclasses.replace(ledger, keep=keep or ledger.keep).trimmed(), Reading.among(reading)
        )
        accepted = [accept] if isinstance(accept, str) or not isinstance(accept, Sequence) else accept
        ledger, arrivals = accepting(ledger, accepted, arrivals, encoding)
        night = Night(found, choices, denied, settings, work.checkpoints, stages, started)
        intake = Intake(
            found, ledger, reading, choices.window, Whereabouts(ledger, [file.name for file in files])
        )
        with reading_for(METHODS[choices.fitting["method"]]().with_options(choices.fitting)):
            intake.take([*waiting_arrivals(found, ledger), *arrivals], night.check_files, night.after_intake)
        current, is_new = found.ledger.current, bool(found.ledger.pending)
        assert found.snapshot is not None
        is_stale = not current or current.basis != found.ledger.basis(choices, found.snapshot)
        if not intake.rejected and (retune or is_stale):
            night.fit_and_publish(retune, force)
    result = Figures(night.result(), forgotten=forgotten)
    if intake.rejected and all(part.status == "unreadable" for part in intake.rejected):
        raise InputError(" ".join(part.reason for part in intake.rejected) + " Nothing was published.")
    if result.reasons:
        raise RefusedError(
            "The night was refused, and nothing was published. " + " ".join(result.reasons), result
        )
    if require_new and not is_new:
        raise InputError("Nothing is new in the input, and --require-new was given.")
    if not result.published:
        log.info("Nothing is new, so run %d stays.", result.run)
    if aside := sum(part.status != "taken" for part in found.ledger.parts):
        log.warning("Files set aside: %d. `sparsemc history` lists them.", aside)
    return result


def _given(*options: Any) -> bool:
    return any(option is not None for option in options)


def _denied(home: Home, deny: Any) -> Array:
    """Return the keys of the columns to deny, which are the current run's unless others are given."""
    if deny is None:
        return denied_keys(home.folder(run)) if (run := home.ledger.current) else np.empty(0, np.uint64)
    return np.unique(id_keys(read_id_list(deny, home.ids[1])))


def _fitting(method: Method | str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the method asked for, as JSON can hold it."""
    asked = as_method(method, options)
    if type(asked)().with_options(asked.options()) != asked:
        raise InputError("nightly keeps its method's options from night to night, so they cannot be arrays.")
    return {"method": asked.name, **asked.options()}


def _choices(
    home: Home,
    method: Method | str | None,
    options: dict[str, Any],
    top: int | None,
    window: float | None,
    denied: Array,
) -> Choices:
    last = home.ledger.current.choices if home.ledger.current else Choices({"method": "auto"})
    fitting = last.fitting
    if _given(method, *options.values()):
        fitting = _fitting(method or METHODS[fitting["method"]]().with_options(fitting), options)
    window = last.window if window is None else None if window == math.inf else float(window)
    return Choices(fitting, top or last.top, window, fingerprint(denied, lasting=True))
