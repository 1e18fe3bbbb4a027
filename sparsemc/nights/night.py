"""One night, from top to bottom."""

import dataclasses
import logging
from dataclasses import dataclass

from sparsemc.execution.progress import timing
from sparsemc.fitting.method import Tunable
from sparsemc.fitting.plan import planned, reading_for
from sparsemc.methods.auto import recipe_to_plan
from sparsemc.nights import habits, model_gate
from sparsemc.nights.arrivals import find_arrivals
from sparsemc.nights.aside import accepting, go_back, waiting_arrivals
from sparsemc.nights.candidate import Candidate, Refit
from sparsemc.nights.choosing import chosen, chosen_features, chosen_screens
from sparsemc.nights.forgetting import forget
from sparsemc.nights.home import Home
from sparsemc.nights.intake import Intake
from sparsemc.nights.options import Request
from sparsemc.nights.record import Record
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
        screens = chosen_screens(home, options)
        choices = chosen(home, options, method, screens)
        record = Record(home, choices, screens, stages)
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
        if not intake.rejected:
            record.choices, features = chosen_features(home, request, choices)
            if options.retune or home.is_stale(record.choices):
                refit = Refit.of(home, method, record.choices, features, options.retune)
                _refit(home, request, refit, record, checkpoints)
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
    ledger, summary = home.ledger, record.describe(refit, candidate, record.to_publish(refit, candidate))
    if not (refit.last and ledger.pending and refit.has_same_window and not refit.has_new_options):
        record.note("The new entries stay in the store. --force would publish this candidate.")
        home.commit(record.refusing(ledger, reasons, summary, ledger.pending))
        return
    reason = f"The candidate of run {ledger.next_run} was refused."
    files = [dataclasses.replace(part, status="aside", reason=reason) for part in ledger.pending]
    go_back(home, record.refusing(ledger, reasons, summary, files), refit.last, lambda part: reason)
