"""What a command finds out, in the library as in its JSON."""

import html
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


class Summary(dict[str, Any]):
    """A dict that JSON can hold, whose keys are attributes too. `lambda` is the attribute `lambda_`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name.removesuffix("_")]
        except KeyError:
            raise AttributeError(name) from None

    def _repr_html_(self) -> str:
        shown = (
            (name.replace("_", " "), figure_text(figure))
            for name, figure in self.items()
            if figure is not None
        )
        cells = (
            f'<tr><th>{html.escape(name)}</th><td style="text-align: left">{html.escape(text)}</td></tr>'
            for name, text in shown
        )
        return f"<table>{''.join(cells)}</table>"


def figure_text(figure: Any) -> str:
    """Spell a figure for people."""
    if isinstance(figure, Mapping):
        return ", ".join(
            f"{name.replace('_', ' ')} {figure_text(part)}"
            for name, part in figure.items()
            if part is not None
        )
    if isinstance(figure, bool):
        return "yes" if figure else "no"
    if isinstance(figure, int):
        return f"{figure:,}"
    if isinstance(figure, float):
        return f"{figure:,.0f}" if 1e4 <= abs(figure) < 1e15 else f"{figure:.4g}"
    if isinstance(figure, list):
        return "; ".join(map(figure_text, figure))
    return "-" if figure is None else printable(str(figure))


def printable(text: str) -> str:
    """Escape control characters, so that no user's text can drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def figures_text(figures: Mapping[str, Any]) -> str:
    return "\n".join(_lines(figures))


def _lines(figures: Mapping[str, Any]) -> Iterator[str]:
    shown = {name: figure for name, figure in figures.items() if figure not in (None, {}, [])}
    width = max(map(len, shown), default=0) + 2
    for name, figure in shown.items():
        label = name.replace("_", " ")
        if isinstance(figure, list) and isinstance(figure[0], Mapping):
            yield from ("", label, *_table_lines(figure))
        else:
            text = textwrap.wrap(
                figure_text(figure), 100 - width, break_long_words=False, break_on_hyphens=False
            )
            yield label.ljust(width) + ("\n" + " " * width).join(text)


def _table_lines(records: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    names = dict.fromkeys(name for record in records for name, figure in record.items() if figure is not None)
    names = dict.fromkeys(name for name in names if not name.endswith(("mae", "recall", "baseline_coverage")))
    columns = [
        [name.replace("_", " "), *(figure_text(record.get(name)) for record in records)] for name in names
    ]
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        yield "  ".join(
            ["", *(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))]
        ).rstrip()
