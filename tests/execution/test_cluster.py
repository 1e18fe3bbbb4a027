import dataclasses
import os
import shutil
import signal
import time

import cloudpickle
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import sparsemc as smc
from sparsemc.execution import cluster
from sparsemc.fitting.method import Settings
from sparsemc.ingestion.sources import Inputs
from sparsemc.matrix.block import StoredBlock
from sparsemc.matrix.passes import each, run_pass
from sparsemc.matrix.state import ColumnState, RowState
from sparsemc.methods import Bayes
from sparsemc.methods.als import ALSSolver
from sparsemc.store.tables import table_parts
from tests.samples import cells, dense, plant, relative


@pytest.fixture
def parts(tmp_path):
    log = pd.read_csv(plant().write_csv(tmp_path / "whole.csv"))[["item", "user", "rating"]].sample(
        frac=1, random_state=0
    )
    log = pd.concat([log, log[:50].assign(rating=9.0)])
    (tmp_path / "parts").mkdir()
    for k in range(5):
        log[800 * k : 800 * k + 800].to_csv(tmp_path / f"parts/{k}.csv", index=False, header=k == 0)
    return tmp_path / "parts"


def test_no_entries_pass_through_the_client(client, parts, tmp_path, small_blocks, monkeypatch):
    expected, store = smc.ingest(parts), tmp_path / "store"
    with smc.runtime(client=client), monkeypatch.context() as patch:
        patch.delattr(Inputs, "numbered_batches")
        patch.delattr(StoredBlock, "read")
        model = smc.fit(smc.ingest(parts, store), "als", rank=3, penalty=1)
        assert smc.recommend(model, tmp_path / "top", top=2).lines == 240
    assert smc.open(store).row_ids.to_list() == expected.row_ids.to_list()
    assert cells(smc.open(store)) == cells(expected)
    assert smc.prune(store, older_than=0).unneeded == 0
    assert pd.read_parquet(tmp_path / "top").equals(model.recommend(top=2).to_pandas())


def test_what_a_sweep_sends_through_the_client_does_not_grow_with_the_columns(client, tmp_path, monkeypatch):
    sizes, run = [], cluster.ClusterExecutor.run

    def counted(executor, tasks):
        results = run(executor, tasks)
        sizes[-1] += len(cloudpickle.dumps((tasks, results)))
        return results

    for cols in (20_000, 160_000):
        data = smc.ingest(scipy.sparse.random_array((3000, cols), density=100 / cols, rng=0))
        with smc.runtime(client=client, scratch=tmp_path), monkeypatch.context() as patch:
            solver = Bayes(rank=6, widen=1).setup(data, Settings()).solver
            state = dataclasses.replace(solver.start(), col_weights=ColumnState.of(np.ones(cols, np.float32)))
            sizes.append(0)
            patch.setattr(cluster.ClusterExecutor, "run", counted)
            patch.delattr(RowState, "__array__")
            solver.step(state)
    assert sizes[1] < 1.1 * sizes[0] < 200_000


def test_a_bad_line_found_by_a_worker_is_named(client, parts):
    (parts / "5.csv").write_text("i1,u1,4\ni2,u2,oops\ni3,u3,1\n")
    with smc.runtime(client=client), pytest.raises(smc.InputError, match=r"5\.csv, line 2"):
        smc.ingest(parts)


def test_dask_frames_in_and_dask_arrays_out(client, tmp_path, small_blocks):
    log = pd.read_csv(plant().write_csv(tmp_path / "log.csv"))
    with smc.runtime(client=client):
        data = smc.ingest(dask.dataframe.from_pandas(log, npartitions=3))
        model = smc.fit(data, "als", rank=3, penalty=1)
        left, right = model.factors()
        product = (left @ right.T).compute(scheduler=client)
    assert cells(data) == cells(smc.ingest(log))
    assert np.allclose(product[0], model.predict(model.row_ids.to_list()[0], model.col_ids), atol=1e-5)


def test_the_cluster_is_left_as_it_was_found(client):
    with smc.runtime(client=client):
        smc.svd(plant().observed, 2)
    assert not any(client.run(lambda: len(cluster._worker_caches)).values())
    assert not client.futures


def test_a_finished_pass_is_not_left_for_dask_to_run_again(client):
    with smc.runtime(client=client):
        placeholders = set(client.futures)
        run_pass(abs, each([-1, -2]))
        time.sleep(0.5)
        assert set(client.futures) == placeholders


def test_a_small_model_loaded_on_a_cluster_outlives_its_folder(client, tmp_path):
    data = scipy.sparse.random_array((300, 5000), density=0.02, rng=0)
    model = smc.fit(data, "als", rank=8, penalty=1, max_iter=1)
    model.save(tmp_path / "model")
    with smc.runtime(client=client):
        loaded = smc.load(tmp_path / "model")
    shutil.rmtree(tmp_path / "model")
    assert loaded.predict(0, 4999) == model.predict(0, 4999)


def test_another_version_is_refused_at_the_start(client, monkeypatch):
    monkeypatch.setattr(cluster, "_VERSION", "99")
    with pytest.raises(smc.SparsemcError, match="Install the same version"), smc.runtime(client=client):
        pass


def test_a_worker_that_cannot_see_the_store_says_so(client, tmp_path, monkeypatch):
    smc.ingest(np.eye(3), tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    # Each process finds a different folder here.
    with smc.runtime(client=client), pytest.raises(smc.SparsemcError, match="cannot see"):
        smc.svd("/proc/self/cwd/store", 1)


def test_lists_that_a_worker_would_write_elsewhere_are_no_success(client, tmp_path, monkeypatch):
    model = smc.fit(np.eye(3), "als", rank=1, penalty=1)
    monkeypatch.chdir(tmp_path)
    with smc.runtime(client=client), pytest.raises(smc.SparsemcError, match="cannot see"):
        smc.recommend(model, out="/proc/self/cwd/lists")
    assert not list(tmp_path.rglob("_SUCCESS"))


def test_parts_that_never_arrive_are_no_success(tmp_path):
    with (
        pytest.raises(smc.InputError, match="1 of the 2 parts"),
        table_parts(tmp_path / "t", 2, False) as files,
    ):
        files[0].write_bytes(b"")
    assert not (tmp_path / "t").exists()


def test_workers_may_die_and_join(tmp_path, small_blocks, monkeypatch):
    def die_once(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    data = plant(noise=0.1).ingest()
    expected = dense(smc.fit(data, "als", rank=3, penalty=1, tol=0, max_iter=40))
    with cluster.local_client(2, 1) as client, smc.runtime(client=client):
        assert run_pass(die_once, each(range(4))) == [0, 1, 2, 3]
        assert (tmp_path / "died").exists()
        client.wait_for_workers(2)
        victim = next(iter(client.run(os.getpid).values()))
        step = ALSSolver.step

        def killing(solver, state):
            if state.iteration == 5:
                os.kill(victim, signal.SIGKILL)
            return step(solver, state)

        monkeypatch.setattr(ALSSolver, "step", killing)
        assert relative(dense(smc.fit(data, "als", rank=3, penalty=1, tol=0, max_iter=40)), expected) < 1e-4
        client.wait_for_workers(2)
        assert victim not in run_pass(lambda _: os.getpid(), each(range(4)))
