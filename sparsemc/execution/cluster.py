"""Running tasks on a Dask cluster."""

import asyncio
import contextlib
import logging
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, get_worker
from distributed.client import ClosedClientError
from distributed.scheduler import NoWorkerError

from sparsemc import __version__
from sparsemc.advice import worded
from sparsemc.errors import SparsemcError
from sparsemc.execution.cache import Cache, live_families
from sparsemc.execution.memory import keep_within, return_freed_memory, size_text, spare
from sparsemc.execution.threads import Result, Task, run_task
from sparsemc.execution.workforce import Workforce, cluster_gone

log = logging.getLogger(__name__)

_VERSION = __version__
# In seconds: how often a worker asks whether the client of a cache is still there.
_LEASE_CHECK = 5.0
# Of the memory at which Dask pauses a worker. The rest is for Dask's own buffers.
_BELOW_PAUSE = 0.9
# By lease.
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

    def __init__(self, lease: str, memory: int, task: Task[Any], threads: int) -> None:
        self.lease = lease
        self.lease_check = _LEASE_CHECK
        self.memory = memory
        self.task = task
        self.threads = threads
        self.live = live_families()
        self.cache_budget = spare(memory)
        self.version = _VERSION

    def __call__(self) -> Any:
        # A worker may have joined since the versions were checked.
        if self.version != _VERSION:
            return _Failure(_other_version("that joined", _VERSION, self.version), None)
        cache = _worker_caches.setdefault(self.lease, new := Cache())
        if cache is new:
            worker = get_worker()
            worker.loop.add_callback(_release_when_abandoned, worker, self.lease, self.lease_check)
        cache.prepare(self.cache_budget, self.live)
        keep_within(self.memory)
        try:
            return run_task(self.task, cache, self.threads)
        except (SparsemcError, OSError) as error:
            return _Failure.of(error)


def _other_version(worker: str, theirs: object, ours: str) -> SparsemcError:
    has = f"sparsemc {theirs}" if isinstance(theirs, str) else "no sparsemc"
    return SparsemcError(
        f"The Dask worker {worker} has {has}, and this is {ours}. Install the same version everywhere."
    )


def _release(lease: str) -> None:
    _worker_caches.pop(lease, None)
    return_freed_memory()


async def _release_when_abandoned(worker: Any, lease: str, interval: float) -> None:
    """A client that is killed cannot release its cache, but the scheduler forgets its tasks."""
    while lease in _worker_caches:
        await asyncio.sleep(interval)
        with contextlib.suppress(OSError):
            if (await worker.scheduler.get_task_status(keys=[lease]))[lease] is None:
                _release(lease)


def _memory_before_pause(worker: dict[str, Any]) -> int | None:
    """Return the most that a job can use without Dask pausing or killing this worker, if it has a limit."""
    shares = [
        dask.config.get(f"distributed.worker.memory.{action}") or 1 for action in ("pause", "terminate")
    ]
    return int(_BELOW_PAUSE * min(shares) * (worker["memory_limit"] or 0)) or None


@contextlib.contextmanager
def _explaining_losses() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise SparsemcError(
            "A task killed several Dask workers in turn. Give them more, or a lower --memory."
        ) from None
    except (CancelledError, ClosedClientError, NoWorkerError):
        raise cluster_gone() from None


class ClusterExecutor:
    """Sends each worker one task a pass, which runs on that worker's threads."""

    is_remote = True

    def __init__(self, client: Client, memory: int | None, default_memory: int, patience: float) -> None:
        self._client = client
        self._memory = memory
        self._default_memory = default_memory
        self._told_of_limit = False
        self._checked_workers = self._check_versions()
        self._workforce = Workforce(client, patience)

    def crews(self) -> list[int]:
        return [worker["nthreads"] for worker in self._workers().values()]

    def worker_threads(self) -> int:
        return int(max(worker["nthreads"] for worker in self._workers().values()))

    def worker_memory(self) -> int:
        return min(map(self._memory_of, self._workers().values()))

    def compute(self, delayed: Any) -> None:
        with _explaining_losses():
            future = self._client.compute(delayed)
            try:
                self._workforce.gather(future, threads=0)
            finally:
                future.release()

    def state_limit(self) -> int:
        # State held in memory travels with every task, so anything larger goes through scratch.
        return 1 << 16

    def run(self, tasks: Mapping[int, Task[Result]]) -> list[Result]:
        workers = list(self._workers().items())
        # A worker may have gone since the tasks were cut.
        chosen = [workers[number % len(workers)] for number in tasks]
        assignments = [
            (_Assignment(self._workforce.lease, self._memory_of(worker), task, worker["nthreads"]), address)
            for task, (address, worker) in zip(tasks.values(), chosen, strict=True)
        ]
        with _explaining_losses():
            results = self._workforce.run(assignments, sum(worker["nthreads"] for _, worker in chosen))
        for result, (address, _) in zip(results, chosen, strict=True):
            if isinstance(result, _Failure):
                raise result.explained(address)
        return results

    def _memory_of(self, worker: dict[str, Any]) -> int:
        wanted = self._memory or (worker["memory_limit"] or 0) // 2 or self._default_memory
        allowed = min(wanted, _memory_before_pause(worker) or wanted)
        if self._memory and allowed < wanted and not self._told_of_limit:
            self._told_of_limit = True
            log.warning(
                worded(
                    "Dask would pause a worker of %s before it used --memory %s, so the job is planned for %s. "
                    "For more, give the workers more."
                ),
                *map(size_text, (worker["memory_limit"], wanted, allowed)),
            )
        return allowed

    def release(self) -> None:
        """Leave nothing of ours on the scheduler or the workers."""
        self._workforce.release()
        if self._client.status == "running":
            # A worker that this cannot reach lets go by itself.
            with contextlib.suppress(OSError):
                self._client.run(_release, self._workforce.lease, on_error="ignore")

    def _check_versions(self) -> bool:
        """Return whether there were any workers to check."""
        # A function of the standard library, which a worker without sparsemc can run too.
        versions = self._client.run(resolve_name, "sparsemc:__version__", on_error="return")
        for address, theirs in versions.items():
            if theirs != _VERSION:
                raise _other_version(address, theirs, _VERSION)
        return bool(versions)

    def _workers(self) -> dict[str, Any]:
        workers = self._workforce.workers()
        self._checked_workers = self._checked_workers or self._check_versions()
        return workers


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
