"""Results on stdout: one JSON object, or lines for people."""

import json
from collections.abc import Mapping
from typing import Any

from sparsemc.figures import figure_text, figures_text


def show(figures: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(figures, allow_nan=False) if as_json else figures_text(figures))


def brief(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return what people want first from a job's summary."""
    kept = {name: summary[name] for name in ("rows", "cols", "entries", "duplicates", "method", "rank")}
    kept["sampling"], held = summary["diagnosis"]["meaning"], summary["validation"] or {}
    for name in ("rmse", "coverage", "accuracy", "log_loss", "ndcg"):
        if held.get(name) is not None:
            kept[f"held-out {name}"] = (
                f"{figure_text(held[name])} (baseline {figure_text(_to_beat(held, name))})"
            )
    return kept


def with_sizes(plan: Mapping[str, Any]) -> dict[str, Any]:
    from sparsemc.execution.memory import size_text

    return {
        name: size_text(figure) if "memory" in name or "disk" in name else figure
        for name, figure in plan.items()
    }


def _to_beat(held: Mapping[str, Any], name: str) -> Any:
    return max(held[f"baseline_{name}"], held.get(f"recent_{name}") or 0)
