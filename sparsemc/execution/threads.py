"""Running work on the threads of one process: the client's, or a Dask worker's."""

import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from sparsemc.execution.cache import LOCAL_CACHE, Cache, live_families
from sparsemc.execution.memory import held, keep_within, return_freed_memory, room_for_state, spare
from sparsemc.execution.resources import serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")
Task: TypeAlias = Callable[[Cache], Result]

# A task's threads that have nothing to do.
_idle: contextvars.ContextVar[threading.Semaphore | None] = contextvars.ContextVar(
    "sparsemc_idle", default=None
)


def run_task(task: Task[Result], cache: Cache, threads: int) -> Result:
    """Run a task on this thread. What it shares out is done on `threads` in all."""
    token = _idle.set(threading.Semaphore(threads - 1) if threads > 1 else None)
    try:
        with serial_blas():
            return task(cache)
    finally:
        _idle.reset(token)


def on_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """Share out work that is no pass, since all that it needs is in this process."""
    return run_task(lambda _: share_out(work, items), LOCAL_CACHE, threads)


def share_out(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `work` of each item. This thread takes them from a queue, and any of the task's idle threads join in.

    `work` may itself share work out. So threads that have run out of blocks help with the last ones' rows.
    """
    idle = _idle.get()
    if idle is None:
        return [work(item) for item in items]
    return _Queue(work, items, idle).results()


class _Queue(Generic[Item, Result]):
    def __init__(
        self, work: Callable[[Item], Result], items: Iterable[Item], idle: threading.Semaphore
    ) -> None:
        self._work = work
        self._waiting = deque(enumerate(items))
        self._idle = idle
        self._helpers: list[Future[None]] = []
        self._results: list[Any] = [None] * len(self._waiting)
        self._errors: dict[int, Exception] = {}

    def results(self) -> list[Result]:
        try:
            self._drain()
        finally:
            self._waiting.clear()
            self._wait_for_helpers()
        if self._errors:
            # All earlier items were begun, so this is the error that one thread would have met.
            raise self._errors[min(self._errors)]
        return self._results

    def _drain(self) -> None:
        while True:
            try:
                number, item = self._waiting.popleft()
            except IndexError:
                return
            if self._waiting and self._idle.acquire(blocking=False):
                self._helpers.append(_pool(os.getpid()).submit(contextvars.copy_context().run, self._help))
            try:
                self._results[number] = self._work(item)
            except Exception as error:
                self._errors[number] = error
                self._waiting.clear()

    def _help(self) -> None:
        try:
            self._drain()
        finally:
            self._idle.release()

    def _wait_for_helpers(self) -> None:
        if not self._helpers:
            return
        # Another thread can take this one's place meanwhile.
        self._idle.release()
        try:
            for helper in self._helpers:
                helper.result()
        finally:
            # After Ctrl-C too, or they would go on writing to folders that are being removed.
            wait(self._helpers)
        self._idle.acquire()


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """It starts a thread only when none is free. A forked child needs a pool of its own."""
    return ThreadPoolExecutor(4096, "sparsemc")


@dataclass(frozen=True)
class ThreadExecutor:
    threads: int
    memory: int

    is_remote = False

    def crews(self) -> list[int]:
        return [self.threads]

    def worker_threads(self) -> int:
        return self.threads

    def worker_memory(self) -> int:
        return self.memory

    def state_limit(self) -> int:
        return room_for_state(self.memory)

    def run(self, tasks: Mapping[int, Task[Result]]) -> list[Result]:
        LOCAL_CACHE.prepare(cache_budget(self.memory), live_families())
        keep_within(self.memory)
        return [run_task(task, LOCAL_CACHE, self.threads) for task in tasks.values()]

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
