import contextlib
import gc
import json
import os
import re
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from sparsemc.cli.main import run
from tests.nights import Site
from tests.samples import SHARED

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# No test cuts the power, and flushing takes a fifth of their time.
os.fsync = lambda descriptor: None

# `make test-fast` leaves out what starts processes or servers, reads public data, or tunes many fits.
SLOW_FIXTURES = {"client", "real_split"}
SLOW_FILES = {
    *("test_against_cvxpy.py", "test_cluster.py", "test_contract.py", "test_counting.py", "test_docs.py"),
    *("test_faults.py", "test_filling.py", "test_memory.py", "test_nightly.py", "test_page.py", "test_s3.py"),
    *("test_lakes.py", "test_measurements.py", "test_plan.py", "test_signs_and_drift.py", "test_time.py"),
    *(
        "test_copula.py",
        "test_features.py",
        "test_shaping.py",
        "test_skew_and_drift.py",
        "test_histories.py",
        "test_rewrites.py",
        "test_forgetting.py",
        "test_event_ids.py",
    ),
}
# `make test` leaves out the longest runs, and tries each runtime on one method of each family of solvers.
EXHAUSTIVE = (
    r"test_(dask_agrees_with_threads|state_on_disk_gives_the_same_answers|stripes_and_threads_do_not_\w+)"
    r"\[(auto|projection|implicit-als|hard-impute|burer-monteiro|maxnorm-projection|onebit)\]"
    r"|test_columns_whose_factors_outgrow_the_memory|test_the_advice_on_too_many_ids|test_dask_gives_the_same_nights"
    r"|test_an_append_survives_a_fault_at_each_write\[kill|test_onebit_beats_biases_on_real_ratings"
)


def pytest_collection_finish():
    """Each full collection would walk all that the tests import, and compiling sets off many."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


def pytest_itemcollected(item):
    if item.path.name in SLOW_FILES or not SLOW_FIXTURES.isdisjoint(item.fixturenames):
        item.add_marker(pytest.mark.slow)
    if re.match(EXHAUSTIVE, item.name):
        item.add_marker(pytest.mark.exhaustive)


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut even a small matrix into several blocks, and its log into several segments."""
    monkeypatch.setattr(
        "sparsemc.ingestion.build.sorting.block_entries", lambda entries, memory: max(entries // 5, 4)
    )
    monkeypatch.setattr("sparsemc.ingestion.build.segments.SEGMENT_LINES", 500)


@pytest.fixture(scope="session")
def real_split(tmp_path_factory):
    """Return a function that gives a public set's training and test files. Every tenth line is held out."""

    def split(name):
        path, header = {
            "movielens": (SHARED / "ml-latest-small/ratings.csv", 1),
            "movietweetings": (SHARED / "movietweetings-100k/ratings.dat", 0),
        }[name]
        if not path.exists():
            pytest.skip(f"{path} is not here")
        lines, folder = path.read_bytes().splitlines(keepends=True), tmp_path_factory.mktemp(name)
        head, lines = lines[:header], lines[header:]
        (folder / "train").write_bytes(b"".join(head + [line for k, line in enumerate(lines) if k % 10 != 9]))
        (folder / "test").write_bytes(b"".join(head + lines[9::10]))
        return folder / "train", folder / "test"

    return split


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return call


_cluster, _clients = contextlib.ExitStack(), []


@pytest.fixture
def client():
    """A Dask cluster of two real worker processes, which a run of such tests shares."""
    from sparsemc.execution.cluster import local_client

    if not _clients:
        _clients.append(_cluster.enter_context(local_client(workers=2, threads=1)))
    return _clients[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "client" in item.fixturenames:
            item.own_markers[:] = [mark for mark in item.own_markers if mark.name != "xdist_group"]
            item.add_marker(pytest.mark.xdist_group("dask"))


def pytest_runtest_teardown(nextitem):
    """An idle cluster would slow all the other tests."""
    if nextitem is None or "client" not in nextitem.fixturenames:
        _clients.clear()
        _cluster.close()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def always_threads(monkeypatch):
    """Share even a tiny pass among the threads, and each block's rows too."""
    monkeypatch.setattr("sparsemc.matrix.passes._WORTH_THREADS", 0)
    monkeypatch.setattr("sparsemc.matrix.passes._RUN_ENTRIES", 200)


@pytest.fixture
def cut_up(small_blocks, monkeypatch):
    """Return a function that gives even a small matrix several slices, and so many bytes of room for a stripe."""

    def cut(room):
        monkeypatch.setattr("sparsemc.matrix.state._SHORTEST_SLICE", 16)
        monkeypatch.setattr("sparsemc.execution.memory._TABLE_SHARE", 0)
        monkeypatch.setattr("sparsemc.execution.memory._LEAST_TABLE", room)
        # Less room would mean fewer links, and so another model.
        monkeypatch.setattr("sparsemc.fitting.blend.together._room", lambda: 1 << 30)

    return cut
