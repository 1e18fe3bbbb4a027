"""Who is served badly: the groups of rows for which the model does least against its baseline."""

import math
from dataclasses import dataclass

from sparsemc.summaries import Summary

_FEWEST_ROWS, _MOST_GROUPS = 20, 8


@dataclass(frozen=True)
class Group:
    """`gain` is over the baseline, as a share of that. `is_behind`: it is not ahead by more than chance."""

    name: str
    count: int
    own: float
    baseline: float
    gain: float | None
    is_behind: bool


def list_groups(held: Summary) -> list[Group]:
    """Return the rows by their number of entries, and then the worst of those that share a feature."""
    rival = (
        "recent_ndcg"
        if (held.get("recent_ndcg") or 0) > (held.get("baseline_ndcg") or 0)
        else "baseline_ndcg"
    )

    def group(name: str, figures: Summary) -> Group:
        own, usual, rows = figures.ndcg, figures[rival], figures.ranked_rows
        # A score from 0 to 1 has a variance no larger than its mean.
        is_behind = own - usual <= math.sqrt((own + usual) / rows) / 2
        return Group(name, rows, own, usual, own / usual - 1 if usual else None, is_behind)

    bands = [
        group(f"{band.degree} entries", band)
        for band in held.get("by_row_degree", ())
        if band.get("ranked_rows", 0) >= _FEWEST_ROWS
    ]
    kinds = [group(f"{one.feature}: {one.value}", one) for one in held.get("by_row_feature", ())]
    return bands + sorted(kinds, key=lambda one: one.own - one.baseline)[:_MOST_GROUPS]


def value_groups(held: Summary) -> list[Group]:
    return [
        Group(
            f"{noun} with {band.degree} entries",
            band.entries,
            band.rmse,
            band.baseline_rmse,
            1 - band.rmse / band.baseline_rmse if band.baseline_rmse else None,
            band.rmse >= 0.995 * band.baseline_rmse,
        )
        for side, noun in (("row", "Rows"), ("col", "Columns"))
        for band in held.get(f"by_{side}_degree", ())
        if band.get("rmse") is not None and band.entries >= _FEWEST_ROWS
    ]
