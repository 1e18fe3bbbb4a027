"""A mixture of Gaussians for rows with blanks, and a step of expectation–maximisation for it."""

import functools
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array, runs
from sparsemc.kernels.gaussians import condition

_NO_WEIGHTS, _NO_NORMALS, _NOTHING = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))
# A run of rows keeps its arrays in the CPU's cache.
_RUN_NUMBERS, _FEWEST_ROWS = 1 << 15, 128


@dataclass(frozen=True)
class Conditionals:
    """`filled` and `variances` are components × rows × columns, and `chances` components × rows."""

    filled: Array
    variances: Array
    chances: Array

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

    def given(self, latent: Array, normals: Array = _NO_NORMALS) -> Conditionals:
        """`latent` has NaN at the blanks."""
        variances = np.zeros((len(self.shares), *latent.shape))
        deviations, chances = self._conditioned(latent, normals, variances, _NO_WEIGHTS, _NOTHING)
        return Conditionals(deviations + self.means[:, None], variances, chances)

    def moments(self, latent: Array, row_weights: Array) -> Array:
        """Return each component's expected sum of (z, 1)·(z, 1)ᵀ."""
        components, cols = self.means.shape
        about_means, spreads = np.zeros((components, cols + 1, cols + 1)), np.zeros_like(self.covariances)
        for run in runs(len(latent), max(_RUN_NUMBERS // self.means.size, _FEWEST_ROWS)):
            rows, weights = latent[run], row_weights[run]
            deviations, chances = self._conditioned(rows, _NO_NORMALS, _NOTHING, weights, spreads)
            chances *= weights
            about_means[:, :-1, :-1] += (deviations * chances[..., None]).transpose(0, 2, 1) @ deviations
            about_means[:, -1:, :-1] += chances[:, None] @ deviations
            about_means[:, -1, -1] += chances.sum(axis=1)
        about_means[:, :-1, :-1] += spreads + np.tril(spreads, -1).transpose(0, 2, 1)
        about_means[:, :-1, -1] = about_means[:, -1, :-1]
        shift = np.tile(np.eye(cols + 1), (components, 1, 1))
        shift[:, :-1, -1] = self.means
        return np.asarray(shift @ about_means @ shift.transpose(0, 2, 1))

    def _conditioned(
        self, latent: Array, normals: Array, variances: Array, row_weights: Array, spreads: Array
    ) -> tuple[Array, Array]:
        """Return the deviations from each component's mean, and its chances. The arguments are as in `condition`."""
        is_blank, (precisions, constants) = np.isnan(latent), self._precisions
        deviations = np.where(is_blank, 0, latent) - self.means[:, None]
        deviations *= 1.0 - is_blank
        pulls = deviations @ precisions
        chances = constants[:, None] - np.einsum("kij,kij->ki", pulls, deviations) / 2
        condition(is_blank, pulls, precisions, row_weights, normals, deviations, variances, chances, spreads)
        return deviations, chances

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
