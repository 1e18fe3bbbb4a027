"""A job's summary: all that `summary.json` holds, and that the report is drawn from."""

import functools
import json
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa

from sparsemc import __version__
from sparsemc.arrays import Array
from sparsemc.evaluation.lists import spread_rows
from sparsemc.evaluation.spectrum import sample_sizes, spectrum
from sparsemc.execution.memory import size_text
from sparsemc.execution.progress import stage
from sparsemc.execution.resources import peak_memory
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import empty_cache
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.fitted import FittedModel
from sparsemc.report.verdict import verdict
from sparsemc.serving.listing import Listing
from sparsemc.serving.recommending import recommendations
from sparsemc.store.files import write_whole
from sparsemc.store.locations import Location
from sparsemc.summaries import Summary, figure_text

_SAMPLED_ROWS, _SAMPLED_TOP, _MOST_LISTED = 5000, 100, 10
_SAMPLED_ID_BYTES = 10_000_000
_RECENT_RUNS = 15


def describe(data: Matrix, model: FittedModel, top: int) -> Summary:
    lists = sampled_lists(model, model, top)
    counts = (
        lists.group_by("col")
        .aggregate([("row", "count")])
        .sort_by([("row_count", "descending"), ("col", "ascending")])
    )
    fitted = spectrum(model.estimate)
    rows = max(len(lists["row"].unique()), 1)
    return Summary(
        data.summary() | model.summary() | {"entries": data.entries},
        changes=model.metrics["changes"],
        spectrum=fitted,
        entries_needed=sample_sizes(data.shape, max(fitted.effective_rank, 1), fitted.coherence),
        degree_counts=Summary(rows=_histogram(data.degrees[0]), cols=_histogram(data.degrees[1])),
        most_listed=[
            Summary(col=one["col"], share=one["row_count"] / rows)
            for one in counts[:_MOST_LISTED].to_pylist()
        ],
    )


def sampled_lists(model: FittedModel, rows_of: FittedModel, top: int) -> pa.Table:
    """Return a model's lists for some of the rows of it, or of an earlier one."""
    top = min(top, _SAMPLED_TOP)
    most = _SAMPLED_ID_BYTES // (top * (model.row_ids.longest + model.col_ids.longest))
    rows = spread_rows(np.asarray(rows_of.row_degrees) > 0, min(most, _SAMPLED_ROWS))
    return pa.concat_tables(recommendations(model, rows_of.row_ids.text.take(rows), Listing(top=top)))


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
    empty_cache()
    with stage("Writing the report"):
        write_whole(
            folder / "report.html", render(json.loads(text, object_hook=Summary)).encode(errors="replace")
        )
    write_whole(folder / "summary.json", text.encode())


def read_summary(folder: Location) -> Summary:
    summary: Summary = json.loads((folder / "summary.json").read_bytes(), object_hook=Summary)
    return summary


def render(summary: Summary) -> str:
    # Matplotlib takes half a second and 40 MB to import.
    from sparsemc.report.charts import charts

    names = {"verdict": verdict(summary), "charts": charts(summary), "recent": _RECENT_RUNS}
    return _template().render(summary=summary, night=summary.get("nightly"), **names)


@functools.cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    filters: dict[str, Any] = {"figure": figure_text, "size": size_text, "percent": "{:.1%}".format}
    templates.filters |= filters
    return templates.get_template("page.html")
