"""A job's summary: all that `summary.json` holds, and that the report is drawn from."""

import json

import numpy as np

from sparsemc import __version__
from sparsemc.arrays import Array
from sparsemc.evaluation.spectrum import sample_sizes, spectrum
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import peak_memory
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.fitted import FittedModel
from sparsemc.report.audience import list_groups, value_groups
from sparsemc.report.catalogue import describe_lists
from sparsemc.report.charts import charts
from sparsemc.report.templates import template
from sparsemc.report.verdict import verdict
from sparsemc.serving.listing import Listing
from sparsemc.store.files import write_whole
from sparsemc.store.locations import Location
from sparsemc.summaries import Summary

_RECENT_RUNS = 15


def describe(data: Matrix, model: FittedModel, listing: Listing) -> Summary:
    fitted = spectrum(model.estimate)
    return Summary(
        data.summary() | model.summary() | {"entries": data.entries},
        changes=model.metrics["changes"],
        spectrum=fitted,
        entries_needed=sample_sizes(data.shape, max(fitted.effective_rank, 1), fitted.coherence),
        degree_counts=Summary(rows=_histogram(data.degrees[0]), cols=_histogram(data.degrees[1])),
        **({} if data.snapshot.wide else describe_lists(model, listing)),
    )


def _histogram(degrees: Array) -> list[int]:
    """Count those with 1 entry, with 2 or 3, with 4 to 7, and so on."""
    return list(np.bincount(np.log2(degrees[degrees > 0]).astype(int)).tolist())


def costs(stages: dict[str, float], seconds: float) -> Summary:
    return Summary(
        seconds=round(seconds, 2),
        stages={title: round(spent, 3) for title, spent in stages.items()},
        peak_memory=peak_memory(),
        memory_limit=current_runtime().memory,
        sparsemc=__version__,
    )


def write_summary(folder: Location, summary: Summary) -> None:
    """Write the report, and then `summary.json`."""
    text = json.dumps(summary, indent=2, allow_nan=False) + "\n"
    with stage("Writing the report"):
        write_whole(
            folder / "report.html", render(json.loads(text, object_hook=Summary)).encode(errors="replace")
        )
    write_whole(folder / "summary.json", text.encode())


def read_summary(folder: Location) -> Summary:
    summary: Summary = json.loads((folder / "summary.json").read_bytes(), object_hook=Summary)
    return summary


def render(summary: Summary) -> str:
    names = {"verdict": verdict(summary), "charts": charts(summary), "recent": _RECENT_RUNS}
    held = summary.get("validation") or Summary()
    groups = {"list_groups": list_groups(held), "value_groups": value_groups(held)}
    return template("page.html").render(summary=summary, night=summary.get("nightly"), **names, **groups)
