"""Planted low-rank matrices, sampled unevenly, of any size."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.kernels.panels import as_panels
from sparsemc.kernels.products import masked_product
from sparsemc.kernels.sampling import draw_pattern
from sparsemc.linalg.limits import LARGEST_RANK, Seed
from sparsemc.matrix.passes import even_cuts
from sparsemc.matrix.strings import MOST_IDS
from sparsemc.options import option

_CHUNK_ENTRIES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Planted(Seed):
    """M = L·Rᵀ/√rank with standard normal factors, so an entry has variance 1."""

    heading = "Options"

    rows: int = option(2000, "The number of rows.", least=1, most=MOST_IDS)
    cols: int = option(500, "The number of columns.", least=1, most=MOST_IDS)
    entries: int = option(
        0,
        "How many cells to observe, on average. At 0, 50 a row, or a tenth of all if that is fewer.",
        least=0,
    )
    rank: int = option(5, "The planted rank.", least=1, most=LARGEST_RANK)
    noise: float = option(0.1, "The standard deviation of the noise.", least=0, most=10**6)
    row_skew: float = option(
        0.4, "How unevenly rows are sampled: the σ of their lognormal weights. 0 is uniform.", least=0, most=5
    )
    col_skew: float = option(0.9, "The same for columns.", least=0, most=5)
    levels: int | None = option(None, "Round the values to a rating scale from 1 to this.", least=2, most=101)

    def __post_init__(self) -> None:
        super().__post_init__()
        cells = self.rows * self.cols
        if self.entries > cells:
            raise InputError(f"--entries must be at most the {cells:,} cells, not {self.entries}.")
        object.__setattr__(self, "entries", self.entries or max(min(50 * self.rows, cells // 10), 1))

    @functools.cached_property
    def right(self) -> Array:
        return np.asarray(self._random(0).standard_normal((self.cols, self.rank)) / np.sqrt(self.rank))

    @property
    def left(self) -> Array:
        return self._random(1).standard_normal((self.rows, self.rank))

    def tables(self) -> Iterator[pa.Table]:
        """Yield the observed entries as `row`, `col` and `value`, a run of rows at a time."""
        row_weights, col_weights, expected = self._weights()
        by_weight = np.argsort(-col_weights, kind="stable").astype(np.uint32)
        descending, right = col_weights[by_weight], as_panels(self.right, np.float64)
        factors, random = self._random(1), self._random(3)
        for start, stop in itertools.pairwise(
            even_cuts(expected + 1, (self.entries + self.rows) // _CHUNK_ENTRIES + 1)
        ):
            room, seed = int(1.1 * expected[start:stop].sum()) + 100, np.uint64(random.integers(2**63))
            indptr, ranks = np.zeros(stop - start + 1, np.int64), np.empty(room, np.uint32)
            while not draw_pattern(row_weights[start:stop], descending, seed, indptr, ranks):
                ranks = np.empty(2 * len(ranks), np.uint32)
            cols, values = by_weight[ranks[: indptr[-1]]], np.empty(indptr[-1])
            left = as_panels(factors.standard_normal((stop - start, self.rank)), np.float64)
            masked_product(indptr, cols, left, right, values)
            if self.noise:
                values += self.noise * random.standard_normal(len(values))
            if self.levels:
                values = np.clip(
                    np.rint((self.levels + 1) / 2 + values * (self.levels - 1) / 4), 1, self.levels
                )
            rows = np.repeat(np.arange(start, stop, dtype=np.int32), np.diff(indptr))
            yield pa.table({"row": rows, "col": cols.view(np.int32), "value": values.astype(np.float32)})

    def _weights(self) -> tuple[Array, Array, Array]:
        """Return the weights, scaled to give `entries`, and each row's expected count."""
        random = self._random(2)
        rows = random.lognormal(0, self.row_skew, self.rows)
        cols = random.lognormal(0, self.col_skew, self.cols)
        ascending = np.sort(cols)
        below = np.concatenate([[0], np.cumsum(ascending)])

        def expected(weights: Array) -> Array:
            uncertain = np.searchsorted(ascending, 1 / weights)
            return np.asarray(weights * below[uncertain] + self.cols - uncertain)

        sorted_rows = np.sort(rows)
        low, high = self.entries / (rows.sum() * cols.sum()), 1 / (sorted_rows[0] * ascending[0])
        while high > low * (1 + 1e-6):
            middle = np.sqrt(low * high)
            low, high = (
                (middle, high) if expected(middle * sorted_rows).sum() < self.entries else (low, middle)
            )
        return high * rows, cols, expected(high * rows)

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])
