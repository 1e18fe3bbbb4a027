"""A night's record: its notes, its run's folder and report, and its line in the ledger."""

import dataclasses
import logging
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from sparsemc.advice import worded
from sparsemc.evaluation.metrics import metrics
from sparsemc.evaluation.splits import FEWEST_TO_VALIDATE
from sparsemc.execution.progress import stage
from sparsemc.fingerprints import fingerprint
from sparsemc.model.fitted import FittedModel
from sparsemc.nights import file_gate
from sparsemc.nights.candidate import Candidate, Refit
from sparsemc.nights.history import run_records
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Choices, Ledger, Part, Run
from sparsemc.nights.model_gate import follows_time
from sparsemc.nights.runs import as_published, listing_of, write_model_and_lists
from sparsemc.nights.screens import Screens
from sparsemc.pattern.diagnosis import diagnosis
from sparsemc.report.catalogue import sampled_lists
from sparsemc.report.summary import costs, describe, read_summary, write_summary
from sparsemc.serving.listing import Listing
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

_GROWTH_TO_DIAGNOSE = 0.05
_OF_LISTS = (
    *("ndcg", "baseline_ndcg", "recent_ndcg", "ranked_rows"),
    *("recall", "baseline_recall", "recent_recall"),
    *("high_ndcg", "baseline_high_ndcg", "recent_high_ndcg", "high_rows"),
    *("ndcg_se", "catalogue_coverage", "popularity_percentile", "by_row_feature"),
)
_IN_HISTORY = (
    *("entries", "method", "rank", "start", "iterations"),
    *("rmse", "baseline_rmse", "log_loss", "baseline_log_loss"),
    *("ndcg", "baseline_ndcg", "recent_ndcg", "ranked_rows", "churn"),
)


@dataclass
class Record:
    """Each way to end a night writes its folder, and returns the ledger for the caller to commit."""

    home: Home
    choices: Choices
    screens: Screens
    stages: dict[str, float]
    started: float = field(default_factory=time.monotonic)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    run: Run | None = None

    def note(self, note: str) -> None:
        log.info("%s", worded(note))
        self.notes.append(worded(note))

    def warn(self, warning: str) -> None:
        log.warning("%s", warning := worded(warning))
        self.notes.append(warning)
        self.warnings.append(warning)

    def publishing(self, refit: Refit, candidate: Candidate) -> Ledger:
        model = self.to_publish(refit, candidate)
        ledger, summary = self.home.ledger, self.describe(refit, candidate, model)
        number, files = ledger.next_run, ledger.news
        ledger = ledger.with_parts(dataclasses.replace(part, run=number) for part in ledger.pending)
        with self.home.adding("runs", f"{number:06}") as folder:
            write_model_and_lists(folder, model, self.choices, self.screens)
            run = Run(
                number=number,
                time=_now(),
                status="published",
                folder=folder.name,
                reasons=[],
                figures=_for_history(summary),
                choices=self.choices,
                growth=refit.growth,
                holdings=ledger.holdings,
                next_segment=ledger.next_segment,
                event_weights=refit.data.snapshot.event_weights,
                is_graph=model.excludes_self,
                held_share=candidate.split.share,
                signal=file_gate.signal(candidate.model, candidate.split.sample()),
            )
            return self._with_run(ledger, run, summary, files)

    def refusing_files(self, ledger: Ledger, rejected: list[Part]) -> Ledger:
        reasons = [p.reason if p.status == "unreadable" else f"{p.path}: {p.reason}" for p in rejected]
        if ledger.news:
            self.note(
                f"The sound files ({len(ledger.news)}) are in the store, and the next run will use them."
            )
        # The ledger's have the number of lines that were copied.
        copied = {part.name: part for part in ledger.parts}
        files = [*(copied.get(part.name, part) for part in rejected), *ledger.news]
        return self.refusing(ledger, reasons, Summary(), files)

    def refusing(self, ledger: Ledger, reasons: list[str], summary: Summary, files: list[Part]) -> Ledger:
        if ledger.current and ledger.current.choices != self.choices:
            self.note(
                "Tonight's method, features and options for lists last only once a run is published. Give them again."
            )
        with self.home.adding("runs", f"{ledger.next_run:06}") as folder:
            said = list(map(worded, reasons))
            run = Run(ledger.next_run, _now(), "refused", folder.name, said, _for_history(summary))
            return self._with_run(ledger, run, summary, files)

    def to_publish(self, refit: Refit, candidate: Candidate) -> FittedModel:
        return as_published(candidate.having_seen(refit.data), self.choices, self.screens)

    def describe(self, refit: Refit, candidate: Candidate, model: FittedModel) -> Summary:
        listing, validation = listing_of(self.choices), _validation(candidate)
        with stage("Describing the model"):
            summary = Summary(describe(refit.data, model, listing), validation=validation)
            if refit.current:
                old = dataclasses.replace(refit.current, denied=model.denied, allowed=model.allowed)
                plain = Listing(top=listing.top)
                summary["churn"] = _churn(sampled_lists(model, old, plain), sampled_lists(old, old, plain))
        summary["diagnosis"] = self._diagnosis(refit, candidate.seed)
        summary["start"] = "warm" if refit.starts_warm else "cold"
        return summary

    def result(self) -> Summary:
        run, current, snapshot = self.run, self.home.ledger.current, self.home.snapshot
        shown = run or current
        assert shown is not None
        assert snapshot is not None
        entries = sum(block.entries for block in snapshot.blocks)
        result = Summary(run=shown.number, published=bool(run and run.status == "published"))
        result.update(reasons=run.reasons if run else [], entries=entries, iterations=0)
        result.update(run.figures if run else {}, entries=entries, notes=self.notes, warnings=self.warnings)
        result["top"] = str(self.home.folder(current) / "top.parquet") if current else None
        if current and (self.home.folder(current) / "similar.parquet").is_file():
            result["similar"] = str(self.home.folder(current) / "similar.parquet")
        result["report"] = str(self.home.folder(shown) / "report.html")
        return result

    def _diagnosis(self, refit: Refit, seed: int) -> Summary:
        """It takes many passes, so the last one stands while its lines have only been added to, and by little."""
        snapshot, folder = refit.data.snapshot, refit.last and self.home.folder(refit.last)
        names = [segment.name for segment in snapshot.segments if not segment.retired]

        def basis(count: int) -> Summary:
            return Summary(
                segments=count, fingerprint=fingerprint(names[:count], snapshot.since, lasting=True)
            )

        if folder and (folder / "summary.json").is_file():
            last = read_summary(folder).diagnosis
            is_intact = "basis" in last and last.basis == basis(last.basis.segments)
            if is_intact and refit.data.entries < (1 + _GROWTH_TO_DIAGNOSE) * last.entries:
                return Summary(last)
        return Summary(diagnosis(refit.data, seed), basis=basis(len(names)))

    def _with_run(self, ledger: Ledger, run: Run, summary: Summary, files: list[Part]) -> Ledger:
        self.run, ledger = run, ledger.with_run(run)
        night = Summary(
            run=run.number,
            time=run.time,
            published=run.status == "published",
            current=ledger.current.number if ledger.current else None,
            reasons=run.reasons,
            notes=self.notes,
            files=[Summary(file=p.path, lines=p.lines, status=p.status, corrects=p.drops) for p in files],
            history=run_records(ledger),
        )
        summary = Summary(summary | costs(self.stages, time.monotonic() - self.started), nightly=night)
        write_summary(self.home.folder(run), summary)
        return ledger


def _validation(candidate: Candidate) -> Summary | None:
    model, split = candidate.model, candidate.split
    if split.held.entries < FEWEST_TO_VALIDATE:
        return None
    held = split.latest if follows_time(model.options) else split.held
    validation = Summary(split="nightly", **metrics(model, held))
    if follows_time(model.options.get("ranking", {})):
        return _with_lists_of(metrics(model, split.latest), validation)
    return validation


def _with_lists_of(latest: Summary, validation: Summary) -> Summary:
    """Return the figures with those of lists replaced, in each group of rows too."""
    merged = Summary({name: figure for name, figure in validation.items() if name not in _OF_LISTS})
    merged.update({name: latest[name] for name in _OF_LISTS if name in latest})
    if "by_row_degree" in merged:
        groups = {group.degree: group for group in latest.by_row_degree}
        merged["by_row_degree"] = [
            _with_lists_of(groups.get(group.degree, Summary()), group) for group in merged.by_row_degree
        ]
    return merged


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def _for_history(summary: Summary) -> dict[str, Any]:
    figures = summary | (summary.get("validation") or {}) | {"entries": summary.get("entries")}
    return {name: figures[name] for name in _IN_HISTORY if figures.get(name) is not None}


def _churn(new: pa.Table, old: pa.Table) -> float | None:
    """Return the share of the listed columns that were not in the same row's list before."""
    if not len(new):
        return None
    schema = pa.schema({"row": pa.large_string(), "col": pa.large_string()})
    new, old = (table.select(schema.names).cast(schema) for table in (new, old))
    return len(new.join(old, schema.names, join_type="left anti", use_threads=False)) / len(new)
