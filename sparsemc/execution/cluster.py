"""Running tasks on a Dask cluster."""

import contextlib
import functools
import logging
import os
import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster

from sparsemc import __version__
from sparsemc.errors import SparsemcError
from sparsemc.execution.cache import Cache, live_families
from sparsemc.execution.memory import keep_within, spare
from sparsemc.execution.threads import Merge, Result, Task, run_together

_VERSION = __version__
# In seconds.
_WORKER_PATIENCE, _WORKER_NEWS = 120, 0.5
_worker_caches: dict[str, Cache] = {}


@dataclass(frozen=True)
class _Failure:
    """An error that we can explain, brought back as a result: raised on a worker, Dask would log a traceback."""

    error: SparsemcError | OSError
    unseen: Path | None

    @staticmethod
    def of(error: SparsemcError | OSError) -> "_Failure":
        named = getattr(error, "filename", None)
        missing = isinstance(named, str | Path) and "://" not in str(named) and not Path(named).exists()
        return _Failure(error, Path(named or "") if missing else None)

    def explained(self, address: str) -> Exception:
        if self.unseen and (
            self.unseen.exists()
            or (isinstance(self.error, FileNotFoundError) and self.unseen.parent.exists())
        ):
            return SparsemcError(
                f"The Dask worker {address} cannot see {self.unseen}. Keep the input, the store and --scratch "
                "on storage that all workers share, at the same path."
            )
        return self.error


class _Assignment:
    """One worker's share of a pass. Dask sees it as opaque, so it does not search it for keys."""

    def __init__(self, owner: str, memory: int, tasks: Sequence[Task[Any]], merge: Merge[Any]) -> None:
        self.owner, self.memory, self.tasks, self.merge = owner, memory, tasks, merge
        self.live, self.cache_budget, self.version = live_families(), spare(memory), _VERSION

    def __call__(self) -> Any:
        # A worker may have joined since the versions were checked.
        if self.version != _VERSION:
            return _Failure(_other_version("that joined", _VERSION, self.version), None)
        cache = _worker_caches.setdefault(self.owner, Cache())
        cache.prepare(self.cache_budget, self.live)
        keep_within(self.memory)
        try:
            return run_together(self.tasks, self.merge, cache)
        except (SparsemcError, OSError) as error:
            return _Failure.of(error)


def _other_version(worker: str, theirs: object, ours: str) -> SparsemcError:
    has = f"sparsemc {theirs}" if isinstance(theirs, str) else "no sparsemc"
    return SparsemcError(
        f"The Dask worker {worker} has {has}, and this is {ours}. Install the same version everywhere."
    )


def _release(owner: str) -> None:
    _worker_caches.pop(owner, None)


class ClusterExecutor:
    """Sends each worker one task a pass, which runs on that worker's threads and is summed there."""

    is_remote = True

    def __init__(self, client: Client, memory: int | None, default_memory: int) -> None:
        self._client, self._memory, self._default_memory = client, memory, default_memory
        self._owner = uuid.uuid4().hex
        self._known: dict[str, Any] = {}
        self._known_until = 0.0
        # A function of the standard library, which a worker without sparsemc can run too.
        for address, theirs in client.run(resolve_name, "sparsemc:__version__", on_error="return").items():
            if theirs != _VERSION:
                raise _other_version(address, theirs, _VERSION)

    def slots(self) -> int:
        return sum(worker["nthreads"] for worker in self._workers().values())

    def worker_threads(self) -> int:
        return int(max(worker["nthreads"] for worker in self._workers().values()))

    def worker_memory(self) -> int:
        return min(map(self._memory_of, self._workers().values()))

    def compute(self, delayed: Any) -> None:
        delayed.compute(scheduler=self._client)

    def state_limit(self) -> int:
        # State held in memory travels with every task, so anything larger goes through Zarr.
        return 4 << 20

    def run(self, tasks: Sequence[Task[Result]], merge: Merge[Result]) -> Result:
        workers, futures = self._workers(), {}
        slots = sum(worker["nthreads"] for worker in workers.values())
        start = dealt = 0
        try:
            for address, worker in workers.items():
                dealt += worker["nthreads"]
                stop = -(-dealt * len(tasks) // slots)
                if stop > start:
                    assignment = _Assignment(self._owner, self._memory_of(worker), tasks[start:stop], merge)
                    futures[address] = self._submit(assignment, address)
                start = stop
            results = self._client.gather(futures)
        except KilledWorker:
            raise SparsemcError(
                "A task killed several Dask workers in turn. Give them more, or a lower --memory."
            ) from None
        except CancelledError:
            raise SparsemcError("The Dask cluster went away. Run the same command again to resume.") from None
        finally:
            # Left to the garbage collector, results could stay on the workers after the job.
            for future in futures.values():
                future.release()
        for address, result in results.items():
            if isinstance(result, _Failure):
                raise result.explained(address)
        merged: Result = functools.reduce(merge, [results[address] for address in futures])
        return merged

    def _memory_of(self, worker: dict[str, Any]) -> int:
        return self._memory or (worker["memory_limit"] or 0) // 2 or self._default_memory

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
        # A pass asks several times, and a pin to a worker that has just gone does no harm.
        if time.monotonic() < self._known_until:
            return self._known
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        if not workers:
            try:
                self._client.wait_for_workers(1, timeout=_WORKER_PATIENCE)
            except TimeoutError:
                raise SparsemcError(f"The Dask cluster had no workers for {_WORKER_PATIENCE} s.") from None
            return self._workers()
        self._known, self._known_until = dict(sorted(workers.items())), time.monotonic() + _WORKER_NEWS
        return self._known


@contextlib.contextmanager
def local_client(workers: int, threads: int) -> Iterator[Client]:
    """Start worker processes that listen on loopback only."""
    environment = dict(os.environ)
    # Dask's default makes malloc return every freed page, and kernels then fault them all in again.
    settings: dict[str, Any] = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    # With no dashboard, nobody would see the profiles, and sampling them holds up each pass.
    settings["distributed.worker.profile.enabled"] = False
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
            Client(cluster, set_as_default=False, direct_to_workers=True) as client,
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


def stacked_array(
    loaders: Sequence[Callable[[], Any]],
    lengths: Sequence[int],
    row_shape: tuple[int, ...],
    dtype: Any,
    owner: object,
) -> Any:
    """Return a Dask array with a chunk of rows from each loader. Its graph keeps `owner` alive in this process."""
    import dask.array

    name = f"sparsemc-{uuid.uuid4().hex}"
    graph = {(name, k, *[0] * len(row_shape)): (_Loader(load, owner),) for k, load in enumerate(loaders)}
    return dask.array.Array(graph, name, (tuple(lengths), *((length,) for length in row_shape)), dtype)


class _Loader:
    def __init__(self, load: Callable[[], Any], owner: object = None) -> None:
        self._load, self._owner = load, owner

    def __call__(self) -> Any:
        return self._load()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Loader, (self._load,)
