"""Finding a value that stands for "not rated", such as −1 or 255 among ratings from 1 to 5."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array

# A scale from 0 to 100, and a few placeholders. With more distinct values there is no scale.
MOST_LEVELS = 110
# With fewer values, a level may be missing by chance.
_FEWEST_VALUES = 100
# A scale has at least this share of the values at its top. Amounts thin out instead, and their tails have gaps.
_LEAST_AT_END = 0.003


def count_levels(values: Array) -> dict[float, int]:
    counts = pc.value_counts(pa.array(values))
    return dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True))


def placeholder_advice(counts: Mapping[float, int]) -> str | None:
    """Return what to tell the user, if all values but up to three lie on a scale, and those stand apart from it.

    A scale is the run of evenly spaced levels with the most values. A value stands apart if it is further from
    the scale than that is long, or is the only negative one and is not the scale's next level.
    """
    if not 2 < len(counts) <= MOST_LEVELS or (total := sum(counts.values())) < _FEWEST_VALUES:
        return None
    levels = np.array(sorted(counts))
    gaps = np.diff(levels)
    runs = np.split(levels, np.flatnonzero(gaps > 1.5 * gaps.min()) + 1)
    scale = max(runs, key=lambda run: (len(run) > 1, sum(counts[level] for level in run)))
    low, high = scale[[0, -1]]
    others = levels[(levels < low) | (levels > high)]
    is_far = np.maximum(low - others, others - high) >= (high - low) * (1 if len(scale) > 3 else 4)
    is_lone_negative = (others < 0) & (np.count_nonzero(levels < 0) == 1) & (len(scale) > 3)
    if not (
        0 < len(others) <= 3 and np.all(is_far | is_lone_negative) and counts[high] >= _LEAST_AT_END * total
    ):
        return None
    flags = " ".join(f"--na-values {level:.15g}" for level in others)
    return (
        f"its values lie on a scale from {low:g} to {high:g}, but for {sum(map(counts.__getitem__, others)):,} "
        f"of {' or '.join(f'{level:.15g}' for level in others)}. If that means no value, pass `{flags}`."
    )
