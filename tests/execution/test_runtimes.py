import os

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

import sparsemc as smc
from sparsemc.execution.cache import Cache
from sparsemc.execution.resources import parse_size
from sparsemc.matrix.passes import each, run_pass
from tests.samples import cells, dense, plant, relative

pytestmark = pytest.mark.usefixtures("always_threads")


@pytest.mark.parametrize(
    ("text", "size"), [("2GB", 2 * 10**9), ("512 MiB", 2**29), ("1.5g", 15 * 10**8), (7, 7)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("options", [{"memory": "lots"}, {"threads": 0}, {"workers": 1, "scheduler": "x"}])
def test_bad_runtimes_are_refused(options):
    with pytest.raises(smc.InputError), smc.runtime(**options):
        pass


def test_a_cache_smaller_than_a_cyclic_pass_still_hits():
    cache, made = Cache(), []
    cache.prepare(300, {"view"})
    for index in [*range(5)] * 2:
        cache.fetch("view", index, lambda index=index: made.append(index) or np.zeros(100, np.uint8))
    assert made == [0, 1, 2, 3, 4, 3, 4]


def test_blas_is_serial_only_inside_a_pass():
    def blas_threads(_=None):
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    assert set(run_pass(blas_threads, each([0]))[0]) == {1}
    before = blas_threads()
    smc.svd(np.eye(3), 1)
    assert blas_threads() == before


def test_passes_run_in_the_workers_processes(client):
    with smc.runtime(client=client):
        workers = set(run_pass(lambda _: os.getpid(), each(range(4))))
    assert len(workers) == 2
    assert os.getpid() not in workers


def test_a_local_cluster_listens_on_loopback_only(client):
    me = psutil.Process()
    sockets = [
        socket for process in (me, *me.children(recursive=True)) for socket in process.net_connections()
    ]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_dask_agrees_with_threads(client, small_blocks):
    problem = plant(noise=0.1, skew=0.8)

    def work():
        data = problem.ingest()
        top = smc.svd(data, 4)
        return (
            cells(data),
            np.asarray(top.u) * top.s @ top.v.T,
            smc.diagnose(data)["lambda"],
            dense(smc.fit(data, "debiased")),
        )

    on_threads = work()
    with smc.runtime(client=client):
        on_dask = work()
    assert on_dask[0] == on_threads[0]
    assert max(relative(*pair) for pair in zip(on_dask[1:], on_threads[1:], strict=True)) < 1e-4
    assert client.status == "running"


def test_a_scheduler_is_reached_by_its_address(client):
    with smc.runtime(scheduler=client.scheduler.address):
        assert smc.svd(np.diag([3.0, 2.0]), 1).s == pytest.approx([3])


def test_damage_found_by_a_worker_is_reported_as_damage(client, tmp_path):
    data = smc.ingest(np.eye(3), tmp_path / "store")
    next(data.path.glob("blocks/*/data/c/0")).unlink()
    with smc.runtime(client=client), pytest.raises(smc.DamagedError):
        smc.svd(data, 1)
