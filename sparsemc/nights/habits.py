"""The gate's checks that need no model: is a night like the home's earlier ones in its times, ids and size?"""

from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np

from sparsemc.matrix.times import believable_span
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.samples import Sample

_FEWEST_LINES, _FEWEST_COLS = 100, 20
_NIGHTS = 7
_THIN = 0.1


def misdated(ledger: Ledger, part: Part) -> str | None:
    times = np.array([time for one in ledger.active for time in one.times])
    if part.newest is None or part.newest >= believable_span(times)[0]:
        return None
    return (
        f"Its times end at {spelled_time(part.newest)}, far before the home's, which reach "
        f"{spelled_time(times.max())}. Check their unit."
    )


def spelled_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=np.clip(seconds, -6e10, 2.5e11)):%Y-%m-%d %H:%M:%S}"


def rekeyed(ledger: Ledger, part: Part, sample: Sample, known_cols: int) -> str | None:
    """Where new columns are the rule, as in news, the last night shows that."""
    last = max((one.run for one in ledger.active if one.run and one.known_cols is not None), default=None)
    earlier = [one for one in ledger.active if last and one.run == last and one.known_cols is not None]
    known = [one.known_cols or 0 for one in earlier]
    usual = np.average(known, weights=[one.lines + 1 for one in earlier]) if earlier else 0.5
    cols = len(np.unique(sample.cols))
    # A home that has seen few columns says little of which to expect.
    can_tell = part.lines >= _FEWEST_LINES and _FEWEST_COLS <= cols <= 3 * known_cols and usual >= 0.2
    if not can_tell or part.known_cols is None or part.known_cols >= 0.1 * usual:
        return None
    return (
        f"Its column ids seem to have changed: only {part.known_cols:.0%} of its lines have one that the home knows. "
        "If this is a new catalogue, give this file to --accept."
    )


def warnings(ledger: Ledger, since: float | None) -> list[str]:
    """Return what is odd about the parts that tonight's run will publish, though no reason to refuse it."""
    added = [part for part in ledger.pending if part.lines and not part.drops]
    if not (added and ledger.current):
        return []
    found = [
        f"{part.path} is older than the window, so none of it is used."
        for part in added
        if since is not None and part.newest is not None and part.newest < since
    ]
    lines, usual = sum(part.lines for part in ledger.pending), _usual_lines(ledger)
    if lines < _THIN * usual:
        found.append(
            f"The night has only {lines:,} new lines, where {usual:,.0f} are usual. Is some input missing?"
        )
    return found


def _usual_lines(ledger: Ledger) -> float:
    """The first run may have had a long history, so of that only the size of its files counts, if it had several."""
    parts = [part for part in ledger.parts if part.run and part.lines and not part.drops]
    by_run = Counter[int]()
    for part in parts:
        by_run[part.run or 0] += part.lines
    sizes = [lines for _, lines in sorted(by_run.items())[1:]]
    if not sizes and len(parts) > 1:
        sizes = [part.lines for part in parts]
    return float(np.median(sizes[-_NIGHTS:])) if sizes else 0.0
