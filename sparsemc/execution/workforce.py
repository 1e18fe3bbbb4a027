"""A Dask cluster's workers: who is there, asking for more, and how long to go without."""

import asyncio
import concurrent.futures
import logging
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from distributed import Client

from sparsemc.advice import worded
from sparsemc.errors import SparsemcError

log = logging.getLogger(__name__)

# In seconds: how often the scheduler is asked about its workers.
_NEWS = 0.5
# Also in seconds: a pass that follows another at once comes within this.
_NEXT_PASS = 0.1
# No worker has this resource, so a task that needs it waits for good.
_UNOBTAINABLE = {"sparsemc-more-workers": 1}


def new_key() -> str:
    """All our tasks share a prefix, by which the scheduler expects them to take equally long."""
    return f"sparsemc-{uuid.uuid4().hex}"


class Workforce:
    """`patience` is how many seconds to go without a worker that can work."""

    def __init__(self, client: Client, patience: float) -> None:
        self._client = client
        self._patience = patience
        self._known: dict[str, Any] = {}
        self._known_until = 0.0
        self._placeholders: list[Any] = []
        self._finished: list[Any] = []
        self._ask_for(1)

    @property
    def lease(self) -> str:
        """A key that the scheduler knows until this is released, or its client has gone."""
        return str(self._placeholders[0].key)

    def workers(self) -> dict[str, Any]:
        """Return the workers that take tasks, by address. Wait for one if there are none."""
        # A pass asks several times, and a pin to a worker that has just gone does no harm.
        if time.monotonic() < self._known_until:
            return self._known
        wait = _Wait(self._patience)
        while True:
            present = self._present()
            if running := {address: w for address, w in present.items() if w["status"] == "running"}:
                break
            wait.go_on(present)
            time.sleep(_NEWS)
        self._known = dict(sorted(running.items()))
        self._known_until = time.monotonic() + _NEWS
        return self._known

    def run(self, tasks: Sequence[tuple[Callable[[], Any], str]], threads: int) -> list[Any]:
        """Run each task on a worker, by address, and return their results.

        Dask sends one message at once, and then holds any others back for 10 ms. So these tasks go in one turn of
        the client's event loop, along with the release of those that have finished.
        """
        futures: list[Any] = []

        async def send() -> None:
            while self._finished:
                self._finished.pop().release()
            for task, address in tasks:
                # The pin is soft: it keeps blocks where they are cached, but survives the worker.
                futures.append(
                    self._client.submit(task, key=new_key(), workers=[address], allow_other_workers=True)
                )

        if self._client.status != "running":
            raise cluster_gone()
        try:
            with warnings.catch_warnings():
                # Scattering, as the warning advises, would lose the data with their worker.
                warnings.filterwarnings("ignore", "Sending large graph")
                self._client.sync(send)
            results = list(self.gather(futures, threads))
        except BaseException:
            _release(futures)
            raise
        self._finished.extend(futures)
        # If no pass follows soon, they must not stay: Dask would run them again if it lost their worker.
        loop: Any = self._client.loop
        loop.add_callback(loop.call_later, _NEXT_PASS, _release, futures)
        return results

    def gather(self, futures: Any, threads: int) -> Any:
        """Return the results of futures that keep this many threads busy. Dask alone would wait for ever.

        Releasing the futures ends a gathering that was given up.
        """
        gathering = self._client.gather(futures, asynchronous=True)
        loop: Any = self._client.loop
        results = asyncio.run_coroutine_threadsafe(gathering, loop.asyncio_loop)
        wait = _Wait(self._patience)
        while not concurrent.futures.wait([results], _NEWS).done:
            if _is_stalled(present := self._present()):
                wait.go_on(present)
            else:
                wait = _Wait(self._patience)
                self._ask_for(2 * threads)
        return results.result()

    def release(self) -> None:
        # Left to the garbage collector, results could stay on the workers after the job.
        _release([*self._placeholders, *self._finished])

    def _ask_for(self, threads: int) -> None:
        """Show an adaptive cluster work for this many threads, with tasks that never run.

        It sizes itself by the tasks that wait and by how long their like take. Ours are one to a worker, and
        only for workers that are there, so they would never have it start or grow.
        """
        keys = [new_key() for _ in range(threads - len(self._placeholders))]
        if keys:
            self._placeholders += self._client.map(int, range(len(keys)), key=keys, resources=_UNOBTAINABLE)

    def _present(self) -> dict[str, Any]:
        if self._client.status != "running":
            raise cluster_gone()
        workers: dict[str, Any] = self._client.scheduler_info(n_workers=-1)["workers"]
        return workers


def _release(futures: Sequence[Any]) -> None:
    """A future that is released already is left as it is."""
    for future in futures:
        future.release()


def cluster_gone() -> SparsemcError:
    return SparsemcError("The Dask cluster went away. Run the same command again to resume.")


def _is_stalled(workers: dict[str, Any]) -> bool:
    """A worker that Dask has paused finishes the task in hand, but keeps the next without starting it."""
    if any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers.values()):
        return False
    return not workers or any(worker["status"] == "paused" for worker in workers.values())


class _Wait:
    """One spell without workers. It says so once, and ends in an error when its time is up."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._since: float | None = None
        self._told = False

    def go_on(self, workers: dict[str, Any]) -> None:
        paused = any(worker["status"] == "paused" for worker in workers.values())
        problem = (
            "Dask has paused workers that are short of memory"
            if paused
            else "The Dask cluster has no workers"
        )
        self._since = self._since or time.monotonic()
        waited = time.monotonic() - self._since
        if waited >= _NEWS and not self._told:
            self._told = True
            log.warning(
                worded("%s. Waiting up to %s s, which --worker-wait sets."), problem, f"{self._patience:,g}"
            )
        if waited >= self._patience:
            remedy = "Restart them, or lower --memory" if paused else "Start some, or raise --worker-wait"
            raise SparsemcError(
                f"{problem}, after {self._patience:,g} s. {remedy}. Then run the same command again to resume."
            )
