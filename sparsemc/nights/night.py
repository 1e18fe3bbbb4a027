"""One night, from top to bottom."""

import dataclasses
import logging
import math
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.progress import timing
from sparsemc.fingerprints import fingerprint
from sparsemc.fitting.method import Tunable
from sparsemc.fitting.plan import planned, reading_for
from sparsemc.ingestion.id_lists import read_id_list
from sparsemc.matrix.ids import id_keys
from sparsemc.methods.auto import recipe_to_plan
from sparsemc.nights import habits, model_gate
from sparsemc.nights.arrivals import find_arrivals
from sparsemc.nights.aside import accepting, go_back, waiting_arrivals
from sparsemc.nights.candidate import Candidate, Refit
from sparsemc.nights.forgetting import forget
from sparsemc.nights.home import Home
from sparsemc.nights.intake import Intake
from sparsemc.nights.ledger import Choices
from sparsemc.nights.options import NightlyOptions, Request
from sparsemc.nights.record import Record
from sparsemc.nights.runs import denied_keys
from sparsemc.serving.listing import USUAL_TOP
from sparsemc.store.locations import Location
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NightResult:
    summary: Summary
    had_new_lines: bool
    is_unreadable: bool


def run_night(home: Home, request: Request, method: Tunable, checkpoints: Location) -> NightResult:
    options = request.options
    with timing() as stages:
        denied = _denied(home, options)
        choices = _choices(home, options, method, denied)
        record = Record(home, choices, denied, stages)
        ledger, forgotten = forget(home, options.forget, options.forget_cols)

        ledger = dataclasses.replace(ledger, keep=options.keep or ledger.keep).trimmed()
        ledger, arrivals = find_arrivals(request.files, ledger, request.reading)
        ledger, arrivals = accepting(ledger, options.accept, arrivals, request.reading.encoding)
        intake = Intake(home, ledger, request, choices.window, record.note)
        with (
            reading_for(recipe_to_plan(method)),
            intake.reading([*waiting_arrivals(home, ledger), *arrivals]),
        ):
            # A file that is unreadable, or that the file gate objects to, refuses the night.
            rejected = intake.rejected
            intake.commit(record.refusing_files(intake.ledger, rejected) if rejected else intake.ledger)

        had_new_lines = bool(home.ledger.pending)
        if not intake.rejected and (options.retune or home.is_stale(choices)):
            _refit(home, request, Refit.of(home, method, choices, options.retune), record, checkpoints)
    if record.run is None:
        log.info("Nothing is new, so run %d stays.", record.result().run)
    if not record.result().reasons and (aside := sum(part.status != "taken" for part in home.ledger.parts)):
        log.warning("Files set aside: %d. `sparsemc history` lists them.", aside)
    is_unreadable = {part.status for part in intake.rejected} == {"unreadable"}
    return NightResult(Summary(record.result(), forgotten=forgotten), had_new_lines, is_unreadable)


def _refit(home: Home, request: Request, refit: Refit, record: Record, checkpoints: Location) -> None:
    """Fit a candidate, and publish it unless the model gate objects."""
    for warning in habits.warnings(home.ledger, refit.data.snapshot.since):
        record.warn(warning)
    with planned(refit.recipe, refit.data):
        candidate = refit.candidate(request.settings, checkpoints)
        if refit.last and not refit.has_same_window:
            record.note(
                f"The window changed the entries from {refit.last.figures['entries']:,} to {refit.data.entries:,}, "
                "so the candidate was compared with the baseline alone."
            )
        reasons = model_gate.objections(candidate.model, refit.rival, candidate.split, refit.last)
        is_forced = request.options.force or any(part.accepted for part in home.ledger.pending)
        if reasons and not is_forced:
            _refuse(home, refit, candidate, reasons, record)
            return
        for reason in reasons:
            record.note(f"Published as asked, though: {reason}")
        home.commit(record.publishing(refit, candidate))


def _refuse(home: Home, refit: Refit, candidate: Candidate, reasons: list[str], record: Record) -> None:
    """The new files are set aside, unless something else changed tonight that may be to blame."""
    ledger, summary = home.ledger, record.describe(refit, candidate)
    if not (refit.last and ledger.pending and refit.has_same_window and not refit.has_new_options):
        record.note("The new entries stay in the store. --force would publish this candidate.")
        home.commit(record.refusing(ledger, reasons, summary, ledger.pending))
        return
    reason = f"The candidate of run {ledger.next_run} was refused."
    files = [dataclasses.replace(part, status="aside", reason=reason) for part in ledger.pending]
    go_back(home, record.refusing(ledger, reasons, summary, files), refit.last, lambda part: reason)


def _denied(home: Home, options: NightlyOptions) -> Array:
    """Return the keys of the columns to deny, which are the current run's unless others are given."""
    if options.deny is not None:
        return np.unique(id_keys(read_id_list(options.deny, home.ids[1])))
    return denied_keys(home.folder(run)) if (run := home.ledger.current) else np.empty(0, np.uint64)


def _choices(home: Home, options: NightlyOptions, method: Tunable, denied: Array) -> Choices:
    last = home.ledger.current.choices if home.ledger.current else Choices(top=USUAL_TOP)
    window = last.window if options.window is None else float(options.window)
    # An option that an upgrade has added is no change while it is at its default.
    is_same = (
        last.fitting.get("method") == method.name and type(method)().with_options(last.fitting) == method
    )
    return Choices(
        fitting=last.fitting if is_same else {"method": method.name, **method.options()},
        top=options.top or last.top,
        window=None if window == math.inf else window,
        deny=fingerprint(denied, lasting=True),
    )
