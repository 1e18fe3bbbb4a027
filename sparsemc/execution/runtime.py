"""The runtime in force: which executor runs passes, and with what memory and scratch space."""

import contextlib
import dataclasses
import functools
import math
import os
import time
from collections.abc import Hashable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any, Protocol
from weakref import WeakKeyDictionary

from sparsemc.errors import InputError
from sparsemc.execution.progress import SLOW_STAGES, displaying, no_display
from sparsemc.execution.resources import allowed_cores, allowed_memory, parse_size
from sparsemc.execution.threads import Result, Task, ThreadExecutor
from sparsemc.options import NO_FLAG, Options, Seconds, option, takes

# In seconds. A batch system's queue may be long.
_WORKER_WAIT = 3600


class Executor(Protocol):
    @property
    def is_remote(self) -> bool:
        """Whether tasks run in other processes."""

    def worker_threads(self) -> int:
        """Return the most threads that a process has."""

    def worker_memory(self) -> int:
        """Return the least memory that a process may use."""

    def compute(self, delayed: Any) -> None:
        """Run a user's Dask collection here."""

    def crews(self) -> list[int]:
        """Return how many threads each process has."""

    def state_limit(self) -> int:
        """Return the most bytes of new state that may stay in memory."""

    def run(self, tasks: Mapping[int, Task[Result]]) -> list[Result]:
        """Run each task in the process of that number, and return their results in order."""


@dataclass(frozen=True)
class Runtime:
    executor: Executor
    threads: int
    memory: int
    scratch: Any = None
    _kept: "WeakKeyDictionary[object, dict[Hashable, Any]]" = dataclasses.field(
        default_factory=WeakKeyDictionary, init=False, repr=False
    )

    @contextlib.contextmanager
    def in_force(self) -> Iterator["Runtime"]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)
            self._kept.clear()

    @property
    def slots(self) -> int:
        """How many threads there are in all."""
        return sum(self.executor.crews())

    def kept_for(self, owner: object) -> dict[Hashable, Any]:
        """Return a place for what is worked out from `owner`, which must not refer to it.

        That may rest on this runtime's memory and scratch folder, so it goes when either the owner or the runtime does.
        """
        return self._kept.setdefault(owner, {})

    @property
    def thread_memory(self) -> int:
        return self.executor.worker_memory() // self.executor.worker_threads()


_current: ContextVar[Runtime | None] = ContextVar("sparsemc_runtime", default=None)


def current_runtime() -> Runtime:
    if (chosen := _current.get()) is not None:
        return chosen
    return _on_threads(*_whole_machine(os.getpid(), int(time.monotonic())))


@functools.lru_cache(1)
def _whole_machine(_process: int, _second: int) -> tuple[int, int]:
    """Asking the system takes longer than a small pass, so it is asked once a second."""
    return allowed_cores(), allowed_memory() // 2


@functools.lru_cache(1)
def _on_threads(threads: int, memory: int) -> Runtime:
    return Runtime(ThreadExecutor(threads, memory), threads, memory)


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions(Options):
    heading = "Running"

    memory: int | str | None = option(
        None,
        "Such as 2GB: for the whole job on threads, and for each worker on a cluster. By default half of all.",
    )
    threads: int | None = option(
        None, "On each worker, if there are any. By default, all the cores allowed.", least=1
    )
    workers: int | None = option(None, "Run on a local Dask cluster of this many processes.", least=1)
    scheduler: str | None = option(None, "Run on the Dask cluster at this address.")
    client: Annotated[Any, NO_FLAG] = option(None, "Run on this `distributed.Client`, which is left open.")
    worker_wait: Seconds = option(
        None,
        "How long a cluster may be without workers before the job fails, such as 10m or inf. By default 1h.",
        least=0,
        most=math.inf,
    )
    scratch: Any = option(
        None, "A folder for temporary data, which every worker can see. By default beside the output."
    )
    progress: Annotated[bool | None, NO_FLAG] = option(
        None, "Tell of work that takes over two seconds, on stderr. By default, in a terminal or a notebook."
    )


@takes(RuntimeOptions)
@contextlib.contextmanager
def runtime(**options: Any) -> Iterator[Runtime]:
    """Choose where the calls inside the `with` block run. The default is threads."""
    asked = RuntimeOptions.among(options)
    threads, workers, scheduler, client = asked.threads, asked.workers, asked.scheduler, asked.client
    if sum(choice is not None for choice in (workers, scheduler, client)) > 1:
        raise InputError("Choose one of --workers, --scheduler and a client.")
    stated = None if asked.memory is None else parse_size(asked.memory)
    budget = stated or allowed_memory() // 2 // (workers or 1)
    own_threads = threads or allowed_cores()
    with contextlib.ExitStack() as stack:
        if asked.progress is not None:
            stack.enter_context(displaying(SLOW_STAGES if asked.progress else no_display))
        executor: Executor = ThreadExecutor(own_threads, budget)
        if workers or scheduler or client is not None:
            from sparsemc.execution import cluster

            if workers:
                each = threads or max(own_threads // workers, 1)
                client = stack.enter_context(cluster.local_client(workers, each))
            elif scheduler:
                client = stack.enter_context(cluster.remote_client(scheduler))
            patience = _WORKER_WAIT if asked.worker_wait is None else asked.worker_wait
            executor = cluster.ClusterExecutor(client, stated, budget, patience)
            stack.callback(executor.release)
        yield stack.enter_context(Runtime(executor, own_threads, budget, asked.scratch).in_force())


def using_scratch(folder: Any) -> contextlib.AbstractContextManager[Runtime]:
    return dataclasses.replace(current_runtime(), scratch=folder).in_force()
