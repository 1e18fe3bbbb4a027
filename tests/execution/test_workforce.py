"""Clusters that start empty, grow, pause and lose their workers."""

import threading
import time

import dask
import dask.dataframe
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Status, get_worker

import sparsemc as smc
from sparsemc.execution import cluster, workforce
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.workforce import Workforce
from sparsemc.matrix.passes import each, run_pass


@pytest.fixture(autouse=True)
def prompt_news(monkeypatch):
    monkeypatch.setattr(workforce, "_NEWS", 0.05)


@pytest.fixture
def empty():
    """A client of a cluster with no workers yet. They are threads of this process, so they start at once."""
    with (
        dask.config.set({"distributed.worker.memory.monitor-interval": "1h"}),
        LocalCluster(
            n_workers=0,
            threads_per_worker=2,  # with one, Dask would grow the cluster unasked
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            worker_dashboard_address="127.0.0.1:0",
            memory_limit="2GB",
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def soon(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_one(client):
    client.cluster.scale(1)
    client.wait_for_workers(1, timeout=20)
    return next(iter(client.cluster.workers.values()))


def test_an_adaptive_cluster_starts_and_grows(empty):
    empty.cluster.adapt(minimum=0, maximum=3, interval="50ms", target_duration="50ms")
    with smc.runtime(client=empty, worker_wait=20):
        soon(lambda: run_pass(time.sleep, each([0.1] * 6)) and current_runtime().slots == 6)
    soon(lambda: not empty.cluster.scheduler.tasks)


def test_a_queue_is_waited_for_as_long_as_asked(empty, cli):
    pd.DataFrame({"user": ["a"], "item": ["x"]}).to_csv("log.csv", index=False)
    ran = cli("diagnose", "log.csv", "--scheduler", empty.scheduler.address, "--worker-wait", "0.2s")
    assert ran.status == 1
    assert "Waiting up to 0.2 s" in ran.err
    assert "no workers, after 0.2 s" in ran.err
    threading.Timer(0.3, empty.cluster.scale, [1]).start()
    with smc.runtime(client=empty, worker_wait=20):
        assert run_pass(abs, each([-1])) == [1]


def test_a_dask_frame_does_not_wait_for_ever(empty):
    frame = dask.dataframe.from_pandas(pd.DataFrame({"user": ["a"], "item": ["x"]}), npartitions=1)
    with smc.runtime(client=empty, worker_wait=0.1), pytest.raises(smc.SparsemcError, match="no workers"):
        smc.ingest(frame)


def test_memory_is_planned_below_the_pause(empty, caplog):
    start_one(empty)
    for asked, planned in (("1GB", 1e9), ("8GB", 0.9 * 0.8 * 2e9)):
        with smc.runtime(client=empty, memory=asked) as runtime:
            assert runtime.executor.worker_memory() == pytest.approx(planned)
    assert caplog.text.count("so the job is planned for 1.4 GB") == 1


def test_a_worker_that_pauses_with_our_task_is_not_waited_for_ever(empty, monkeypatch):
    worker = start_one(empty)
    submit = Workforce.run

    def pausing(*arguments):
        empty.run(lambda dask_worker: setattr(dask_worker, "status", Status.paused))
        return submit(*arguments)

    monkeypatch.setattr(Workforce, "run", pausing)
    with smc.runtime(client=empty, worker_wait=0.2), pytest.raises(smc.SparsemcError, match="has paused"):
        run_pass(abs, each([-1]))
    assert worker.state.executed_count == 0


def leave_for_good(_):
    worker = get_worker()
    worker.loop.add_callback(worker.close, executor_wait=False)
    soon(lambda: worker.status == Status.closed)


def test_the_last_worker_is_lost_in_a_pass(empty):
    start_one(empty)
    with smc.runtime(client=empty, worker_wait=0.2):
        assert run_pass(abs, each([-1])) == [1]
        with pytest.raises(smc.SparsemcError, match=r"no workers, after 0\.2 s.*resume") as raised:
            run_pass(leave_for_good, each([0]))
    assert raised.value.exit_status == 1


def test_a_cache_lasts_only_as_long_as_its_client(empty, monkeypatch):
    monkeypatch.setattr(cluster, "_LEASE_CHECK", 0.02)
    monkeypatch.setattr(cluster, "_worker_caches", {})
    # As when a client is killed: its connection closes, and it says nothing more.
    monkeypatch.setattr(cluster.ClusterExecutor, "release", lambda self: None)
    start_one(empty)
    with Client(empty.scheduler.address, set_as_default=False) as doomed, smc.runtime(client=doomed):
        run_pass(time.sleep, each([0.2]))
        assert len(cluster._worker_caches) == 1
    soon(lambda: not cluster._worker_caches)
