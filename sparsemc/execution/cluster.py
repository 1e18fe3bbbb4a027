"""Running tasks on a Dask cluster."""

import contextlib
import functools
import logging
import os
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import dask
from distributed import Client, LocalCluster

from sparsemc.errors import SparsemcError
from sparsemc.execution.cache import Cache, live_families
from sparsemc.execution.threads import Merge, Result, Task, cache_budget, run_together

_WORKER_PATIENCE = 120
_worker_caches: dict[str, Cache] = {}


class _Assignment:
    """One worker's share of a pass. Dask sees it as opaque, so it does not search it for keys."""

    def __init__(self, owner: str, memory: int, tasks: Sequence[Task[Any]], merge: Merge[Any]) -> None:
        self.owner, self.memory, self.tasks, self.merge = owner, memory, tasks, merge
        self.live = live_families()

    def __call__(self) -> Any:
        cache = _worker_caches.setdefault(self.owner, Cache())
        cache.prepare(cache_budget(self.memory), self.live)
        try:
            return run_together(self.tasks, self.merge, cache)
        except (SparsemcError, OSError) as error:
            return error  # raised here, Dask would log a traceback


def _release(owner: str) -> None:
    _worker_caches.pop(owner, None)


class ClusterExecutor:
    """Sends each worker one task a pass, which runs on that worker's threads and is summed there."""

    def __init__(self, client: Client, memory: int | None, default_memory: int) -> None:
        self._client, self._memory, self._default_memory = client, memory, default_memory
        self._owner = uuid.uuid4().hex

    def slots(self) -> int:
        return sum(worker["nthreads"] for worker in self._workers().values())

    def state_limit(self) -> int:
        # State held in memory travels with every task, so anything larger goes through Zarr.
        return 4 << 20

    def run(self, tasks: Sequence[Task[Result]], merge: Merge[Result]) -> Result:
        futures: list[Any] = []
        workers = self._workers()
        slots = sum(worker["nthreads"] for worker in workers.values())
        start = dealt = 0
        for address, worker in workers.items():
            dealt += worker["nthreads"]
            stop = -(-dealt * len(tasks) // slots)
            if stop > start:
                memory = self._memory or (worker["memory_limit"] or 0) // 2 or self._default_memory
                futures.append(
                    self._submit(_Assignment(self._owner, memory, tasks[start:stop], merge), address)
                )
            start = stop
        results = self._client.gather(futures)
        for result in results:
            if isinstance(result, Exception):
                raise result
        merged: Result = functools.reduce(merge, results)
        return merged

    def release(self) -> None:
        """Leave nothing of ours on the workers."""
        if self._client.status == "running":
            self._client.run(_release, self._owner, on_error="ignore")

    def _submit(self, assignment: _Assignment, address: str) -> Any:
        # The pin is soft: it keeps blocks where they are cached, but survives the worker.
        with warnings.catch_warnings():
            # Scattering, as the warning advises, would lose the data with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(
                assignment, key=f"sparsemc-{uuid.uuid4().hex}", workers=[address], allow_other_workers=True
            )

    def _workers(self) -> dict[str, Any]:
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        if not workers:
            try:
                self._client.wait_for_workers(1, timeout=_WORKER_PATIENCE)
            except TimeoutError:
                raise SparsemcError(f"The Dask cluster had no workers for {_WORKER_PATIENCE} s.") from None
            return self._workers()
        return dict(sorted(workers.items()))


@contextlib.contextmanager
def local_client(workers: int, threads: int) -> Iterator[Client]:
    """Start worker processes that listen on loopback only."""
    environment = dict(os.environ)
    # Dask's default makes malloc return every freed page, and kernels then fault them all in again.
    settings = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    try:
        with (
            dask.config.set(settings),
            tempfile.TemporaryDirectory(prefix="sparsemc-dask-") as folder,
            LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                worker_dashboard_address="127.0.0.1:0",
                local_directory=folder,
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client
    finally:
        # LocalCluster sets its workers' variables in this process.
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


def remote_client(address: str) -> Client:
    try:
        return Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise SparsemcError(f"No Dask scheduler answers at {address}. Check --scheduler. ({error})") from None
