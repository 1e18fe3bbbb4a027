"""What a summary comes to, in plain words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sparsemc.advice import worded
from sparsemc.summaries import Summary

# A smaller difference from the baseline is called none.
_VALUES_TIE, _LISTS_TIE = 0.005, 0.05
_FEW_HELD_OUT = 300


@dataclass(frozen=True)
class Contest:
    """The model's score first, and then those of what could be done without it."""

    title: str
    meaning: str
    scores: dict[str, float]


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "doubtful", "bad"]
    headline: str
    points: list[str]
    contests: list[Contest] = field(default_factory=list)


def verdict(summary: Summary) -> Verdict:
    night = summary.get("nightly")
    if night and not night.published:
        stays = (
            f"Run {night.current} is still the current model." if night.current else "There is no model yet."
        )
        return Verdict("bad", f"Refused. {stays}", [*night.reasons, *night.notes])
    lead, held = "Published. " if night else "", summary.validation
    if not held:
        headline = "Too few entries could be held out to tell how good the model is."
        return Verdict("doubtful", lead + headline, _cautions(summary))
    points, standings, contests = [], {}, []
    if held.get("rmse") is not None:
        name = "standardised_rmse" if "standardised_rmse" in held else "rmse"
        own, usual = held[name], held[f"baseline_{name}"]
        gain = 1 - own / usual if usual else 0
        standings["predicts values"] = _standing(
            gain, _VALUES_TIE, "row and column averages", _less_error(gain)
        )
        scores = {"This model": own, "Row and column averages": usual}
        contests.append(
            Contest("Error of predicted values", "RMSE on held-out entries. Lower is better.", scores)
        )
        unit = "" if name == "rmse" else ", in each column's own standard deviations,"
        points.append(
            f"On {held.entries:,} held-out entries its RMSE{unit} is {own:.4g}, against "
            f"{usual:.4g} for the mean and biases alone."
        )
    if held.get("log_loss") is not None:
        gain = 1 - held.log_loss / max(held.baseline_log_loss, 1e-300)
        standings["predicts signs"] = _standing(gain, _VALUES_TIE, "biases alone", _less_error(gain))
        scores = {"This model": held.log_loss, "Biases alone": held.baseline_log_loss}
        contests.append(
            Contest("Error of predicted signs", "Log-loss on held-out entries. Lower is better.", scores)
        )
        points.append(
            f"It gets {held.accuracy:.1%} of {held.entries:,} held-out signs right, with a log-loss "
            f"of {held.log_loss:.3f}. The biases alone get {held.baseline_accuracy:.1%} and "
            f"{held.baseline_log_loss:.3f}."
        )
    if held.get("coverage") is not None:
        points.append(f"Its 90% intervals hold {held.coverage:.1%} of the held-out values.")
    if held.get("ndcg") is not None and (not standings or "ranking" in summary.options):
        standings["lists columns"], contest, about_lists = _of_lists(held)
        contests.append(contest)
        points += about_lists
    if held.entries < _FEW_HELD_OUT:
        points.append("So few entries are held out that these figures are rough.")
    clauses = " and ".join(f"{what} {standing}" for what, standing in standings.items())
    headline = f"The model {clauses}." if clauses else "No held-out entry could be used to judge the model."
    good = bool(standings) and next(iter(standings.values())).startswith("better") and "worse" not in clauses
    return Verdict(
        "good" if good and summary.converged else "doubtful",
        lead + headline,
        points + _cautions(summary),
        contests,
    )


def _list_measure(held: Mapping[str, Any]) -> str:
    """Lists from ratings aim for what a row will rate highly, and not for all that it will rate."""
    return "high_ndcg" if held.get("high_ndcg") is not None else "ndcg"


def _of_lists(held: Summary) -> tuple[str, Contest, list[str]]:
    measure = _list_measure(held)
    own, popular, recent = (held.get(prefix + measure) for prefix in ("", "baseline_", "recent_"))
    assert own is not None
    assert popular is not None
    rows, wanted = (
        (held.ranked_rows, "entries") if measure == "ndcg" else (held.high_rows, "values above the mean")
    )
    usual = max(popular, recent or 0)
    # A score from 0 to 1 has a variance no larger than its mean.
    tie = max(math.sqrt((own + usual) / rows), _LISTS_TIE * max(own, usual))
    scores = {"This model": own, "Most popular of late": recent, "Most popular": popular}
    meaning = f"nDCG at 10: how near the top a row's held-out {wanted} are listed. Higher is better."
    contest = Contest(
        "Quality of lists", meaning, {name: one for name, one in scores.items() if one is not None}
    )
    rival = "recent popularity" if usual > popular else "popularity"
    points = [
        f"For {rows:,} rows, its top-10 lists have an nDCG of {own:.3f}"
        + f" on held-out {wanted}" * (measure != "ndcg")
        + f", against {popular:.3f} for the most popular columns"
        + ("." if recent is None else f", and {recent:.3f} for the most popular of late."),
        f"Those lists hold {held.recall:.1%} of a row's held-out entries, on average."
        if measure == "ndcg"
        else f"Counting low values as finds too, the nDCG is {held.ndcg:.3f}, against {held.baseline_ndcg:.3f}.",
    ]
    return _standing(own - usual, tie, rival, _higher_score(own, usual)), contest, points


def _standing(gain: float, tie: float, rival: str, how_much: str) -> str:
    if abs(gain) <= tie:
        return f"about as well as {rival}"
    return f"{'better' if gain > 0 else 'worse'} than {rival}{how_much}"


def _less_error(gain: float) -> str:
    return f" ({abs(gain):.{0 if abs(gain) >= 0.1 else 1}%} {'less' if gain > 0 else 'more'} error)"


def _higher_score(own: float, usual: float) -> str:
    if own >= 2 * usual:
        return f" ({own / usual:.1f} times its score)" if usual else ""
    return f" (by {abs(own / usual - 1):.0%})"


def _cautions(summary: Summary) -> list[str]:
    cautions = []
    if not summary.converged:
        cautions.append(
            f"Some cells are {summary.violation:.3g} beyond --alpha, and their predictions are clipped."
            if summary.get("violation")
            else "The fit stopped before it converged. Raise --max-iter."
        )
    if summary.get("capped"):
        cautions.append(
            f"{summary.capped:,} extreme values were capped for fitting. Check the input for errors."
        )
    if summary.get("overfit_columns"):
        cautions.append(
            f"{summary.overfit_columns:,} columns were fitted far better than they were predicted, so they get "
            "their biases alone."
        )
    if summary.get("churn") is not None:
        cautions.append(f"{summary.churn:.0%} of the listed columns are new since the last run.")
    return list(map(worded, cautions)) + (summary.nightly.notes if "nightly" in summary else [])
