"""What a row's residuals say about its bias at a time."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled

# A slope is followed for this share of its entries' span beyond them.
REACH = 0.25


@compiled
def smooth_rows(
    indptr: Array,
    times: Array,
    residuals: Array,
    asked_indptr: Array,
    asked: Array,
    scales: Array,
    ridge: float,
    slope_ridge: float,
) -> tuple[Array, Array]:
    """Times ascend within a row. At each asked time, return a mean residual for each scale, and then a line's value.

    A residual weighs exp(−|gap|/scale), and the mean is over `ridge` more. Return too that ridge's share of each.
    """
    means, doubts = np.zeros((len(asked), len(scales) + 1)), np.ones((len(asked), len(scales)))
    longest = 0
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    # The faded sums and weights of the entries up to each, and from each on.
    before, after = np.empty((longest, len(scales), 2)), np.empty((longest, len(scales), 2))
    for row in range(len(indptr) - 1):
        own, misses = times[indptr[row] : indptr[row + 1]], residuals[indptr[row] : indptr[row + 1]]
        if not len(own) or asked_indptr[row] == asked_indptr[row + 1]:
            continue
        centre = moment = squares = 0.0
        for e in range(len(own)):
            centre += own[e] / len(own)
            back = len(own) - 1 - e
            for s in range(len(scales)):
                before[e, s, 0], before[e, s, 1] = misses[e], 1
                after[back, s, 0], after[back, s, 1] = misses[back], 1
                if e:
                    forwards = np.exp((own[e - 1] - own[e]) / scales[s])
                    backwards = np.exp((own[back] - own[back + 1]) / scales[s])
                    for part in range(2):
                        before[e, s, part] += forwards * before[e - 1, s, part]
                        after[back, s, part] += backwards * after[back + 1, s, part]
        for e in range(len(own)):
            moment += (own[e] - centre) * misses[e]
            squares += (own[e] - centre) ** 2
        reach = REACH * (own[-1] - own[0])
        for at in range(asked_indptr[row], asked_indptr[row + 1]):
            time, low, high = asked[at], 0, len(own)
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if own[middle] <= time else (low, middle)
            for s in range(len(scales)):
                total, weight = 0.0, ridge
                if low:
                    fading = np.exp((own[low - 1] - time) / scales[s])
                    total, weight = (
                        total + fading * before[low - 1, s, 0],
                        weight + fading * before[low - 1, s, 1],
                    )
                if low < len(own):
                    fading = np.exp((time - own[low]) / scales[s])
                    total, weight = total + fading * after[low, s, 0], weight + fading * after[low, s, 1]
                means[at, s], doubts[at, s] = total / weight, ridge / weight
            within = min(max(time, own[0] - reach), own[-1] + reach)
            means[at, -1] = (within - centre) * moment / (squares + slope_ridge)
    return means, doubts
