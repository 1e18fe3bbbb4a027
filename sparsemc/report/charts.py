"""The report's plots, each as an SVG image in a data URL."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator, PercentFormatter

from sparsemc.summaries import Summary

_MODEL, _BASELINE, _REFUSED = "#1f6fb2", "#9aa3ad", "#c0392b"
_STYLE: Any = {
    "font.size": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "sparsemc",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_RECENT = "#555e69"
_NAMES = {
    "rmse": ("RMSE", "Biases alone"),
    "log_loss": ("Log-loss", "Biases alone"),
    "ndcg": ("nDCG@10", "Popularity"),
}


@dataclass(frozen=True)
class Chart:
    caption: str
    url: str


def charts(summary: Summary) -> dict[str, list[Chart]]:
    """Return the charts of each section."""
    found: dict[str, list[Chart]] = {
        name: [] for name in ("degrees", "spectrum", "errors", "calibration", "convergence", "trend")
    }
    held, runs = summary.get("validation") or {}, summary.nightly.history if "nightly" in summary else []
    if "degree_counts" in summary:
        for side, noun in (("rows", "Rows"), ("cols", "Columns")):
            found["degrees"].append(
                _chart(f"{noun}, by their number of entries", _degrees, summary.degree_counts[side], noun)
            )
        if values := summary.spectrum.singular_values:
            found["spectrum"].append(
                _chart("Singular values of the model's low-rank part", _spectrum, values)
            )
        if summary.changes:
            found["convergence"].append(
                _chart("The method's measure of change at each iteration", _convergence, summary)
            )
    metric = next((name for name in _NAMES if held.get(name) is not None), "ndcg")
    for side, noun in (("row", "row"), ("col", "column")):
        if bands := [band for band in held.get(f"by_{side}_degree", ()) if band.get(metric) is not None]:
            caption = (
                f"{_NAMES[metric][0]} by how well sampled the {noun} is "
                f"({'higher' if metric == 'ndcg' else 'lower'} is better)"
            )
            found["errors"].append(_chart(caption, _by_band, bands, metric, noun))
    if held.get("calibration"):
        found["calibration"].append(
            _chart("Held-out values inside intervals of each level", _calibration, held["calibration"])
        )
    published = [run for run in runs if run.status == "published"]
    for name, caption in (
        ("rmse", "Held-out RMSE"),
        ("log_loss", "Held-out log-loss"),
        ("ndcg", "Held-out nDCG@10"),
        ("churn", "Listed columns that are new"),
        ("entries", "Entries"),
    ):
        if sum(name in run for run in published) > 1 - (name == "churn"):
            found["trend"].append(_chart(f"{caption}, by run", _trend, runs, name))
    return found


def _chart(caption: str, draw: Callable[..., None], *arguments: Any) -> Chart:
    with matplotlib.rc_context(_STYLE):
        figure, image = Figure((4.7, 2.9)), io.BytesIO()
        draw(figure.add_axes((0.16, 0.18, 0.81, 0.72)), *arguments)
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return Chart(caption, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())


def _legend(axes: Axes) -> None:
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, columnspacing=1, handlelength=1.4
    )


def _degrees(axes: Axes, counts: list[int], noun: str) -> None:
    edges = 2.0 ** np.arange(len(counts) + 1)
    axes.bar(edges[:-1], counts, np.diff(edges), align="edge", color=_MODEL, edgecolor="white")
    axes.set(xscale="log", xlabel="Entries", ylabel=noun)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(EngFormatter(sep=""))


def _spectrum(axes: Axes, values: list[float]) -> None:
    axes.plot(range(1, len(values) + 1), values, "o-", color=_MODEL, markersize=3)
    axes.set(xlabel="Dimension", ylabel="Singular value", ylim=(0, None), xlim=(0.5, len(values) + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _convergence(axes: Axes, summary: Summary) -> None:
    iterations = np.arange(len(summary.changes)) + 1 + (summary.resumed_from or 0)
    axes.plot(iterations, np.abs(summary.changes).clip(1e-12, 1e6), "o-", color=_MODEL, markersize=3)
    axes.set(
        xlabel="Iteration", ylabel="Change", yscale="log", xlim=(iterations[0] - 0.5, iterations[-1] + 0.5)
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(10 ** np.floor(np.log10(axes.get_ylim()[0])), 10 ** np.ceil(np.log10(axes.get_ylim()[1])))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _series(metric: str) -> list[tuple[str, str, str]]:
    """Return the key, colour and label of the model's figure, and of any baselines'."""
    model = (metric, _MODEL, "Model")
    if metric not in _NAMES:
        return [model]
    return [
        model,
        (f"baseline_{metric}", _BASELINE, _NAMES[metric][1]),
        (f"recent_{metric}", _RECENT, "Of late"),
    ]


def _by_band(axes: Axes, bands: Sequence[Summary], metric: str, noun: str) -> None:
    at = np.arange(len(bands))
    series = [one for one in _series(metric) if bands[0].get(one[0]) is not None]
    width = 0.8 / len(series)
    for k, (key, colour, label) in enumerate(series):
        heights = [band[key] for band in bands]
        axes.bar(at - 0.4 + (k + 0.5) * width, heights, width, color=colour, label=label)
    axes.set_xticks(at, [band.degree for band in bands])
    axes.set(
        xlabel=f"Training entries in the {noun}", ylabel=_NAMES[metric][0], xlim=(-0.7, len(bands) - 0.3)
    )
    _legend(axes)


def _calibration(axes: Axes, points: Sequence[Summary]) -> None:
    axes.plot([0.45, 1], [0.45, 1], "--", color=_BASELINE, label="Ideal")
    axes.plot(
        [p.level for p in points],
        [p.coverage for p in points],
        "o-",
        color=_MODEL,
        markersize=4,
        label="Model",
    )
    axes.set(xlabel="Level of the interval", ylabel="Values inside")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    _legend(axes)


def _trend(axes: Axes, runs: Sequence[Summary], name: str) -> None:
    for key, colour, label in _series(name):
        points = [(run.run, run[key]) for run in runs if run.status == "published" and key in run]
        if not points:
            continue
        axes.plot(
            *zip(*points, strict=True),
            "o-",
            color=colour,
            markersize=3,
            label=label if name in _NAMES else None,
        )
    for k, run in enumerate(run for run in runs if run.status != "published"):
        axes.axvline(
            run.run, color=_REFUSED, linewidth=1, linestyle=":", label=None if k else "Refused or undone"
        )
    axes.set(xlabel="Run", xlim=(runs[0].run - 0.5, runs[-1].run + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if name not in _NAMES:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.yaxis.set_major_formatter(PercentFormatter(1) if name == "churn" else EngFormatter(sep=""))
    if axes.get_legend_handles_labels()[0]:
        _legend(axes)
