"""Drawing a random pattern whose cell probabilities have rank 1."""

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import compiled, inlined
from sparsemc.kernels.words import mix


@inlined
def _uniform(counter: np.uint64) -> float:
    return float((np.int64(mix(counter) >> np.uint64(11)) + 0.5) * 2.0**-53)


@compiled
def draw_pattern(rows: Array, descending_cols: Array, seed: np.uint64, indptr: Array, indices: Array) -> bool:
    """Keep each cell with probability min(row weight × column weight, 1). Say whether `indices` had room.

    It skips ahead geometrically at the last probability, and thins to the true one (Miller and Hagberg,
    2011), so the time goes with the cells kept.
    """
    counter, stride, at = mix(seed), np.uint64(0x9E3779B97F4A7C15), 0
    for i in range(len(rows)):
        j, bound = 0, min(rows[i] * descending_cols[0], 1.0)
        while j < len(descending_cols) and bound > 0:
            counter += stride
            if bound < 1:
                j += int(min(np.log(_uniform(counter)) / np.log1p(-bound), 4e9))
            if j < len(descending_cols):
                counter += stride
                chance = min(rows[i] * descending_cols[j], 1.0)
                if _uniform(counter) * bound < chance:
                    if at == len(indices):
                        return False
                    indices[at] = j
                    at += 1
                j, bound = j + 1, chance
        indptr[i + 1] = at
    return True
