"""The de-biased projection of the pattern, in nested bands of its spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.fitting.blend.part import Factors, Term
from sparsemc.fitting.spectral import reciprocal
from sparsemc.linalg.lanczos import SVD, Lanczos
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.matrix import Matrix
from sparsemc.solvers.row_rules import transformed

# A band needs one more singular vector than its rank, and those come in blocks of 16.
BANDS = (8, 31, 63, 127, 255)
TOL, MOST_STEPS = 0.05, 300


def band_name(rank: int) -> str:
    return f"rank {rank}"


def bands_within(rank: int) -> list[int]:
    return sorted({min(band, rank) for band in (*BANDS, rank)} - {0})


@dataclass(frozen=True)
class Projection:
    """Of the pattern with entry (i, j) divided by (nᵢ + mean n)^½·(nⱼ + mean n)^power."""

    transform: str
    power: float
    damping: float
    is_soft: bool

    def lanczos(self, data: Matrix, rank: int, tol: float, seed: int) -> Lanczos:
        rows = data.degrees[0] + data.degrees[0].mean()
        weighted = Operator(
            transformed(data.view, self.transform), scales=(rows**-0.5, 1 / self._col_weights(data))
        )
        if not rank:
            # Popularity alone needs no spectrum, and that of a log without structure is slow to find.
            weighted = Operator(data.view.emptied())
        return Lanczos(weighted, min(max(rank + self.is_soft, 1), *data.shape), tol, seed, is_rough=True)

    def part(self, data: Matrix, rank: int, svd: SVD, weighings: Sequence[str]) -> Factors:
        """Half of the widest band's filter is on the columns' side, so that similar columns have similar factors."""
        bands, halfway, terms = bands_within(rank), np.sqrt(self._filter(svd, rank, rank)), []
        for band in bands:
            gains, is_main = self._filter(svd, band, rank) * reciprocal(halfway), band in (*bands[1:2], rank)
            terms.append(Term(band_name(band), "all", 0.3, gains, nominates=is_main))
            terms += [
                Term(band_name(band), other, 0.0, gains) for other in weighings if is_main and other != "all"
            ]
        vectors, weights = (
            svd.right.first(rank).astype(np.float32),
            self._col_weights(data).astype(np.float32),
        )
        return Factors(
            vectors.scaled(1 / weights), vectors.viewed(np.multiply, rank, halfway).scaled(weights), terms
        )

    def _col_weights(self, data: Matrix) -> Array:
        return np.asarray((data.degrees[1] + data.degrees[1].mean()) ** self.power)

    def _filter(self, svd: SVD, band: int, rank: int) -> Array:
        squares = (svd.s / (svd.s[0] or 1)) ** 2
        kept = squares[:band] - self.is_soft * squares[band : band + 1].sum()
        return np.pad(kept / np.maximum(squares[:band] + self.damping, 1e-12), (0, rank - band))
