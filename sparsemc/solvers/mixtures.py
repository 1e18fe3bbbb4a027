"""A mixture of Gaussians for rows with blanks, and a step of expectation–maximisation for it."""

import functools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.kernels.gaussians import condition

_NO_NORMALS = np.empty((0, 0))


@dataclass(frozen=True)
class Conditionals:
    """`filled` and `variances` are components × rows × columns, and `chances` components × rows."""

    filled: Array
    variances: Array
    chances: Array
    spreads: Array

    def mixed(self, by_component: Array) -> Array:
        return np.asarray(np.einsum("ki,kij->ij", self.chances, by_component))


@dataclass(frozen=True)
class Mixture:
    """Each has an axis for the components first."""

    shares: Array
    means: Array
    covariances: Array

    @staticmethod
    def standard(cols: int) -> "Mixture":
        return Mixture(np.ones(1), np.zeros((1, cols)), np.eye(cols)[None])

    @functools.cached_property
    def _precisions(self) -> tuple[Array, Array]:
        """Return them with the log of each component's share times its density's constant."""
        constants = np.log(self.shares) - np.linalg.slogdet(self.covariances)[1] / 2
        return np.linalg.inv(self.covariances), constants

    def given(
        self, latent: Array, row_weights: Array | None = None, normals: Array = _NO_NORMALS
    ) -> Conditionals:
        """`latent` has NaN at the blanks."""
        is_blank, (precisions, constants) = np.isnan(latent), self._precisions
        deviations = np.where(is_blank, 0, latent - self.means[:, None])
        pulls = deviations @ precisions
        chances = constants[:, None] - np.einsum("kij,kij->ki", pulls, deviations) / 2
        variances, spreads = np.zeros_like(pulls), np.zeros_like(precisions)
        weights = np.zeros(len(latent)) if row_weights is None else row_weights
        condition(is_blank, pulls, precisions, weights, normals, deviations, variances, chances, spreads)
        return Conditionals(deviations + self.means[:, None], variances, chances, spreads)

    def moments(self, latent: Array, row_weights: Array) -> Array:
        """Return each component's expected sum of (z, 1)·(z, 1)ᵀ."""
        found = self.given(latent, row_weights)
        extended = np.concatenate([found.filled, np.ones((*found.chances.shape, 1))], axis=2)
        moments = (extended * (found.chances * row_weights)[..., None]).transpose(0, 2, 1) @ extended
        moments[:, :-1, :-1] += found.spreads
        return np.asarray(moments)

    @staticmethod
    def of_moments(moments: Array, prior_rows: float, pooled_rows: float) -> "Mixture":
        """Each component has `pooled_rows` more rows like the whole, which has `prior_rows` of independent columns."""
        whole, cols = moments.sum(axis=0), moments.shape[1] - 1
        pooled = (whole + prior_rows * np.eye(cols + 1)) / (whole[-1, -1] + prior_rows)
        counts = moments[:, -1, -1] + 1e-3
        means = (moments[:, -1, :-1] + 1e-3 * pooled[-1, :-1]) / counts[:, None]
        spread = pooled[:-1, :-1] - np.outer(pooled[-1, :-1], pooled[-1, :-1]) + 1e-9 * np.eye(cols)
        scatters = (
            moments[:, :-1, :-1]
            + 1e-3 * pooled[:-1, :-1]
            - counts[:, None, None] * means[:, :, None] * means[:, None]
        )
        covariances = (scatters + pooled_rows * spread) / (counts + pooled_rows)[:, None, None]
        return Mixture(counts / counts.sum(), means, spread[None] if len(counts) == 1 else covariances)

    def split(self, components: int, random: np.random.Generator) -> "Mixture":
        """Return a start for several components, from a single Gaussian."""
        if components == 1:
            return self
        root = np.linalg.cholesky(self.covariances[0])
        moves = random.standard_normal((components, len(root))) @ root.T / np.sqrt(len(root))
        return Mixture(
            np.full(components, 1 / components), self.means + moves, self.covariances.repeat(components, 0)
        )
