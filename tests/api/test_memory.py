"""The command's peak resident memory stays within `--memory`, and the first advice on it is enough."""

import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from pyarrow import feather

import sparsemc as smc

# A child's peak starts from its parent's, so the command is measured from a small process between.
MEASURING = """
import os, subprocess, sys
command = subprocess.Popen([sys.executable, "-m", "sparsemc", *sys.argv[1:], "--quiet"], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(command.pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss * 1024)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read in Linux's unit")


def within(megabytes, *arguments):
    """Run a command that must stay within its limit, and return its status and messages."""
    limits = "--memory", f"{megabytes}MB", "--threads", "2"
    ran = subprocess.run(
        [sys.executable, "-c", MEASURING, *map(str, arguments), *limits], capture_output=True, text=True
    )
    status, peak = map(int, ran.stdout.split())
    assert peak < megabytes * 10**6
    return status, ran.stderr


def advice(message):
    size, unit = re.search(r"needs ([\d.,]+) ([MG])B", message).groups()
    return round(float(size.replace(",", "")) * (1000 if unit == "G" else 1))


def long_ids(count, lines):
    names = pa.array([f"{k:07}".ljust(1000, "x") for k in range(count)])
    return pa.DictionaryArray.from_arrays(np.random.default_rng(count).integers(count, size=lines), names)


def test_long_ids_that_parquet_stores_once(tmp_path):
    log = pa.table({"user": long_ids(900, 500_000), "item": long_ids(300, 500_000)})
    pq.write_table(log, tmp_path / "log", store_schema=False)
    assert within(600, "ingest", tmp_path / "log", "--store", tmp_path / "store")[0] == 0
    assert smc.open(tmp_path / "store").shape == (900, 300)


@pytest.mark.parametrize("form", ["one row group", "one batch", "one compressed batch"])
def test_a_file_in_one_piece(tmp_path, form):
    lines, random = 2_000_000, np.random.default_rng(0)
    offsets, text = (
        np.arange(lines + 1) * 200,
        np.tile(random.integers(97, 123, 200_000, np.uint8), lines // 1000),
    )
    items = pa.LargeStringArray.from_buffers(lines, pa.py_buffer(offsets), pa.py_buffer(text))
    log = pa.table({"user": random.integers(5000, size=lines), "item": items})
    if form == "one row group":
        pq.write_table(log, tmp_path / "log", row_group_size=lines, use_dictionary=False, compression="none")
    else:
        compression = "lz4" if "compressed" in form else "uncompressed"
        feather.write_feather(log, tmp_path / "log", chunksize=lines, compression=compression)
    status, message = within(600, "ingest", tmp_path / "log", "--store", tmp_path / "store")
    (tmp_path / "log").unlink()
    assert (status, "save it as Parquet" in message) == ((2, True) if "compressed" in form else (0, False))


def test_lists_of_long_ids(tmp_path):
    log = pa.table({"user": np.arange(200_000) // 5, "item": long_ids(2000, 200_000)})
    smc.fit(log, "projection", rank=2).save(tmp_path / "model")
    assert within(600, "recommend", tmp_path / "model", "--out", tmp_path / "top.parquet")[0] == 0
    assert pq.read_metadata(tmp_path / "top.parquet").num_rows == 400_000


def test_columns_whose_factors_outgrow_the_memory(tmp_path):
    """Each generation of them takes 300 MB, and the model's take 2.7 GB."""
    smc.ingest(scipy.sparse.random_array((2000, 600_000), density=1e-3, rng=0), tmp_path / "store")
    options = "--method", "bayes", "--rank", 126, "--widen", 1, "--max-iter", 1
    assert within(900, "fit", tmp_path / "store", "--model", tmp_path / "model", *options)[0] == 0
    assert within(800, "recommend", tmp_path / "model", "--for", 0)[0] == 0


def test_the_advice_on_too_many_ids_is_enough_to_fit(tmp_path):
    log = pa.table({"user": long_ids(200_000, 200_000).dictionary_decode(), "item": np.arange(200_000) % 50})
    pq.write_table(log, tmp_path / "log", store_schema=False)
    job = "fit", tmp_path / "log", "--model", tmp_path / "model", "--method", "projection", "--rank", 2
    status, message = within(600, *job)
    assert (status, within(advice(message), *job)[0]) == (2, 0)


@pytest.mark.parametrize("shape", [(3_000_000, 1000), (2000, 2_000_000)])
def test_the_advice_on_a_plan_is_enough(shape):
    data = scipy.sparse.random_array(shape, density=2e6 / np.prod(shape), rng=0)
    stored = smc.ingest(data)
    with smc.runtime(memory="600MB", threads=2), pytest.raises(smc.InputError, match="Fitting") as refusal:
        smc.plan(stored)
    with smc.runtime(memory=f"{advice(str(refusal.value))}MB", threads=2):
        assert smc.plan(data).memory_least < advice(str(refusal.value)) * 10**6
