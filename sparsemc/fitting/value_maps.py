"""Which maps of the values are worth trying."""

import numpy as np

from sparsemc.fitting.values import some_values
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.value_map import ValueMap

# Values are skewed if the ninth decile is this many times as far from the median as the first, or the mean is so far
# above the median, in mean distances from that.
_LOPSIDED, _MEAN_ABOVE, _FEWEST = 1.5, 0.3, 200


def powers_to_try(data: Matrix) -> list[float]:
    if data.entries < _FEWEST or data.value_range[0] < 0:
        return []
    values = some_values(data)
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    distance = np.abs(values - median).mean()
    is_skewed = high - median > _LOPSIDED * (median - low) or values.mean() - median > _MEAN_ABOVE * distance
    return [0.0, 0.5] if is_skewed and distance else []


def value_map_of(data: Matrix, power: float, gain: float = 1.0) -> ValueMap:
    """The shift keeps zeros, and values near them, from lying far below all others."""
    values, (low, high) = some_values(data), data.value_range
    positive = values[values > 0]
    unit = float(np.median(positive)) if len(positive) else 1.0
    has_zeros = np.mean(values <= 0) > 1e-3
    shift = float(np.quantile(positive, 0.1 if has_zeros else 1e-3)) / unit / 2 if len(positive) else 1.0
    return ValueMap(power, unit, shift, max(low, 0), max(high, 0), gain)
