"""The steps of one night, and its record."""

import dataclasses
import functools
import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.evaluation.evaluate import evaluate
from sparsemc.evaluation.splits import FEWEST_TO_VALIDATE
from sparsemc.execution.progress import stage
from sparsemc.figures import Figures
from sparsemc.home import file_gate, habits, model_gate
from sparsemc.home.home import Home
from sparsemc.home.intake import Intake
from sparsemc.home.ledger import Choices, Growth, Ledger, Part, Run
from sparsemc.home.model_gate import HoldOut, follows_time
from sparsemc.home.surveys import Sample
from sparsemc.home.undoing import go_back
from sparsemc.ingestion.log import Log
from sparsemc.jobs.history import run_records
from sparsemc.jobs.runs import denied_ids, write_model_and_lists
from sparsemc.jobs.summary import costs, describe, sampled_lists, write_summary
from sparsemc.matrix.matrix import Matrix, open_snapshot
from sparsemc.methods import METHODS
from sparsemc.methods.driver import Earlier, checkpoints_of, planned, run
from sparsemc.methods.method import Settings
from sparsemc.model.model import Model
from sparsemc.model.reshaping import grown
from sparsemc.pattern.diagnosis import diagnosis
from sparsemc.store.locations import Location

log = logging.getLogger(__name__)

# Rank 0 means that no structure was found yet, and leaves no factors to keep comparable.
_GROWTH_TO_RETUNE_RANK_0 = 1.25
_LIST_FIGURES = (
    "ndcg",
    "recall",
    "baseline_ndcg",
    "baseline_recall",
    "recent_ndcg",
    "recent_recall",
    "ranked_rows",
)


@dataclass
class Night:
    home: Home
    choices: Choices
    denied: Array
    settings: Settings
    checkpoints: Location
    stages: dict[str, float]
    started: float
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    record: Run | None = None

    @functools.cached_property
    def _current(self) -> Model | None:
        return self.home.model(last) if (last := self.home.ledger.current) else None

    def check_files(self, new: Log, parts: list[Part], samples: dict[str, Sample]) -> dict[str, str]:
        if not (self._current and (last := self.home.ledger.current)):
            return {}
        with stage("Checking the new files"):
            reasons, small = file_gate.objections(
                self._current, last.signal, samples, (new.row_ids, new.col_ids)
            )
        for part in parts:
            ledger, cols = self.home.ledger, self._current.shape[1]
            reason = reasons.get(part.name) or habits.misdated(ledger, part)
            if reason := reason or habits.rekeyed(ledger, part, samples[part.name], cols):
                reasons[part.name] = reason
        if small and not reasons:
            self._note(
                f"The small files have under {file_gate.FEWEST_ENTRIES:,} entries, so only their "
                "scale and ids were checked."
            )
        return reasons

    def after_intake(self, intake: Intake) -> Ledger:
        if not intake.rejected:
            return intake.ledger
        reasons = [p.reason if p.status == "unreadable" else f"{p.path}: {p.reason}" for p in intake.rejected]
        if waiting := len(intake.ledger.pending):
            self._note(f"The sound files ({waiting}) are in the store, and the next run will use them.")
        return self._refused(intake.ledger, reasons, Figures(), [*intake.rejected, *intake.ledger.pending])

    def fit_and_publish(self, retune: bool, force: bool) -> None:
        home, ledger, last = self.home, self.home.ledger, self.home.ledger.current
        assert home.snapshot is not None
        data, method = open_snapshot(home.store, home.snapshot), METHODS[self.choices.fitting["method"]]()
        for warning in habits.warnings(ledger, home.snapshot.since):
            self._warn(warning)
        retune |= last is not None and last.choices.fitting != self.choices.fitting
        growth, retuned, new_share = self._growth(retune, method.growth_to_retune)
        earlier = Earlier(grown(self._current, data), retuned, new_share) if self._current else None
        with planned(method.with_options(self.choices.fitting), data, earlier) as method:
            with stage("Holding entries out"):
                split = HoldOut.of(data, last.held_share if last else 1)
                checkpoints = checkpoints_of(
                    self.checkpoints, split.train, method, self.settings, retuned, afresh=True
                )
            candidate = run(method, split.train, self.settings, checkpoints, earlier=earlier)
            # A window that was asked for may well cost accuracy, and so may one that has let much of the data go.
            same_window = (
                last is not None
                and last.choices.window == self.choices.window
                and (self.choices.window is None or data.entries > 0.9 * last.figures["entries"])
            )
            if last and not same_window:
                self._note(
                    f"The window changed the entries from {last.figures['entries']:,} to {data.entries:,}, so the "
                    "candidate was compared with the baseline alone."
                )
            with stage("Comparing the candidate"):
                reasons = model_gate.objections(
                    candidate, earlier.model if earlier and same_window else None, split
                )
            if last and _is_gutted(data, split, last):
                reasons.append(
                    f"Only {data.entries:,} of {last.figures['entries']:,} entries are left, too few to judge a "
                    "model on. Check --window, which is in seconds unless it has a unit, as in 90d."
                )
            model = dataclasses.replace(
                candidate,
                seen=data.view,
                row_degrees=data.view.by_row(data.degrees[0]),
                col_degrees=data.degrees[1],
            )
            summary = self._describe(data, candidate, model, split)
            summary["start"] = "warm" if new_share < 1 and method.starts_warm else "cold"
            if reasons and not (force or any(part.accepted for part in ledger.pending)):
                self._refuse_candidate(reasons, summary, blames_files=same_window and not retune)
                return
            for reason in reasons:
                self._note(f"Published as asked, though: {reason}")
            number, signal = ledger.next_run, file_gate.signal(candidate, split.sample())
            ledger = ledger.with_parts(
                [dataclasses.replace(part, run=number) for part in ledger.pending], in_place=True
            )
            with home.adding("runs", f"{number:06}") as folder:
                write_model_and_lists(folder, model, self.choices.top, self.denied)
                lasting = self.choices, growth, ledger.basis(self.choices, data.snapshot), split.share, signal
                record = Run(number, _now(), "published", folder.name, [], _figures(summary), *lasting)
                ledger = self._recorded(ledger, record, summary, home.ledger.pending)
            home.commit(ledger)

    def result(self) -> Figures:
        record, current, snapshot = self.record, self.home.ledger.current, self.home.snapshot
        shown = record or current
        assert shown is not None
        assert snapshot is not None
        found = Figures(run=shown.number, published=bool(record and record.status == "published"))
        found |= {
            "reasons": record.reasons if record else [],
            "entries": sum(block.entries for block in snapshot.blocks),
        }
        found |= {"iterations": 0} | {
            k: v for k, v in (record.figures if record else {}).items() if k != "entries"
        }
        return found | Figures(  # type: ignore[return-value]
            notes=self.notes,
            warnings=self.warnings,
            top=str(self.home.folder(current) / "top.parquet") if current else None,
            report=str(self.home.folder(shown) / "report.html"),
        )

    def _growth(self, retune: bool, most: float) -> tuple[Growth, bool, float]:
        """Return the counts after tonight, whether to retune, and the new lines' share, which is 1 for a cold fit."""
        ledger, snapshot = self.home.ledger, self.home.snapshot
        lines = sum(segment.lines for segment in snapshot.segments if not segment.retired) if snapshot else 0
        new, old = (
            sum(part.lines for part in ledger.pending),
            ledger.current.growth if ledger.current else Growth(),
        )
        model = self._current
        is_empty = model is not None and 0 in (model.rank, (model.ranking or model).rank)
        if retune or lines >= (_GROWTH_TO_RETUNE_RANK_0 if is_empty else most) * old.at_tuning:
            return Growth(lines, 0, lines), True, 1.0
        # A warm start from a small past keeps too few dimensions.
        if old.since_cold + new >= old.at_cold:
            return Growth(lines, 0, old.at_tuning), False, 1.0
        return Growth(old.at_cold, old.since_cold + new, old.at_tuning), False, min(new / lines, 0.99)

    def _describe(self, data: Matrix, candidate: Model, model: Model, split: HoldOut) -> Figures:
        deny, validation = denied_ids(model, self.denied), None
        if split.held.entries >= FEWEST_TO_VALIDATE:
            timely = split.latest if follows_time(candidate.options) else split.held
            validation = Figures(split="nightly", **evaluate(candidate, timely))
            if follows_time(candidate.options.get("ranking", {})):
                latest = evaluate(candidate, split.latest)
                validation |= {name: latest.get(name) for name in _LIST_FIGURES}
        with stage("Describing the model"):
            summary = Figures(describe(data, model, self.choices.top, deny), validation=validation)
            if old := self._current:
                lists = sampled_lists(model, old, self.choices.top, deny)
                summary["churn"] = _churn(
                    lists, sampled_lists(old, old, self.choices.top, denied_ids(old, self.denied))
                )
        return Figures(summary, diagnosis=diagnosis(data, self.settings.seed))

    def _refuse_candidate(self, reasons: list[str], summary: Figures, blames_files: bool) -> None:
        ledger, last = self.home.ledger, self.home.ledger.current
        if not (blames_files and last and ledger.pending):
            self._note("The new entries stay in the store. --force would publish this candidate.")
            self.home.commit(self._refused(ledger, reasons, summary, ledger.pending))
            return
        reason = f"The candidate of run {ledger.next_run} was refused."
        files = [dataclasses.replace(part, status="aside", reason=reason) for part in ledger.pending]
        go_back(self.home, self._refused(ledger, reasons, summary, files), last, lambda part: reason)

    def _refused(self, ledger: Ledger, reasons: list[str], summary: Figures, files: list[Part]) -> Ledger:
        if ledger.current and ledger.current.choices != self.choices:
            self._note(
                "Tonight's --method, --top, --window and --deny last only once a run is published. Give them again."
            )
        with self.home.adding("runs", f"{ledger.next_run:06}") as folder:
            record = Run(ledger.next_run, _now(), "refused", folder.name, reasons, _figures(summary))
            return self._recorded(ledger, record, summary, files)

    def _recorded(self, ledger: Ledger, record: Run, summary: Figures, files: list[Part]) -> Ledger:
        """Write the night's summary and report, and return the ledger with the night in it."""
        self.record, ledger = record, ledger.with_run(record)
        night = Figures(
            run=record.number,
            time=record.time,
            published=record.status == "published",
            current=ledger.current.number if ledger.current else None,
            reasons=record.reasons,
            notes=self.notes,
            files=[Figures(file=p.path, lines=p.lines, status=p.status, corrects=p.corrects) for p in files],
            history=run_records(ledger),
        )
        summary = Figures(summary | costs(self.stages, time.monotonic() - self.started), nightly=night)
        write_summary(self.home.folder(record), summary)
        return ledger

    def _note(self, note: str) -> None:
        log.info("%s", note)
        self.notes.append(note)

    def _warn(self, warning: str) -> None:
        log.warning("%s", warning)
        self.notes.append(warning)
        self.warnings.append(warning)


def _is_gutted(data: Matrix, split: HoldOut, last: Run) -> bool:
    return bool(split.held.entries < FEWEST_TO_VALIDATE and 100 * data.entries < last.figures["entries"])


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _figures(summary: Figures) -> dict[str, Any]:
    found = summary | (summary.get("validation") or {}) | {"entries": summary.get("entries")}
    names = (
        "entries",
        "method",
        "rank",
        "start",
        "iterations",
        "rmse",
        "baseline_rmse",
        "log_loss",
        "baseline_log_loss",
        "ndcg",
        "baseline_ndcg",
        "recent_ndcg",
        "ranked_rows",
        "churn",
    )
    return {name: found[name] for name in names if found.get(name) is not None}


def _churn(new: pa.Table, old: pa.Table) -> float | None:
    """Return the share of the listed columns that were not in the same row's list before."""
    schema = pa.schema({"row": pa.large_string(), "col": pa.large_string()})
    new, old = (table.select(schema.names).cast(schema) for table in (new, old))
    return (
        len(new.join(old, schema.names, join_type="left anti", use_threads=False)) / len(new)
        if len(new)
        else None
    )
