"""Expectation–maximisation for all of a copula's members at once. Each step is one pass."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.execution.threads import share_out
from sparsemc.fitting.marginals import centres_and_sizes
from sparsemc.matrix.block import Block
from sparsemc.matrix.passes import each, summed
from sparsemc.matrix.view import View
from sparsemc.model.copula import Copula, Marginals, runs_of, table_of, tables_of
from sparsemc.solvers.iteration import Iterate, stop_if
from sparsemc.solvers.mixtures import Mixture

# Single Gaussians are fitted for this many steps before any is split.
_STEPS_BEFORE_SPLITTING = 4
# Mixtures go on creeping long after they predict no better.
_STEPS_OF_MIXTURES = 25
USUAL_TOL = 2e-3


@dataclass(frozen=True)
class Member:
    """See `Mixture.of_moments` for the last two."""

    scale: int
    components: int
    prior_rows: float
    pooled_rows: float = 0.0


@dataclass(frozen=True)
class CopulaState(Iterate):
    """The members' components are stacked. `change` is the largest move of a single Gaussian's numbers."""

    shares: Array
    means: Array
    covariances: Array


class CopulaSolver:
    """With `resampling`, rows have random weights from that seed: the Bayesian bootstrap."""

    max_iter = 200
    state_type = CopulaState

    def __init__(
        self,
        view: View,
        marginals: Marginals,
        members: Sequence[Member],
        tol: float,
        seed: int,
        resampling: int | None = None,
    ) -> None:
        self._marginals, self._members, self._tol, self._seed = marginals, members, tol, seed
        self._latent = {one.scale: view.derive(_on_scale, marginals, one.scale) for one in members}
        self._resampling = each(
            [None if resampling is None else (seed, resampling, k) for k in range(len(view.pieces))]
        )

    def start(self) -> CopulaState:
        singles = [Mixture.standard(len(self._marginals.limits))] * len(self._members)
        for _ in range(_STEPS_BEFORE_SPLITTING):
            singles = self._stepped(singles, self._members)
        random = np.random.default_rng(self._seed)
        return _stacked(
            [one.split(member.components, random) for one, member in zip(singles, self._members, strict=True)]
        )

    def step(self, state: CopulaState) -> CopulaState:
        mixtures, iteration = self.mixtures(state), state.iteration + 1
        moving = [
            k for k, one in enumerate(self._members) if one.components == 1 or iteration <= _STEPS_OF_MIXTURES
        ]
        stepped, change = (
            self._stepped([mixtures[k] for k in moving], [self._members[k] for k in moving]),
            0.0,
        )
        for k, new in zip(moving, stepped, strict=True):
            moves = new.means - mixtures[k].means, new.covariances - mixtures[k].covariances
            change, mixtures[k] = max(change, *(float(np.abs(move).max()) for move in moves)), new
        return dataclasses.replace(
            _stacked(mixtures), iteration=iteration, change=change, stop=stop_if(change < self._tol)
        )

    def mixtures(self, state: CopulaState) -> list[Mixture]:
        cuts = np.cumsum([member.components for member in self._members])[:-1]
        return list(
            map(Mixture, *(np.split(part, cuts) for part in (state.shares, state.means, state.covariances)))
        )

    def copula(self, state: CopulaState, weights: Sequence[float], widen: float = 1.0) -> Copula:
        """Its `axes` are the principal ones of the first member, in units of their standard deviations."""
        first, (centre, sizes) = self.mixtures(state)[0], centres_and_sizes(self._marginals)
        deviations = first.means - first.shares @ first.means
        covariance = (
            np.tensordot(first.shares, first.covariances, 1) + (deviations.T * first.shares) @ deviations
        )
        squares, directions = np.linalg.eigh(covariance)
        axes = (directions / np.sqrt(squares.clip(1e-6)))[:, ::-1]
        axes *= np.where(np.sum(axes**3, axis=0) < 0, -1, 1) / sizes[:, None]
        scales, components = [one.scale for one in self._members], [one.components for one in self._members]
        stacked = state.shares, state.means.T, state.covariances.transpose(1, 2, 0)
        return Copula(self._marginals, scales, components, list(weights), *stacked, centre, axes, widen)

    def _stepped(self, mixtures: Sequence[Mixture], members: Sequence[Member]) -> list[Mixture]:
        if not mixtures:
            return []
        places = [list(self._latent).index(member.scale) for member in members]
        moments = summed(_moments, self._resampling, mixtures, places, *self._latent.values())
        by_member = np.split(moments, np.cumsum([len(mixture.shares) for mixture in mixtures])[:-1])
        return [
            Mixture.of_moments(own, one.prior_rows, one.pooled_rows)
            for own, one in zip(by_member, members, strict=True)
        ]


def _stacked(mixtures: Sequence[Mixture]) -> CopulaState:
    parts = zip(*((one.shares, one.means, one.covariances) for one in mixtures), strict=True)
    return CopulaState(*map(np.concatenate, parts))


def _on_scale(block: Block, marginals: Marginals, scale: int) -> Block:
    tables = tables_of(block, len(marginals.limits))
    return block.with_data(
        np.concatenate([marginals.to_latent(table, scale)[~np.isnan(table)] for table in tables])
    )


def _moments(
    resampling: tuple[int, ...] | None, mixtures: Sequence[Mixture], places: list[int], *blocks: Block
) -> Array:
    """Each mixture is of the block at its place."""
    # A row without values would only slow the steps.
    filled, cols = np.flatnonzero(blocks[0].degrees), mixtures[0].means.shape[1]
    weights = np.ones(len(filled))
    if resampling is not None:
        weights = np.random.default_rng(resampling).exponential(size=len(filled))

    def of_run(run: slice) -> Array:
        tables = [table_of(block.take(filled[run]), cols) for block in blocks]
        moments = (one.moments(tables[at], weights[run]) for one, at in zip(mixtures, places, strict=True))
        return np.concatenate(list(moments))

    return added(share_out(of_run, runs_of(len(filled), cols)))
