import csv
import io
import json
import os
import pty
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.samples import contents, plant

COMMAND = [sys.executable, "-m", "sparsemc"]


@pytest.fixture
def ratings(tmp_path):
    return plant(noise=0.1).write_csv(tmp_path / "ratings.csv")


def test_the_commands_work_together(cli, tmp_path):
    assert (
        cli(
            "synth", "--out", "log.parquet", "--rows", 300, "--cols", 100, "--entries", 12000, "--rank", 2
        ).status
        == 0
    )
    ingested = cli("ingest", "log.parquet", "--store", "store", "--json").json
    assert (ingested["rows"], ingested["duplicates"], ingested["snapshot"]) == (300, 0, 1)
    assert cli("diagnose", "store", "--json").json.keys() >= {
        "entries",
        "components",
        "nu",
        "sigma1",
        "lambda",
    }
    fitted = cli("fit", "store", "--model", "model", "--method", "debiased", "--rank", 2, "--json").json
    assert [fitted[key] for key in ("method", "rank", "converged", "resumed_from")] == [
        "debiased",
        2,
        True,
        None,
    ]
    errors = cli("evaluate", "model", "log.parquet", "--json").json
    assert errors["rmse"] < 0.5 * errors["baseline_rmse"]
    assert (
        cli("predict", "model", "log.parquet", "--out", "out.parquet", "--json").json["lines"]
        == ingested["entries"]
    )
    assert (
        pq.read_table(tmp_path / "out.parquet")["row"].to_pylist()
        == pq.read_table("log.parquet")["row"].to_pylist()
    )
    assert {path.name for path in tmp_path.iterdir()} == {"log.parquet", "store", "model", "out.parquet"}


def test_complete_writes_its_results_and_replaces_only_those(cli, ratings, tmp_path):
    summary = cli("complete", ratings, "--out", "out", "--json").json
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["validation"]["rmse"] < summary["validation"]["baseline_rmse"]
    (tmp_path / "out/notes.txt").write_text("mine")
    assert "--overwrite" in cli("complete", ratings, "--out", "out").err
    assert cli("complete", ratings, "--out", "out", "--overwrite", "--quiet").err == ""
    assert (tmp_path / "out/notes.txt").read_text() == "mine"
    assert not list(tmp_path.glob("out/.*"))


def test_predictions_in_csv_are_safe_to_open(cli, tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-5", "+44 1", 'a,"b"', "@ann"]
    with (tmp_path / "log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("user", "item", "rating"), *((one, "x", 1) for one in ids)])
    cli("fit", "log.csv", "--model", "model")
    ran = cli("predict", "model", "log.csv")
    assert [line["row"] for line in csv.DictReader(io.StringIO(ran.out))] == ["'=1+1", "'@SUM(A1)", *ids[2:]]
    assert "2 cells that a spreadsheet would run" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("complete missing.csv --out out", "missing.csv does not exist"),
        ("complete ratings.csv --out . --overwrite", "left alone"),
        ("complete ratings.csv --out out --rank 0", "--rank must be"),
        ("complete ratings.csv --out out --row nobody", "no column 'nobody'"),
        ("complete ratings.csv", "--out"),
        ("fit ratings.csv --model ratings.csv --overwrite", "left alone"),
        ("fit ratings.csv --model m --method magic", "--method must be one of"),
        ("fit ratings.csv --model m --method debiased --trim", "belongs to --method projection"),
        ("fit ratings.csv --model m --rank many", "--rank"),
        ("fit ratings.csv --model m --memory much", "--memory"),
        ("fit ratings.csv --model m --seed -1", "--seed"),
        ("predict ratings.csv ratings.csv", "not a sparsemc model"),
        ("synth --out ratings.csv --overwrite", "left alone"),
        ("synth --out log.txt", ".csv or .parquet"),
        ("synth --out log.csv --rows 2 --cols 2 --entries 5", "--entries must be"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_bad_usage_is_status_2_and_changes_nothing(cli, ratings, tmp_path, arguments, message):
    before, ran = contents(tmp_path), cli(*arguments.split())
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert contents(tmp_path) == before
    assert [path.name for path in tmp_path.iterdir()] == ["ratings.csv"]


def test_damage_is_status_4(cli, ratings, tmp_path):
    cli("ingest", ratings, "--store", "store")
    next(tmp_path.glob("store/blocks/*/indices/c/0")).unlink()
    ran = cli("diagnose", "store")
    assert ran.status == 4
    assert "indices is damaged" in ran.err


def test_a_repeatable_option_takes_one_value_each_time(cli, tmp_path):
    (tmp_path / "log.csv").write_text("a,x,1\nb,x,-\nc,x,-1\nd,x,2\n")
    assert (
        cli("ingest", "--na-values", "-", "--na-values", "-1", "log.csv", "--store", "s", "--json").json[
            "entries"
        ]
        == 2
    )


def test_help_imports_nothing_heavy():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "--rank" in ran.stdout
    assert "cyclopts" in imported
    assert imported.isdisjoint({"numba", "zarr", "dask", "distributed", "numpy"})


@pytest.mark.slow
def test_a_second_run_compiles_nothing(ratings, tmp_path):
    command = [*COMMAND, "complete", ratings, "--out", tmp_path / "out", "--overwrite"]
    subprocess.run(command, check=True, capture_output=True)
    second = subprocess.run(
        command, env=os.environ | {"NUMBA_DEBUG_CACHE": "1"}, capture_output=True, text=True
    )
    assert "data loaded" in second.stdout
    assert "saved" not in second.stdout


@pytest.mark.slow
def test_workers_option_starts_a_cluster(ratings, tmp_path):
    ran = subprocess.run(
        [*COMMAND, "diagnose", ratings, "--workers", "2", "--json", "--quiet"], capture_output=True
    )
    assert (json.loads(ran.stdout)["components"], ran.stderr) == (1, b"")


def test_a_terminal_gets_bars_and_a_log_gets_plain_lines(cli, ratings, monkeypatch):
    monkeypatch.setattr("sparsemc.cli.display._LEAST_SECONDS", 0)
    plain = cli("diagnose", ratings).err
    assert "Reading: done" in plain
    assert "\x1b" not in plain
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [*COMMAND, "diagnose", ratings], stderr=theirs, stdout=subprocess.DEVNULL, env=environment, check=True
    )
    assert "━" in os.read(ours, 1 << 16).decode(errors="ignore")


def test_a_closed_pipe_ends_quietly(cli, ratings):
    cli("fit", ratings, "--model", "model")
    process = subprocess.Popen(
        [*COMMAND, "predict", "model", ratings, "--quiet"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)
