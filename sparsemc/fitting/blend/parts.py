"""The parts side by side, and the scores that weights make of them."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.memory import reserved, reserving
from sparsemc.fitting.blend import followers, neighbours
from sparsemc.fitting.blend.part import Factors, Linked, Term
from sparsemc.fitting.blend.together import LINK_BYTES, link_sample, link_width
from sparsemc.linalg.low_rank import side_by_side
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import ColumnState
from sparsemc.model.blend import Blend, Links, Repeats
from sparsemc.model.histories import LENGTHS, WEIGHINGS


def linked_parts(
    data: Matrix, weighings: Sequence[str], groups: Collection[str] | None = None
) -> list[Linked]:
    """Build the links of these groups, or of all that the weighings allow."""
    if groups is None:
        groups = {neighbours.NEAR, neighbours.ALL, *([followers.FOLLOWERS] if "recent" in weighings else [])}
    sample, parts = link_sample(data), []
    width = functools.partial(link_width, all_usual=neighbours.WIDTH + followers.WIDTH, cols=data.shape[1])
    # The plan has room for the rows' table, and the neighbours' may be larger.
    with reserving(reserved() + LINK_BYTES * width(neighbours.WIDTH) * data.shape[1]):
        if neighbours.NEAR in groups or neighbours.ALL in groups:
            parts.append(
                neighbours.neighbours(sample, width(neighbours.WIDTH), weighings, neighbours.ALL in groups)
            )
        if followers.FOLLOWERS in groups and data.timed:
            parts.append(followers.followers(sample, width(followers.WIDTH)))
    return parts


@dataclass(frozen=True)
class Parts:
    """The last of the `factors` is popularity."""

    transform: str
    factors: Sequence[Factors]
    linked: Sequence[Linked]

    @property
    def terms(self) -> list[Term]:
        """Those of the factors come first."""
        return [term for part in self.factors for term in part.terms] + [
            term for part in self.linked for term in part.terms
        ]

    @property
    def log_scales(self) -> dict[str, Array]:
        return {group: logs for part in self.factors for group, logs in part.log_scales.items()}

    @functools.cached_property
    def into(self) -> ColumnState:
        return _side_by_side([part.into for part in self.factors])

    @functools.cached_property
    def out(self) -> ColumnState:
        return _side_by_side([part.out for part in self.factors])

    @functools.cached_property
    def links(self) -> Links:
        if not self.linked:
            return Links.none(len(self.out))
        starts = np.cumsum([0, *(width for part in self.linked for width in part.widths)])
        cols, weights = zip(*((part.cols, part.weights) for part in self.linked), strict=True)
        return Links(_side_by_side(cols), _side_by_side(weights), starts)

    @functools.cached_property
    def factor_gains(self) -> Array:
        """For each term of the factors, its gain on all the parts' factors."""
        return _gains([part.terms for part in self.factors])

    def blend(self, weights: Mapping[str, Sequence[float] | float], repeats: Repeats | None = None) -> Blend:
        """`weights` has one for each length of history, by the name of a term. Other terms have none."""
        table = np.zeros((len(WEIGHINGS), len(LENGTHS), len(self.terms)))
        for k, term in enumerate(self.terms):
            table[WEIGHINGS.index(term.weighing), :, k] = weights.get(term.name, 0)
        of_factors, of_links = np.split(table, [len(self.factor_gains)], axis=2)
        link_gains = of_links @ _gains([part.terms for part in self.linked])
        factor_gains, impersonal = of_factors @ self.factor_gains, self.factors[-1].out.shape[1]
        return Blend(self.transform, self.into, factor_gains, self.links, link_gains, impersonal, repeats)

    def scaled(self, powers: Mapping[str, float]) -> "Parts":
        """Return the parts with all of each column's scores multiplied by these powers of its scales."""
        logs = sum((powers.get(group, 0) * logs for group, logs in self.log_scales.items()), np.zeros(1))
        scales = np.exp(logs).astype(np.float32)
        factors = [Factors(part.into, part.out.scaled(scales), part.terms) for part in self.factors]
        linked = [
            replace(part, weights=part.weights.viewed(_by_target, part.cols.shape[1], part.cols, scales))
            for part in self.linked
        ]
        return Parts(self.transform, factors, linked)


def _gains(by_part: Sequence[Sequence[Term]]) -> Array:
    """Return the terms' gains, part by part, along the diagonal of one matrix."""
    ends = np.cumsum([0, *(len(terms[0].gains) for terms in by_part)])
    rows = [
        np.pad(term.gains, (ends[k], ends[-1] - ends[k + 1]))
        for k, terms in enumerate(by_part)
        for term in terms
    ]
    return np.array(rows, float).reshape(len(rows), ends[-1])


def _side_by_side(states: Sequence[ColumnState]) -> ColumnState:
    return states[0].mapped(side_by_side, sum(state.shape[1] for state in states), *states[1:])


def _by_target(weights: Array, cols: Array, scales: Array) -> Array:
    return np.asarray(weights * scales[cols])
