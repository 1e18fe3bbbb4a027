"""The runtime in force: which executor runs passes, and with what memory and scratch space."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

from sparsemc.errors import InputError
from sparsemc.execution.resources import allowed_cores, allowed_memory, parse_size
from sparsemc.execution.threads import Merge, Result, Task, ThreadExecutor

# In seconds. A batch system's queue may be long.
_WORKER_WAIT = 3600


class Executor(Protocol):
    @property
    def is_remote(self) -> bool:
        """Whether tasks run in other processes."""

    def worker_threads(self) -> int:
        """Return the most tasks that share one process."""

    def worker_memory(self) -> int:
        """Return the least memory that a process may use."""

    def compute(self, delayed: Any) -> None:
        """Run a user's Dask collection here."""

    def slots(self) -> int:
        """Return how many tasks run at once."""

    def state_limit(self) -> int:
        """Return the most bytes of new row-side state that may stay in memory."""

    def run(self, tasks: Sequence[Task[Result]], merge: Merge[Result]) -> Result:
        """Run the tasks and merge their results in order."""


@dataclass(frozen=True)
class Runtime:
    executor: Executor
    threads: int
    memory: int
    scratch: Any = None

    @property
    def thread_memory(self) -> int:
        return self.executor.worker_memory() // self.executor.worker_threads()


_current: ContextVar[Runtime | None] = ContextVar("sparsemc_runtime", default=None)


def current_runtime() -> Runtime:
    if (chosen := _current.get()) is not None:
        return chosen
    threads, memory = allowed_cores(), allowed_memory() // 2
    return Runtime(ThreadExecutor(threads, memory), threads, memory)


@contextlib.contextmanager
def runtime(
    *,
    threads: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    client: Any = None,
    memory: int | str | None = None,
    scratch: str | os.PathLike[str] | None = None,
    worker_wait: float | None = None,
) -> Iterator[Runtime]:
    """Choose where the calls inside the `with` block run. The default is threads.

    Args:
        threads: Threads to use; with `workers`, on each worker.
        workers: Start a local Dask cluster of this many processes.
        scheduler: Use the Dask scheduler at this address.
        client: Use this `distributed.Client`, which is left open.
        memory: For the whole job on threads, and for each worker on a cluster.
        scratch: A folder for temporary data, which every worker can see.
        worker_wait: How many seconds a cluster may be without workers before the job fails. By default 3,600.
    """
    if sum(choice is not None for choice in (workers, scheduler, client)) > 1:
        raise InputError("Choose one of --workers, --scheduler and a client.")
    for name, count in (("threads", threads), ("workers", workers)):
        if count is not None and count < 1:
            raise InputError(f"--{name} must be 1 or more, not {count}.")
    if worker_wait is not None and not worker_wait >= 0:
        raise InputError(f"--worker-wait must be 0 or more, not {worker_wait}.")
    stated = None if memory is None else parse_size(memory)
    budget = stated or allowed_memory() // 2 // (workers or 1)
    own_threads = threads or allowed_cores()
    with contextlib.ExitStack() as stack:
        executor: Executor = ThreadExecutor(own_threads, budget)
        if workers or scheduler or client is not None:
            from sparsemc.execution import cluster

            if workers:
                each = threads or max(own_threads // workers, 1)
                client = stack.enter_context(cluster.local_client(workers, each))
            elif scheduler:
                client = stack.enter_context(cluster.remote_client(scheduler))
            patience = _WORKER_WAIT if worker_wait is None else worker_wait
            executor = cluster.ClusterExecutor(client, stated, budget, patience)
            stack.callback(executor.release)
        chosen = Runtime(executor, own_threads, budget, scratch)
        stack.callback(_current.reset, _current.set(chosen))
        yield chosen


@contextlib.contextmanager
def using_scratch(folder: Any) -> Iterator[None]:
    token = _current.set(dataclasses.replace(current_runtime(), scratch=folder))
    try:
        yield
    finally:
        _current.reset(token)
