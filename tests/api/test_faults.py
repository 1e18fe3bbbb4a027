import itertools
import shutil
import threading

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.execution.progress import displaying
from sparsemc.execution.threads import ThreadExecutor
from sparsemc.fitting import checkpoints
from sparsemc.ingestion.build import sorting
from sparsemc.methods import METHODS
from sparsemc.store.snapshots import Transaction
from tests.faults import run_with_fault
from tests.samples import cells, contents, dense, needs, plant

STATUS = {"kill": -9, "ctrl-c": 130, "full disk": 1}


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "old.csv").write_text("a,x,1\nb,x,2\n")
    (tmp_path / "new-1.csv").write_text("a,x,10\nc,y,20\n")
    (tmp_path / "new-2.csv").write_text("c,y,100\n")
    return {("a", "x"): 1, ("b", "x"): 2}, {("a", "x"): 11, ("b", "x"): 2, ("c", "y"): 120}


@pytest.mark.parametrize(("fault", "stride"), [("kill", 1), ("full disk", 6), ("ctrl-c", 7)])
def test_an_append_survives_a_fault_at_each_write(cli, tmp_path, logs, fault, stride):
    cli("ingest", "old.csv", "--store", "first", "--duplicates", "sum")
    append, resumed = ("ingest", "new-1.csv", "new-2.csv", "--store", "store"), 0
    for at in itertools.count(1, stride):
        shutil.rmtree("store", ignore_errors=True)
        shutil.copytree("first", "store")
        if not (status := run_with_fault(tmp_path, append, fault, at)):
            break
        assert status == STATUS[fault]
        if smc.open("store").snapshot.number == 1:
            assert cells(smc.open("store")) == logs[0]
            resumed += "Resuming after" in cli(*append).err
        assert cells(smc.open("store")) == logs[1]
        smc.prune("store", older_than=0)
        assert smc.verify("store").intact
        segments = smc.open("store").snapshot.segments
        assert sum(segment.lines for segment in segments) == 5
        assert len(list(tmp_path.glob("store/segments/*/row"))) == len(segments)
    assert resumed > 1


@pytest.mark.parametrize(("fault", "stride"), [("kill", 29), ("full disk", 83)])
def test_complete_gives_the_same_result_after_a_fault(cli, tmp_path, fault, stride):
    plant(60, 40, noise=0.1).write_csv(tmp_path / "log.csv")
    job = (
        "complete",
        "log.csv",
        "--method",
        "als",
        "--rank",
        3,
        "--penalty",
        1,
        "--max-iter",
        4,
        "--json",
        "--out",
    )
    cli(*job, "expected")
    resumed = set()
    for at in itertools.count(1, stride):
        shutil.rmtree("out", ignore_errors=True)
        if not (status := run_with_fault(tmp_path, (*job, "out"), fault, at)):
            break
        assert status == STATUS[fault]
        resumed.add(cli(*job, "out").json["resumed_from"])
        assert pd.read_parquet("out/top.parquet").equals(pd.read_parquet("expected/top.parquet"))
        assert not list(tmp_path.glob("out/.sparsemc-*"))
    assert resumed - {None}


def interrupt(data, method, folder, after, **options):
    class Display:
        def __init__(self, title):
            self.title = title

        def __enter__(self):
            def update(share, detail):
                if detail.startswith(f"iteration {after},"):
                    raise KeyboardInterrupt

            return update

        def __exit__(self, *failure):
            pass

    with displaying(Display), pytest.raises(KeyboardInterrupt):
        smc.fit(data, method, checkpoint=folder, **options)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_resumes_to_the_same_bits(name, tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    problem, options = plant(noise=0.1), {"rank": 3, "max_iter": 4, "tol": 0, **needs(name)}
    rows, cols = np.nonzero(problem.mask)
    data = smc.ingest(
        pd.DataFrame(
            {"row": rows, "col": cols, "value": np.abs(problem.observed[rows, cols]), "time": rows % 3}
        )
    )
    if name in ("nuclear", "burer-monteiro", "maxnorm", "maxnorm-projection", "onebit", "dynamic"):
        options |= {"penalty" if name in ("nuclear", "burer-monteiro") else "alpha": 1}
    interrupt(data, name, tmp_path, 2, **options)
    model = smc.fit(data, name, checkpoint=tmp_path, **options)
    assert model.metrics["resumed_from"] == 2
    assert not contents(tmp_path)
    assert np.array_equal(dense(model), dense(smc.fit(data, name, **options)))


@pytest.mark.parametrize(("name", "iteration"), [("projection", 1), ("als", 3), ("bayes", 3)])
def test_spilled_state_outlives_the_checkpoint_that_it_was_resumed_from(
    name, iteration, tmp_path, monkeypatch
):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    monkeypatch.setattr(ThreadExecutor, "state_limit", lambda self: 0)
    monkeypatch.setattr("sparsemc.execution.threads.cache_budget", lambda memory: 0)
    data, options = plant(noise=0.1).ingest(), {"rank": 3, "max_iter": 3, "tol": 0}
    options = smc.fit(data, name, **options).options | options
    interrupt(data, name, tmp_path, iteration, **options)
    model = smc.fit(data, name, checkpoint=tmp_path, **options)
    assert model.metrics["resumed_from"] == iteration
    assert np.array_equal(dense(model), dense(smc.fit(data, name, **options)))


@pytest.mark.parametrize("change", ["options", "data", "split"])
def test_a_changed_job_is_noticed_and_starts_afresh(change, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(checkpoints, "LEAST_SECONDS", 0)
    data = smc.ingest(plant().observed, tmp_path / "store")
    interrupt(data, "als", tmp_path, 2, rank=3, penalty=1)
    data = {"options": data, "data": smc.ingest(np.eye(1), tmp_path / "store"), "split": smc.split(data)[0]}[
        change
    ]
    if change != "options":
        with pytest.raises(smc.InputError, match="data have changed"):
            smc.fit(data, "als", checkpoint=tmp_path, rank=3, penalty=1)
    model = smc.fit(data, "als", checkpoint=tmp_path, rank=3, penalty=2 if change == "options" else 1)
    assert model.metrics["resumed_from"] is None
    assert ("have changed" in caplog.text) == (change == "options")


def test_a_file_changed_since_the_crash_is_read_again(cli, tmp_path, logs):
    job = "ingest", "new-1.csv", "new-2.csv", "--store", "store"
    assert run_with_fault(tmp_path, job, "kill", 18) == -9
    assert list(tmp_path.glob("store/.sparsemc-ingest-*/*.json"))
    (tmp_path / "new-1.csv").write_text("z,z,5\n")
    cli(*job)
    assert cells(smc.open("store")) == {("z", "z"): 5, ("c", "y"): 100}


def test_of_two_racing_appends_one_wins_and_the_other_is_told(tmp_path, logs, monkeypatch):
    store, outcomes, together = tmp_path / "store", {}, threading.Barrier(2)
    smc.ingest(tmp_path / "old.csv", store, duplicates="sum")
    commit = Transaction.commit

    def append(name):
        try:
            outcomes["won"] = smc.ingest(tmp_path / name, store)
        except smc.SparsemcError as error:
            outcomes["lost"] = name, str(error)

    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "commit", lambda *arguments: (together.wait(30), commit(*arguments)))
        writers = [threading.Thread(target=append, args=(f"new-{k}.csv",)) for k in (1, 2)]
        [writer.start() for writer in writers]
        [writer.join() for writer in writers]
    assert "Run it again" in outcomes["lost"][1]
    assert cells(smc.ingest(tmp_path / outcomes["lost"][0], store)) == logs[1]


def test_verify_finds_any_missing_or_altered_file(cli, tmp_path, logs):
    cli("ingest", "new-1.csv", "--store", "store")
    cli("fit", "store", "--model", "model", "--method", "debiased")
    for folder in ("store", "model"):
        assert cli("verify", folder).status == 0
        for number, chunk in enumerate(
            path for path in (tmp_path / folder).rglob("*") if path.name.isdecimal() and path.is_file()
        ):
            whole = chunk.read_bytes()
            chunk.unlink() if number % 2 else chunk.write_bytes(bytes([whole[0] ^ 4]) + whole[1:])
            ran = cli("verify", folder)
            assert (ran.status, str(chunk).partition("/c/")[0] in ran.err) == (4, True)
            chunk.write_bytes(whole)


def test_prune_spares_readers_writers_and_recent_work(tmp_path, logs, monkeypatch):
    store = tmp_path / "store"
    reader = smc.ingest(tmp_path / "old.csv", store, duplicates="sum")
    sort = sorting.merge_blocks
    with monkeypatch.context() as patch:
        patch.setattr(
            sorting, "merge_blocks", lambda *order: (sort(*order), smc.prune(store, older_than=0))[0]
        )
        smc.ingest(tmp_path / "new-*.csv", store)
    assert smc.prune(store, older_than=0).unneeded == 0
    assert cells(reader) == logs[0]
    del reader
    assert (smc.prune(store).unneeded, smc.prune(store, older_than=0).unneeded) == (0, 1)
    assert cells(smc.open(store)) == logs[1]
    assert smc.verify(store).intact
