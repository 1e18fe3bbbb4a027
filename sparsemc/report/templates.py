"""The report's templates, in which all that is filled in stays text."""

import functools

import jinja2

from sparsemc.execution.memory import size_text
from sparsemc.summaries import figure_text


def _change(gain: float | None) -> str:
    return "-" if gain is None else f"{gain:+.{0 if abs(gain) >= 0.1 else 1}%}".replace("-", "−")


@functools.cache
def template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    templates.filters.update(figure=figure_text, size=size_text, percent="{:.1%}".format, change=_change)
    return templates.get_template(name)
