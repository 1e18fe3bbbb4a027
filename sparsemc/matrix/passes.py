"""The pass: visit every block, on threads or on a cluster."""

import functools
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sparsemc.arrays import Array, added
from sparsemc.execution.cache import Cache, Lease
from sparsemc.execution.progress import note_pass, note_visit
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.threads import run_task, share_out
from sparsemc.matrix.pieces import Applied, Cached, Held, Piece, whole_piece

# Below this many entries, further threads only wait for each other.
_WORTH_THREADS = 30_000
# What a thread takes from the queue at once: about a millisecond of work, in entries.
_RUN_ENTRIES = 1 << 18
# A row costs a kernel about as much as this many entries.
ROW_COST = 4


class Blockwise:
    """An argument of which each visit gets its own piece. If there are more visits, the pieces come round again.

    `owners` are kept alive as long as the pieces are: their leases and scratch folders.
    """

    def __init__(self, pieces: Sequence[Piece], owners: object = None, costs: Array | None = None) -> None:
        self.pieces, self.owners = pieces, owners
        self.costs = np.zeros(len(pieces)) if costs is None else costs

    @functools.cached_property
    def total_cost(self) -> float:
        return float(sum(self.costs.tolist()))

    def only(self, blocks: Sequence[int]) -> "Blockwise":
        return Blockwise([self.pieces[k] for k in blocks], self, self.costs[list(blocks)])


class Shared(Blockwise):
    """An argument whose piece is the same object for a run of visits. A process holds one of them at a time.

    Pickling keeps that sameness within a task. `combined` does not, so this must be an argument of the pass itself.
    """


def cached(argument: Blockwise) -> Blockwise:
    """Return the same, with each piece kept where there is room once it is worked out."""
    lease = Lease()
    pieces = [p if isinstance(p, Held) else Cached(p, lease.family, k) for k, p in enumerate(argument.pieces)]
    return Blockwise(pieces, (argument, lease), argument.costs)


def each(items: Sequence[Any]) -> Blockwise:
    """Give the k-th visit the k-th item."""
    return Blockwise([Held(item) for item in items])


def combined(function: Callable[..., Any], *arguments: Any) -> Blockwise:
    """Give each visit `function` of its pieces of the blockwise arguments, and of the others whole."""
    sides = [argument if isinstance(argument, Blockwise) else _whole(argument) for argument in arguments]
    count = _visits(arguments)
    parts = zip(*(_pieces(side, range(count)) for side in sides), strict=True)
    return Blockwise([Applied(function, own) for own in parts], sides)


def _whole(argument: Any) -> Blockwise:
    piece, owners = whole_piece(argument)
    return Shared([piece], owners)


def _visits(arguments: Sequence[Any]) -> int:
    return max(len(argument.pieces) for argument in arguments if isinstance(argument, Blockwise))


def _pieces(argument: Blockwise, visits: range) -> list[Piece]:
    pieces = argument.pieces
    return [pieces[k % len(pieces)] for k in visits]


class Reduction(ABC):
    """An argument that each thread has its own of. Its `merge` must be exact, as any thread may take any visit."""

    value: Any

    @abstractmethod
    def open(self) -> Any: ...

    @abstractmethod
    def merge(self, first: Any, second: Any) -> Any: ...


class Filling(Protocol):
    """One task's share of an output."""

    def take(self, visit: int) -> Array: ...

    def give_back(self, visit: int, filled: Array, cache: Cache) -> None: ...

    def pieces(self) -> dict[int, Piece]: ...


class Output(ABC):
    """An argument that each visit fills in for its block. If there are more visits, its `blocks` come round again."""

    blocks: int

    @abstractmethod
    def filling(self, visits: range) -> Callable[[], Filling]:
        """Return what begins a task's share afresh, each time that the task is run."""

    @abstractmethod
    def receive(self, pieces: Sequence[dict[int, Piece]]) -> None:
        """Take what each task has filled in, by block."""


@dataclass(frozen=True)
class _Outcome:
    returned: list[Any]
    filled: dict[int, dict[int, Piece]]
    reduced: dict[int, Any]


@dataclass(frozen=True)
class _Task:
    """One process's visits. Its arguments are sorted by kind, and keyed by position."""

    visit: Callable[..., Any]
    visits: range
    round_length: int
    own: dict[int, list[Piece]]
    shared: dict[int, list[Piece]]
    fillings: dict[int, Callable[[], Filling]]
    reductions: dict[int, Reduction]
    adds_up: bool
    is_tiny: bool

    def __call__(self, cache: Cache) -> _Outcome:
        return run_task(self._run, cache, threads=1) if self.is_tiny else self._run(cache)

    def _run(self, cache: Cache) -> _Outcome:
        by_thread: dict[int, dict[int, Any]] = {}
        fillings, returned = {at: begin() for at, begin in self.fillings.items()}, []
        for _, run in itertools.groupby(range(len(self.visits)), self._phases().__getitem__):
            returned += self._run_sharing(list(run), fillings, by_thread, cache)
        reduced = {
            at: functools.reduce(how.merge, [opened[at] for opened in by_thread.values()] or [how.open()])
            for at, how in self.reductions.items()
        }
        filled = {at: filling.pieces() for at, filling in fillings.items()}
        return _Outcome([added(returned)] if self.adds_up else returned, filled, reduced)

    def _phases(self) -> list[tuple[int, ...]]:
        """Visits run side by side only if they write to different blocks, and share the same pieces."""
        rounds = [visit // self.round_length for visit in self.visits]
        return list(zip(rounds, *(map(id, pieces) for pieces in self.shared.values()), strict=True))

    def _run_sharing(
        self, run: list[int], fillings: dict[int, Filling], by_thread: dict[int, dict[int, Any]], cache: Cache
    ) -> list[Any]:
        shared = {at: pieces[run[0]].load(cache) for at, pieces in self.shared.items()}

        def visit(k: int) -> Any:
            if (thread := threading.get_ident()) not in by_thread:
                by_thread[thread] = {at: how.open() for at, how in self.reductions.items()}
            given = shared | by_thread[thread]
            given |= {at: pieces[k].load(cache) for at, pieces in self.own.items()}
            given |= {at: filling.take(self.visits[k]) for at, filling in fillings.items()}
            returned = self.visit(*[given[at] for at in range(len(given))])
            for at, filling in fillings.items():
                filling.give_back(self.visits[k], given[at], cache)
            note_visit()
            return returned

        return share_out(visit, run)


def run_pass(visit: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Call `visit` once for each block, and return what the calls return, in order.

    A `Blockwise` argument stands for the block's piece, a `Reduction` for a running total, and an
    `Output` for an array to fill in. Any other is sent whole. Only those two kinds may be written to,
    so a task can be run again.
    """
    return _run(visit, arguments, adds_up=False)


def summed(visit: Callable[..., Any], *arguments: Any) -> Array:
    """Run a pass, and return the sum of what the visits return, in float64. Each worker adds up its own."""
    return added(_run(visit, arguments, adds_up=True))


def _run(visit: Callable[..., Any], arguments: Sequence[Any], adds_up: bool) -> list[Any]:
    outputs: dict[int, Output] = {}
    reductions: dict[int, Reduction] = {}
    own: dict[int, Blockwise] = {}
    shared: dict[int, Blockwise] = {}
    for at, argument in enumerate(arguments):
        if isinstance(argument, Blockwise):
            (shared if isinstance(argument, Shared) else own)[at] = argument
        elif isinstance(argument, Output):
            outputs[at] = argument
        elif isinstance(argument, Reduction):
            reductions[at] = argument
        else:
            shared[at] = _whole(argument)
    executor, count = current_runtime().executor, _visits(arguments)
    # The dearest argument alone decides, so that a block goes to the same worker in each pass.
    dearest = max((a for a in (own | shared).values() if len(a.pieces) == count), key=lambda a: a.total_cost)
    tasks = {
        worker: _Task(
            visit,
            visits,
            min((output.blocks for output in outputs.values()), default=count),
            {at: _pieces(argument, visits) for at, argument in own.items()},
            {at: _pieces(argument, visits) for at, argument in shared.items()},
            {at: output.filling(visits) for at, output in outputs.items()},
            reductions,
            adds_up,
            is_tiny=0 < dearest.total_cost < _WORTH_THREADS,
        )
        for worker, visits in _shares(dearest.costs + 1, executor.crews()).items()
    }
    note_pass(count)
    outcomes = executor.run(tasks)
    for at, output in outputs.items():
        output.receive([outcome.filled[at] for outcome in outcomes])
    for at, how in reductions.items():
        how.value = functools.reduce(how.merge, [outcome.reduced[at] for outcome in outcomes])
    return [returned for outcome in outcomes for returned in outcome.returned]


def _shares(costs: Array, crews: list[int]) -> dict[int, range]:
    """Give each worker a run of the visits, in proportion to its threads. Some may get none."""
    if len(crews) == 1 or len(costs) < 2:
        return {0: range(len(costs))}
    cuts = [0, *_cuts_at(costs, np.cumsum(crews[:-1]) / sum(crews)), len(costs)]
    return {worker: range(*ends) for worker, ends in enumerate(itertools.pairwise(cuts)) if ends[1] > ends[0]}


def even_cuts(costs: Array, parts: int) -> list[int]:
    """Return the bounds of up to `parts` runs of about equal cost, none of them empty."""
    return sorted({0, *_cuts_at(costs, np.arange(1, parts) / parts), len(costs)})


def _cuts_at(costs: Array, shares: Array) -> list[int]:
    ends = np.cumsum(costs, dtype=np.float64)
    return list(np.searchsorted(ends - costs / 2, ends[-1] * shares).tolist())


def in_runs(kernel: Callable[..., Any], indptr: Array, *arguments: Any, cost: int = 1) -> list[Any]:
    """Within a visit, call `kernel(first row, last row + 1, indptr, *arguments)` on runs of rows that threads share.

    An entry takes the kernel about `cost` times as long as is usual.
    """
    rows = len(indptr) - 1
    runs = (cost * int(indptr[-1]) + ROW_COST * rows) // _RUN_ENTRIES
    if runs < 2:
        return [kernel(0, rows, indptr, *arguments)]
    inner = np.searchsorted(indptr, indptr[-1] * np.arange(1, runs) // runs).tolist()
    cuts = sorted({0, *inner, rows})
    return share_out(lambda ends: kernel(*ends, indptr, *arguments), itertools.pairwise(cuts))
