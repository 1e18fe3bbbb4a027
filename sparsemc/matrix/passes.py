"""The pass: visit every block, on threads or on a cluster, and add the results up."""

import contextlib
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sparsemc.arrays import Array
from sparsemc.execution.cache import Cache
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import Workplace, read_ahead
from sparsemc.kernels.panels import realigned

# Below this many entries, further threads only wait for each other, and so does one that reads ahead.
_WORTH_THREADS, _WORTH_A_READER = 15_000, 100_000


class Piece(Protocol):
    """One block's part of something. It may be sent to a worker, which loads it there."""

    def load(self, cache: Cache, evict: bool = True) -> Any: ...


@dataclass(frozen=True)
class Held:
    """A piece that is in memory already."""

    item: Any

    def load(self, cache: Cache, evict: bool = True) -> Any:
        return realigned(self.item)


@dataclass(frozen=True)
class Applied:
    """A piece that is a function of others."""

    function: Callable[..., Any]
    parts: Sequence[Piece]

    def load(self, cache: Cache, evict: bool = True) -> Any:
        return self.function(*(part.load(cache, evict) for part in self.parts))


class Blockwise:
    """An argument of which each visit gets its own block's piece.

    `owners` are kept alive as long as the pieces are: their leases and scratch folders.
    """

    def __init__(self, pieces: Sequence[Piece], owners: object = None, costs: Array | None = None) -> None:
        self.pieces, self.owners = pieces, owners
        self.costs = np.zeros(len(pieces)) if costs is None else costs

    def only(self, blocks: Sequence[int]) -> "Blockwise":
        return Blockwise([self.pieces[k] for k in blocks], self, self.costs[list(blocks)])


def each(items: Sequence[Any]) -> Blockwise:
    """Give the k-th visit the k-th item."""
    return Blockwise([Held(item) for item in items])


def combined(function: Callable[..., Any], *arguments: Any) -> Blockwise:
    """Give each visit `function` of its pieces of the blockwise arguments, and of the others whole."""
    count = next(len(argument.pieces) for argument in arguments if isinstance(argument, Blockwise))
    columns = [a.pieces if isinstance(a, Blockwise) else [Held(a)] * count for a in arguments]
    return Blockwise([Applied(function, parts) for parts in zip(*columns, strict=True)], arguments)


class Reduction(ABC):
    """An argument that the visits add to. After the pass, `value` is the total."""

    value: Any

    @abstractmethod
    def open(self) -> Any:
        """Return what the visits of one task are given."""

    def close(self, opened: Any) -> Any:
        return opened

    def merge(self, first: Any, second: Any) -> Any:
        first += second
        return first


class Sink(Protocol):
    def blank(self) -> Array: ...

    def keep(self, filled: Array, cache: Cache) -> Piece: ...


class Output(ABC):
    """An argument that each visit fills in for its block."""

    sinks: Sequence[Sink]

    @abstractmethod
    def receive(self, pieces: Sequence[Piece]) -> None: ...


@dataclass
class _Outcome:
    returned: list[Any]
    kept: dict[int, list[Piece]]
    totals: dict[int, tuple[Reduction, Any]]

    def followed_by(self, later: "_Outcome") -> "_Outcome":
        return _Outcome(
            self.returned + later.returned,
            {at: pieces + later.kept[at] for at, pieces in self.kept.items()},
            {at: (how, how.merge(total, later.totals[at][1])) for at, (how, total) in self.totals.items()},
        )


@dataclass(frozen=True)
class _Group:
    """One task: a run of blocks. Its arguments are sorted by kind, and keyed by position."""

    visit: Callable[..., Any]
    length: int
    whole: dict[int, Any]
    pieces: dict[int, Sequence[Piece]]
    sinks: dict[int, Sequence[Sink]]
    reductions: dict[int, Reduction]
    reads_ahead: bool

    def __call__(self, place: Workplace) -> _Outcome:
        shared = {at: realigned(argument) for at, argument in self.whole.items()}
        shared |= {at: how.open() for at, how in self.reductions.items()}
        outcome = _Outcome([], {at: [] for at in self.sinks}, {})
        loads = (
            {at: pieces[k].load(place.cache) for at, pieces in self.pieces.items()}
            for k in range(self.length)
        )
        # The next block is read and decoded while this one is worked on.
        with contextlib.closing(read_ahead(loads, int(self.reads_ahead))) as loaded:
            for k, pieces in enumerate(itertools.takewhile(lambda _: not place.abandoned.is_set(), loaded)):
                given = shared | pieces | {at: sinks[k].blank() for at, sinks in self.sinks.items()}
                outcome.returned.append(self.visit(*(given[at] for at in range(len(given)))))
                for at, sinks in self.sinks.items():
                    outcome.kept[at].append(sinks[k].keep(given[at], place.cache))
        outcome.totals = {at: (how, how.close(shared[at])) for at, how in self.reductions.items()}
        return outcome


def run_pass(visit: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Call `visit` once for each block, and return what the calls return, in order.

    A `Blockwise` argument stands for the block's piece, a `Reduction` for a running total, and an
    `Output` for an array to fill in. Any other is sent whole. Only those two kinds may be written to,
    so a task can be run again.
    """
    blockwise = {at: a for at, a in enumerate(arguments) if isinstance(a, Blockwise)}
    outputs = {at: a for at, a in enumerate(arguments) if isinstance(a, Output)}
    reductions = {at: a for at, a in enumerate(arguments) if isinstance(a, Reduction)}
    whole = {at: a for at, a in enumerate(arguments) if at not in blockwise | outputs | reductions}
    executor = current_runtime().executor
    costs = 1 + np.sum([argument.costs for argument in blockwise.values()], axis=0)
    # Costs of 1 are unknown ones.
    is_tiny = len(costs) < costs.sum() < _WORTH_THREADS and not executor.is_remote
    groups = [
        _Group(
            visit,
            stop - start,
            whole,
            {at: argument.pieces[start:stop] for at, argument in blockwise.items()},
            {at: argument.sinks[start:stop] for at, argument in outputs.items()},
            reductions,
            stop - start > 2 and costs[start:stop].sum() > _WORTH_A_READER,
        )
        for start, stop in itertools.pairwise(
            even_cuts(costs, 1 if is_tiny else executor.slots()) if len(costs) else (0, 0)
        )
    ]
    outcome = executor.run(groups, _Outcome.followed_by)
    for at, output in outputs.items():
        output.receive(outcome.kept[at])
    for at, reduction in reductions.items():
        reduction.value = outcome.totals[at][1]
    return outcome.returned


def even_cuts(costs: Array, parts: int) -> list[int]:
    """Return the bounds of up to `parts` runs of about equal cost, none of them empty."""
    ends = np.cumsum(costs, dtype=np.float64)
    inner = np.searchsorted(ends - costs / 2, ends[-1] * np.arange(1, parts) / parts)
    return sorted({0, *inner.tolist(), len(costs)})
