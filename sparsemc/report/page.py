"""The report: one HTML page that needs nothing else."""

import functools
from typing import Any

import jinja2

from sparsemc.execution.memory import size_text
from sparsemc.report.verdict import verdict
from sparsemc.summaries import Summary, figure_text

_RECENT_RUNS = 15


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
