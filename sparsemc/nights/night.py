"""One night, from top to bottom."""

import dataclasses
import logging
from dataclasses import dataclass

from sparsemc.advice import worded
from sparsemc.execution.progress import timing
from sparsemc.fitting.method import Tunable
from sparsemc.fitting.plan import planned, reading_for
from sparsemc.methods.auto import recipe_to_plan
from sparsemc.nights import habits, model_gate
from sparsemc.nights.candidate import Candidate, Refit
from sparsemc.nights.choosing import chosen, chosen_features, chosen_screens
from sparsemc.nights.contents import reclaim
from sparsemc.nights.forgetting import forget
from sparsemc.nights.home import Home
from sparsemc.nights.intake.intake import Intake
from sparsemc.nights.options import Request
from sparsemc.nights.record import Record
from sparsemc.nights.undoing import go_back
from sparsemc.store.locations import Location
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NightResult:
    """`is_stopped` means that a file was unreadable or needs an answer, and that the gate objected to none."""

    summary: Summary
    had_news: bool
    is_stopped: bool


def run_night(home: Home, request: Request, method: Tunable, checkpoints: Location) -> NightResult:
    options = request.options
    with timing() as stages:
        screens = chosen_screens(home, options)
        choices = chosen(home, options, method, screens)
        record = Record(home, choices, screens, stages)
        ledger, forgotten = forget(home, options.forget, options.forget_cols)

        lasting = {"keep": options.keep or ledger.keep, "on_rewrite": options.on_rewrite or ledger.on_rewrite}
        intake = Intake(home, dataclasses.replace(ledger, **lasting).trimmed(), request, record)  # type: ignore[arg-type]
        with reading_for(recipe_to_plan(method)):
            intake.run()

        # A file that is unreadable, that needs an answer or that the file gate objects to refuses the night.
        had_news = home.has_news
        if not intake.stops:
            record.choices, features = chosen_features(home, request, choices)
            if options.retune or home.is_stale(record.choices):
                refit = Refit.of(home, method, record.choices, features, options.retune)
                _refit(home, request, refit, record, checkpoints)
        if home.ledger.current and home.ledger.current.is_graph:
            # Only now is it known that the rows forgotten earlier are columns too.
            forgotten += forget(home, None, None)[1]
        reclaim(home)
    if record.run is None:
        log.info("Nothing is new, so run %d stays.", record.result().run)
    result = Summary(record.result(), forgotten=forgotten)
    if intake.stops:
        result["reasons"] = [worded(stop.message) for stop in intake.stops]
    elif not result.reasons and (aside := sum(part.status != "taken" for part in home.ledger.parts)):
        log.warning("Files set aside: %d. `sparsemc history` lists them.", aside)
    needs_user = bool(intake.stops) and all(stop.part.status != "aside" for stop in intake.stops)
    return NightResult(result, had_news, needs_user)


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
    if not (refit.last and ledger.news and refit.has_same_window and not refit.has_new_options):
        record.note("The new entries stay in the store. --force would publish this candidate.")
        home.commit(record.refusing(ledger, reasons, summary, ledger.news))
        return
    reason = f"The candidate of run {ledger.next_run} was refused."
    files = [dataclasses.replace(part, status="aside", reason=reason) for part in ledger.news]
    go_back(home, record.refusing(ledger, reasons, summary, files), refit.last, lambda part: reason)
