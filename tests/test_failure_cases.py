"""Faults that users of similar tools report. Those of one package alone are tested beside it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import sparsemc as smc
from sparsemc.ingestion.build.segments import SegmentWriter
from sparsemc.kernels.entries import add_residuals
from tests.samples import cells, dense, plant, relative


def test_a_zero_is_stored_fitted_and_seen():
    log = pd.DataFrame([("a", "z", 0), ("a", "x", 4), ("b", "z", 0), ("b", "y", 2)])
    model = smc.fit(log, "hard-impute", rank=2)
    assert (model.summary().entries, model.recommend("a")["col"].to_pylist()) == (4, ["y"])
    assert model.predict("a", "z")[0] == pytest.approx(0, abs=1e-3)


def test_repeats_across_files_are_resolved_before_a_split(tmp_path):
    for name, value in (("1.csv", 1), ("2.csv", 5)):
        (tmp_path / name).write_text("".join(f"u{k},x,{value}\n" for k in range(40)))
    train, test = map(cells, smc.split(data := smc.ingest(tmp_path), 0.5))
    assert (data.summary()["duplicates"], len(train) + len(test), {*train.values(), *test.values()}) == (
        40,
        40,
        {5},
    )


@pytest.mark.parametrize("method", ["auto", "nuclear", "als"])
def test_one_huge_value_gives_a_finite_model_or_an_error(method):
    observed = plant(30, 20).observed
    observed[0, 0] = 1e12
    assert np.isfinite(dense(smc.fit(observed, method, max_iter=5))).all()
    observed[0, 0] = 1e300
    with pytest.raises(smc.InputError, match="beyond"):
        smc.fit(observed, method)


def test_keys_and_offsets_have_64_bits():
    # The first and last of these cells have the same row-major number modulo 2^32.
    entries = {(0, 1): 1.0, (69_999, 69_999): 2.0, divmod(2**32 + 1, 70_000): 3.0}
    data = smc.ingest(
        scipy.sparse.coo_array((list(entries.values()), np.transpose(list(entries))), (70_000, 70_000))
    )
    assert (cells(data), data.degrees[1].dtype, next(data.view.blocks())[1].indptr.dtype) == (
        entries,
        "int64",
        "int64",
    )
    assert smc.svd(data, 2).s == pytest.approx([3, 2])


def test_a_kernel_follows_offsets_past_32_bits(tmp_path):
    start = 2**32 + 5
    # The files are sparse, so only their last pages exist.
    indices = np.asarray(np.memmap(tmp_path / "indices", np.int32, "w+", shape=start + 2))
    data = np.asarray(np.memmap(tmp_path / "data", np.float32, "w+", shape=start + 2))
    indices[start:], data[start:] = [0, 1], [3, 4]
    sums = np.zeros(1)
    squares = add_residuals(0, 1, np.array([start, start + 2]), indices, data, None, np.array([1.0, 0]), sums)
    assert (sums.tolist(), squares) == ([6], 20)


def test_ranks_of_a_3_by_3_matrix(caplog):
    matrix = np.diag([5.0, 3, 1])
    assert relative(dense(smc.fit(matrix, "projection", rank=3)), matrix) < 1e-6
    assert (smc.fit(matrix, "projection", rank=10).rank, caplog.text.count("lowered from 10 to 3")) == (3, 1)
    with pytest.raises(smc.InputError, match="from 1 to 3"):
        smc.fit(matrix, rank=0)
    top = smc.svd(matrix, 2)
    assert np.allclose(np.asarray(top.u) * top.s @ top.v.T, np.diag([5, 3, 0]), atol=1e-4)


def test_empty_rows_and_columns_keep_the_shape_and_get_the_baseline():
    observed = plant(30, 20).observed
    observed[-1], observed[:, -1] = np.nan, np.nan
    model = smc.fit(observed, "debiased")
    table = model.predict_table([29, 0, 29], [0, 19, 19])
    assert (model.shape, table["basis"].to_pylist()) == ((30, 20), ["col", "row", "global"])
    assert (
        np.nanmin(observed)
        < min(table["value"].to_pylist())
        <= max(table["value"].to_pylist())
        < np.nanmax(observed)
    )
    found = smc.evaluate(model, pd.DataFrame([(0, 0, 1.0), (99, 0, 2.0)]))
    assert (found.unknown, np.isfinite(found.rmse)) == (1, True)


@pytest.mark.parametrize("method", ["als", "implicit-als", "nuclear", "burer-monteiro"])
def test_a_huge_penalty_shrinks_the_factors_to_zero(method):
    model = smc.fit(np.abs(plant(30, 20).observed), method, rank=3, penalty=1e6, max_iter=50, tol=0)
    assert np.abs(dense(model)).max() < 1e-3


def test_lists_of_a_large_sparse_matrix_are_streamed(tmp_path):
    model = smc.fit(
        scipy.sparse.random_array((50_000, 50_000), density=1e-4, rng=0), "als", rank=2, penalty=1, max_iter=1
    )
    with smc.runtime(memory="500MB", threads=2):
        assert smc.recommend(model, tmp_path / "top.parquet", top=5).lines == 250_000


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_a_job_keeps_to_the_cores_that_it_is_granted():
    program = """
import os, threadpoolctl
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
from sparsemc.execution.runtime import current_runtime
from sparsemc.execution.resources import serial_blas
with serial_blas():
    print({current_runtime().slots, *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "{1}\n"


def test_a_file_that_changes_as_it_is_read_is_an_error(tmp_path, monkeypatch):
    path, flush = plant().write_csv(tmp_path / "log.csv"), SegmentWriter.flush
    monkeypatch.setattr(SegmentWriter, "flush", lambda writer: (path.write_text("a,x,1\n"), flush(writer)))
    with pytest.raises(smc.InputError, match="changed while"):
        smc.ingest(path, tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_four_writers_store_what_one_does(small_blocks, always_threads, tmp_path):
    found = []
    for threads in (1, 4):
        with smc.runtime(threads=threads):
            smc.fit(
                smc.ingest(plant().observed, tmp_path / f"s{threads}"), "als", rank=3, penalty=1, max_iter=5
            ).save(tmp_path / f"m{threads}")
        found.append((cells(smc.open(tmp_path / f"s{threads}")), dense(smc.load(tmp_path / f"m{threads}"))))
    assert (found[0][0] == found[1][0], relative(found[0][1], found[1][1]) < 1e-4) == (True, True)
