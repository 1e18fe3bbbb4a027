"""Results on stdout: one JSON object, or lines for people."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any


def show(figures: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(figures, allow_nan=False) if as_json else "\n".join(_lines(figures)))


def _lines(figures: Mapping[str, Any]) -> Iterator[str]:
    shown = {name: figure for name, figure in figures.items() if figure is not None and figure != {}}
    width = max(map(len, shown), default=0) + 2
    for name, figure in shown.items():
        label = name.replace("_", " ").ljust(width)
        text = textwrap.wrap(_text(figure), 100 - width, break_long_words=False, break_on_hyphens=False)
        yield label + ("\n" + " " * width).join(text)


def _text(figure: Any) -> str:
    if isinstance(figure, Mapping):
        return ", ".join(
            f"{name.replace('_', ' ')} {_text(part)}" for name, part in figure.items() if part is not None
        )
    if isinstance(figure, bool):
        return "yes" if figure else "no"
    if isinstance(figure, int):
        return f"{figure:,}"
    if isinstance(figure, float):
        return f"{figure:,.0f}" if 1e4 <= abs(figure) < 1e15 else f"{figure:.4g}"
    return str(figure)
