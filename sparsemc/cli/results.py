"""Results on stdout: one JSON object, or lines for people."""

import json
from collections.abc import Mapping
from typing import Any

from sparsemc.summaries import figure_text, figures_text

_LABELS = {"standardised_rmse": "standardised rmse", "high_ndcg": "ndcg of high values"}


def show(figures: Mapping[str, Any], as_json: bool) -> None:
    print(json.dumps(figures, allow_nan=False) if as_json else figures_text(figures))


def brief(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return what people want first from a job's summary."""
    kept = {name: summary[name] for name in ("rows", "cols", "entries", "duplicates", "method", "rank")}
    kept["sampling"], held = summary["diagnosis"]["meaning"], summary["validation"] or {}
    # Where columns have different units, the largest would decide a plain RMSE.
    of_values = "standardised_rmse" if "standardised_rmse" in held else "rmse"
    of_lists = ["high_ndcg" if "high_ndcg" in held else "ndcg"] if "most_listed" in summary else []
    for name in (of_values, "coverage", "accuracy", "log_loss", *of_lists):
        if held.get(name) is not None:
            own, baseline = figure_text(held[name]), figure_text(_to_beat(held, name))
            kept[f"held-out {_LABELS.get(name, name)}"] = f"{own} (baseline {baseline})"
    return kept


def with_sizes(plan: Mapping[str, Any]) -> dict[str, Any]:
    from sparsemc.execution.memory import size_text

    return {
        name: size_text(figure) if "memory" in name or "disk" in name else figure
        for name, figure in plan.items()
    }


def _to_beat(held: Mapping[str, Any], name: str) -> Any:
    return max(held[f"baseline_{name}"], held.get(f"recent_{name}") or 0)


def night(result: Mapping[str, Any]) -> dict[str, Any]:
    """Its notes and reasons have been said on stderr."""
    return _without(result, "notes", "reasons", "warnings")


def runs(history: Mapping[str, Any]) -> dict[str, Any]:
    baselines = "baseline_rmse", "baseline_log_loss", "baseline_ndcg", "recent_ndcg"
    return {
        "current": history["current"],
        "runs": [_without(run, "reasons", "method", *baselines) for run in history["runs"]],
        "set_aside": [_without(file, "copy") for file in history["set_aside"]],
        "refusals": [
            {"run": run["run"], "reason": reason} for run in history["runs"] for reason in run["reasons"]
        ],
    }


def _without(figures: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: figure for name, figure in figures.items() if name not in names}
