"""The report's plots, each as an SVG image in a data URL."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sparsemc.report.plots import Axis, Series, plot_url
from sparsemc.summaries import Summary

_MODEL, _BASELINE, _REFUSED = "#1f6fb2", "#9aa3ad", "#c0392b"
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
                Chart(f"{noun}, by their number of entries", _degrees(summary.degree_counts[side], noun))
            )
        if values := summary.spectrum.singular_values:
            found["spectrum"].append(Chart("Singular values of the model's low-rank part", _spectrum(values)))
        if summary.changes:
            found["convergence"].append(
                Chart("The method's measure of change at each iteration", _convergence(summary))
            )
    metric = next((name for name in _NAMES if held.get(name) is not None), "ndcg")
    for side, noun in (("row", "row"), ("col", "column")):
        if bands := [band for band in held.get(f"by_{side}_degree", ()) if band.get(metric) is not None]:
            caption = (
                f"{_NAMES[metric][0]} by how well sampled the {noun} is "
                f"({'higher' if metric == 'ndcg' else 'lower'} is better)"
            )
            found["errors"].append(Chart(caption, _by_band(bands, metric, noun)))
    if held.get("calibration"):
        found["calibration"].append(
            Chart("Held-out values inside intervals of each level", _calibration(held["calibration"]))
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
            found["trend"].append(Chart(f"{caption}, by run", _trend(runs, name)))
    return found


def _short(count: float) -> str:
    thousands = min(int(math.log10(max(count, 1)) // 3), 4)
    return f"{count / 1000**thousands:g}{' kMGT'[thousands]}".strip()


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _numbered(label: str, first: int, last: int) -> Axis:
    return Axis.spanning(label, first - 0.5, last + 0.5, least_step=1)


def _degrees(counts: list[int], noun: str) -> str:
    """Each bar spans a doubling."""
    doubling = math.log10(2)
    x = Axis.spanning("Entries", 0, doubling * len(counts), lambda power: _short(10**power), least_step=1)
    y = Axis.spanning(noun, 0, 1.05 * max(counts), _short, least_step=1)
    bars = [(doubling * k, count) for k, count in enumerate(counts)]
    return plot_url(x, y, Series(bars, _MODEL, bar_width=doubling))


def _spectrum(values: list[float]) -> str:
    y = Axis.spanning("Singular value", 0, 1.05 * max(values))
    return plot_url(_numbered("Dimension", 1, len(values)), y, Series(list(enumerate(values, 1)), _MODEL))


def _convergence(summary: Summary) -> str:
    first = 1 + (summary.resumed_from or 0)
    powers = [math.log10(min(max(abs(change), 1e-12), 1e6)) for change in summary.changes]
    ends = math.floor(min(powers)), math.ceil(max(powers))
    y = Axis.spanning("Change", *ends, lambda power: f"{10**power:g}", least_step=1)
    x = _numbered("Iteration", first, first + len(powers) - 1)
    return plot_url(x, y, Series(list(enumerate(powers, first)), _MODEL))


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


def _by_band(bands: Sequence[Summary], metric: str, noun: str) -> str:
    shown = [one for one in _series(metric) if bands[0].get(one[0]) is not None]
    width = 0.8 / len(shown)
    series = [
        Series([(at - 0.4 + k * width, band[key]) for at, band in enumerate(bands)], colour, label, width)
        for k, (key, colour, label) in enumerate(shown)
    ]
    names: dict[float, str] = {at: band.degree for at, band in enumerate(bands)}
    x = Axis(f"Training entries in the {noun}", -0.7, len(bands) - 0.3, names)
    highest = max(height for one in series for _, height in one.points)
    return plot_url(x, Axis.spanning(_NAMES[metric][0], 0, 1.05 * highest), *series)


def _calibration(points: Sequence[Summary]) -> str:
    found = [(point.level, point.coverage) for point in points]
    x = Axis.spanning("Level of the interval", 0.45, 1, _percent, least_step=0.1)
    y = Axis.spanning("Values inside", min(0.45, found[0][1]), 1, _percent)
    ideal = Series([(0.45, 0.45), (1, 1)], _BASELINE, "Ideal", is_guide=True)
    return plot_url(x, y, ideal, Series(found, _MODEL, "Model"))


def _trend(runs: Sequence[Summary], name: str) -> str:
    published = [run for run in runs if run.status == "published"]
    series = [
        Series(points, colour, label if name in _NAMES else "")
        for key, colour, label in _series(name)
        if (points := [(run.run, run[key]) for run in published if run.get(key) is not None])
    ]
    heights = [height for one in series for _, height in one.points] or [0]
    if name in _NAMES:
        margin = 0.05 * (max(heights) - min(heights) or max(heights))
        y = Axis.spanning("", min(heights) - margin, max(heights) + margin)
    else:
        y = Axis.spanning("", 0, 1.1 * max(heights), _percent if name == "churn" else _short)
    series += [
        Series([(run.run, y.low), (run.run, y.high)], _REFUSED, "Refused or undone", is_guide=True)
        for run in runs
        if run.status != "published"
    ]
    return plot_url(_numbered("Run", runs[0].run, runs[-1].run), y, *series)
