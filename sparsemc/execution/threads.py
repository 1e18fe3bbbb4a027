"""Running tasks on the threads of one process: the client's, or a Dask worker's."""

import contextvars
import functools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from sparsemc.execution.cache import LOCAL_CACHE, Cache, live_families
from sparsemc.execution.memory import held, keep_within, return_freed_memory, room_for_state, spare
from sparsemc.execution.resources import serial_blas

Result = TypeVar("Result")


@dataclass(frozen=True)
class Workplace:
    """What a task finds where it runs. It should return early once `abandoned` is set."""

    cache: Cache
    abandoned: threading.Event = field(default_factory=threading.Event)


Task: TypeAlias = Callable[[Workplace], Result]
Merge: TypeAlias = Callable[[Result, Result], Result]


def run_together(tasks: Sequence[Task[Result]], merge: Merge[Result], cache: Cache) -> Result:
    """Run each task on a thread of its own, and merge the results in order."""
    place = Workplace(cache)
    with serial_blas():
        if len(tasks) == 1:
            return tasks[0](place)
        with ThreadPoolExecutor(len(tasks), "sparsemc") as pool:
            try:
                futures = [pool.submit(task, place) for task in tasks]
                wait(futures, return_when=FIRST_EXCEPTION)
            finally:
                place.abandoned.set()
            return functools.reduce(merge, [future.result() for future in futures])


@dataclass(frozen=True)
class ThreadExecutor:
    threads: int
    memory: int

    is_remote = False

    def slots(self) -> int:
        return self.threads

    def worker_threads(self) -> int:
        return self.threads

    def worker_memory(self) -> int:
        return self.memory

    def state_limit(self) -> int:
        return room_for_state(self.memory)

    def run(self, tasks: Sequence[Task[Result]], merge: Merge[Result]) -> Result:
        LOCAL_CACHE.prepare(cache_budget(self.memory), live_families())
        keep_within(self.memory)
        return run_together(tasks, merge, LOCAL_CACHE)

    def compute(self, delayed: Any) -> None:
        delayed.compute(scheduler="threads", num_workers=self.threads)


def empty_cache() -> None:
    """Make room in this process for work that no plan covers."""
    LOCAL_CACHE.prepare(0, ())
    return_freed_memory()


def cache_budget(memory: int) -> int:
    return max(spare(memory) - held(), 0)


def read_ahead(items: Iterator[Result], depth: int) -> Generator[Result, None, None]:
    """Yield the items while another thread works up to `depth` of them ahead."""
    if not depth:
        yield from items
        return
    pool, context = ThreadPoolExecutor(1, "sparsemc-reader"), contextvars.copy_context()
    try:
        coming = deque(pool.submit(context.run, lambda: next(items, None)) for _ in range(depth))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(context.run, lambda: next(items, None)))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def in_slices(work: Callable[[slice], Result], length: int, threads: int) -> list[Result]:
    """Share dense work on the column side among this process's threads."""
    parts = min(threads, length // 4096 + 1)
    slices = [slice(length * k // parts, length * (k + 1) // parts) for k in range(parts)]
    if parts == 1:
        return [work(slices[0])]
    with ThreadPoolExecutor(parts, "sparsemc") as pool:
        return list(pool.map(work, slices))
