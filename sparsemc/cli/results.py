"""Results on stdout: one JSON object, or lines for people."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sparsemc.cli.display import printable
from sparsemc.figures import figure_text


def show(figures: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(figures, allow_nan=False) if as_json else "\n".join(_lines(figures)))


def brief(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return what people want first from a job's summary."""
    kept = {name: summary[name] for name in ("rows", "cols", "entries", "duplicates", "method", "rank")}
    kept["sampling"], held = summary["diagnosis"]["meaning"], summary["validation"] or {}
    for name in ("rmse", "coverage", "accuracy", "log_loss", "ndcg"):
        if held.get(name) is not None:
            kept[f"held-out {name}"] = f"{_text(held[name])} (baseline {_text(held[f'baseline_{name}'])})"
    return kept


def with_sizes(plan: Mapping[str, Any]) -> dict[str, Any]:
    from sparsemc.execution.memory import size_text

    return {
        name: size_text(figure) if "memory" in name or "disk" in name else figure
        for name, figure in plan.items()
    }


def _lines(figures: Mapping[str, Any]) -> Iterator[str]:
    shown = {name: figure for name, figure in figures.items() if figure not in (None, {}, [])}
    width = max(map(len, shown), default=0) + 2
    for name, figure in shown.items():
        label = name.replace("_", " ")
        if isinstance(figure, list) and isinstance(figure[0], Mapping):
            yield from ("", label, *table_lines(figure))
        else:
            text = textwrap.wrap(_text(figure), 100 - width, break_long_words=False, break_on_hyphens=False)
            yield label.ljust(width) + ("\n" + " " * width).join(text)


def table_lines(records: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    names = dict.fromkeys(name for record in records for name, figure in record.items() if figure is not None)
    names = dict.fromkeys(name for name in names if not name.endswith(("mae", "recall", "baseline_coverage")))
    columns = [[name.replace("_", " "), *(_text(record.get(name)) for record in records)] for name in names]
    widths = [max(map(len, column)) for column in columns]
    for cells in zip(*columns, strict=True):
        yield "  ".join(
            ["", *(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))]
        ).rstrip()


def _text(figure: Any) -> str:
    return printable(figure_text(figure))
