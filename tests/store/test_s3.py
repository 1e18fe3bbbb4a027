import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from datetime import UTC, datetime, timedelta
from pathlib import Path

import boto3
import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog

import sparsemc as smc
from sparsemc.store import exclusive, s3_requests
from sparsemc.store.files import matching
from sparsemc.store.locations import locate
from sparsemc.store.snapshots import Transaction, latest_snapshot
from tests.samples import cells, plant

SECRET = "not-a-real-secret-0123"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    # In a process of its own: obstore holds the GIL while it waits for a body.
    command = [sys.executable, "-u", Path(__file__).with_name("faulty_s3.py")]
    log = tmp_path_factory.mktemp("moto") / "log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        while not (started := re.search(r"http://127\.0\.0\.1:\d+\s", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        yield started[0].strip()
        server.terminate()


@pytest.fixture
def fault(endpoint, monkeypatch):
    """Return a function that sets the server's fault, and returns how many requests met the one before."""

    def switch(name, times=10**6):
        with urllib.request.urlopen(f"{endpoint}/_fault?name={name}&times={times}", timeout=30) as answer:
            return int(answer.read())

    monkeypatch.setattr(s3_requests, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr(exclusive, "_PAUSES", (0, 0, 0))
    yield switch
    switch("none")


@pytest.fixture
def no_quick_retries(monkeypatch):
    monkeypatch.setattr(s3_requests, "_QUICK_RETRIES", 0)
    s3_requests._store.cache_clear()
    yield
    s3_requests._store.cache_clear()


@pytest.fixture
def bucket(endpoint, monkeypatch, tmp_path):
    settings = {
        "ACCESS_KEY_ID": "testing",
        "SECRET_ACCESS_KEY": SECRET,
        "ENDPOINT_URL": endpoint,
        "DEFAULT_REGION": "us-east-1",
    }
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("HOME", str(tmp_path))
    name = tmp_path.name.replace("_", "-").lower()
    boto3.client("s3").create_bucket(Bucket=name)
    log = plant(40, 30).write_csv(tmp_path / "log.csv")
    locate(f"s3://{name}/logs/1.csv").write_bytes(log.read_bytes())
    locate(f"s3://{name}/logs/2.parquet").write_bytes(pd.read_csv(log)[:9].assign(user="new").to_parquet())
    return f"s3://{name}"


def test_inputs_stores_and_models_by_url(bucket, cli):
    assert cli("ingest", f"{bucket}/logs/*.csv", "--store", f"{bucket}/store", "--json").json["rows"] == 40
    assert cli("ingest", f"{bucket}/logs", "--store", f"{bucket}/store", "--json").json["rows"] == 41
    job = (
        "complete",
        f"{bucket}/store",
        "--out",
        f"{bucket}/out",
        "--method",
        "als",
        "--rank",
        2,
        "--penalty",
        1,
    )
    assert [cli(*job, *extra).status for extra in ((), (), ("--overwrite",))] == [0, 2, 0]
    assert cli("recommend", f"{bucket}/out", "--for", "new", "--top", 1).out.count("\n") == 2
    assert cli("prune", f"{bucket}/store", "--older-than", "0", "--json").json["unneeded"] == 1
    assert [cli("verify", f"{bucket}/{name}").status for name in ("store", "out")] == [0, 0]
    assert len(list(locate(f"{bucket}/out/model").iterdir())) == 2
    written = [locate(f"{bucket}/{found['path']}") for found in locate(bucket).objects()]
    assert not any(SECRET.encode() in path.read_bytes() for path in written if path.suffix == ".json")


def test_a_race_and_a_lost_chunk_on_s3(bucket):
    root = smc.ingest(f"{bucket}/logs", f"{bucket}/store").path
    with pytest.raises(smc.SparsemcError, match="Another writer"), Transaction(root, "job") as transaction:
        transaction.commit(latest_snapshot(root))
    (root / "blocks" / latest_snapshot(root).blocks[0].name / "data/c/0").delete()
    with pytest.raises(smc.DamagedError, match="data is damaged"):
        smc.verify(root)


def test_credentials_from_a_profile(bucket, monkeypatch, tmp_path):
    (tmp_path / "credentials").write_text(
        f"[default]\naws_access_key_id = testing\naws_secret_access_key = {SECRET}\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert cells(smc.ingest(f"{bucket}/logs/1.csv", f"{bucket}/store")) == cells(
        smc.ingest(tmp_path / "log.csv")
    )


def test_failures_are_explained_without_credentials(bucket, cli):
    for url, message in (
        ("s3://no-such-bucket/log.csv", "no-such-bucket"),
        (f"s3://key:{SECRET}@b/log.csv", "no credentials"),
    ):
        ran = cli("diagnose", url)
        assert ran.status
        assert message in ran.err
        assert SECRET not in ran.err


def test_a_nightly_home_by_url(bucket):
    home, options = f"{bucket}/home", {"method": "debiased", "rank": 1, "keep": 1}
    assert smc.nightly(f"{bucket}/logs/1.csv", home, **options).run == 1
    assert smc.nightly(f"{bucket}/logs", home).run == 2
    assert not smc.nightly(f"{bucket}/logs", home).published
    top = locate(home) / json.loads(locate(f"{home}/current.json").read_bytes())["top"]
    assert "new" in set(pd.read_parquet(top.open()).row)
    assert [run.is_dir() for run in locate(f"{home}/runs").iterdir()] == [True, False]  # and zarr.json


def test_workers_read_and_write_s3_themselves(bucket):
    with smc.runtime(workers=2, threads=1):
        data = smc.ingest(f"{bucket}/logs", f"{bucket}/store")
        top = smc.svd(data, 2)
    assert top.s == pytest.approx(np.linalg.svd(data.to_scipy().toarray())[1][:2], rel=1e-4)


ONE_CLICK = pd.DataFrame({"user": ["a"], "item": ["x"]})


@pytest.mark.parametrize(("name", "times"), [("applied-500", 1), ("conflict", 2), ("no-deleting", 1)])
def test_a_commit_that_meets_a_fault_succeeds_and_counts_once(bucket, fault, monkeypatch, name, times):
    def commit_with_fault(transaction, snapshot):
        fault(name, times)
        commit(transaction, snapshot)

    root = locate(f"{bucket}/store")
    commit = Transaction.commit
    monkeypatch.setattr(Transaction, "commit", commit_with_fault)
    data = smc.ingest(ONE_CLICK, root)
    assert fault("none") == times
    assert data.snapshot == latest_snapshot(root)
    assert cells(data) == {("a", "x"): 1}


def test_a_commit_that_cannot_be_confirmed_says_so_and_keeps_its_data(
    bucket, fault, no_quick_retries, monkeypatch
):
    monkeypatch.setattr(s3_requests, "PATIENCE", 0)
    fault("applied-then-down")
    with pytest.raises(smc.SparsemcError, match=r"00000001/zarr\.json .* must not be added again"):
        smc.ingest(ONE_CLICK, f"{bucket}/store")
    fault("none")
    assert cells(smc.open(f"{bucket}/store")) == {("a", "x"): 1}


def test_a_write_that_landed_before_the_credentials_ran_out_is_done(bucket, monkeypatch):
    create = exclusive._create

    def signed_out(path, content):
        create(path, content)
        raise smc.SparsemcError("Sign in again, and run the same command again.")

    monkeypatch.setattr(exclusive, "_create", signed_out)
    assert cells(smc.ingest(ONE_CLICK, f"{bucket}/store")) == {("a", "x"): 1}


def test_a_rival_that_commits_during_our_write_wins(bucket, monkeypatch):
    create = exclusive._create

    def overtaken(path, content):
        create(path, b"theirs")
        create(path, content)

    manifest = locate(f"{bucket}/1/zarr.json")
    monkeypatch.setattr(exclusive, "_create", overtaken)
    with pytest.raises(FileExistsError):
        exclusive.write_if_absent(manifest, b"ours")
    assert manifest.read_bytes() == b"theirs"


def test_a_conflict_that_lasts_is_no_lost_race(bucket, fault):
    fault("conflict")
    with pytest.raises(OSError, match="could not be created"):
        exclusive.write_if_absent(locate(f"{bucket}/1/zarr.json"), b"{}")
    assert fault("none") == 3


def test_throttling_is_waited_out_for_a_time(bucket, fault, no_quick_retries, monkeypatch):
    log = locate(f"{bucket}/logs/1.csv")
    monkeypatch.setattr(s3_requests, "_LONGEST_PAUSE", 0.01)
    fault("slow", times=20)
    assert log.read_bytes().startswith(b"user,item")
    assert fault("slow") == 20
    monkeypatch.setattr(s3_requests, "PATIENCE", 0.1)
    with pytest.raises(OSError, match=r"failed for 0\.1 s \(SlowDown\)"):
        log.read_bytes()


def test_only_an_address_that_has_answered_is_waited_for(bucket, no_quick_retries, monkeypatch):
    monkeypatch.setattr(s3_requests, "PATIENCE", 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        with pytest.raises(OSError, match="Check its address"):
            locate(bucket).is_dir()
        monkeypatch.setattr(s3_requests, "_endpoints_reached", {address})
        with pytest.raises(OSError, match="failed for 0 s"):
            locate(bucket).is_dir()


def test_a_bucket_in_another_region_is_named(bucket, fault, cli, monkeypatch):
    fault("region")
    assert "Set AWS_REGION=eu-west-1" in cli("diagnose", f"{bucket}/logs/1.csv").err
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert locate(f"{bucket}/logs/1.csv").is_file()


@pytest.fixture
def profile(bucket, endpoint, monkeypatch, tmp_path):
    """Return a function that writes the only AWS settings there are. Every request goes to the test's server."""

    def write(*lines):
        (tmp_path / "config").write_text("\n".join(["[profile work]", f"endpoint_url = {endpoint}", *lines]))

    write()
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "DEFAULT_REGION"):
        monkeypatch.delenv(f"AWS_{name}")
    return write


def keys(token="inf"):
    return "aws_access_key_id = testing", f"aws_secret_access_key = {SECRET}", f"aws_session_token = {token}"


def test_a_profile_gives_the_endpoint_and_the_region(bucket, endpoint, profile, fault, monkeypatch):
    profile("region = eu-west-1", *keys())
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    # Checked first, so that a failure sends nothing to Amazon.
    assert s3_requests._store("any", s3_requests.current_settings()).config["endpoint"] == endpoint
    fault("region")
    assert locate(f"{bucket}/logs/1.csv").is_file()


def test_credentials_are_renewed_before_they_expire(bucket, profile, fault, tmp_path):
    def issue(token):
        expiry = datetime.now(UTC) + timedelta(minutes=1)
        issued = {"AccessKeyId": "testing", "SecretAccessKey": SECRET, "SessionToken": token}
        (tmp_path / "issued").write_text(
            json.dumps({"Version": 1, "Expiration": expiry.isoformat(), **issued})
        )

    log = locate(f"{bucket}/logs/1.csv")
    profile(f"credential_process = cat {tmp_path / 'issued'}")
    issue("0")
    with log.open() as opened:
        issue("inf")
        fault("expiry")
        assert opened.read(4) == b"user"
    assert fault("none") == 0
    (tmp_path / "issued").unlink()
    with pytest.raises(smc.SparsemcError, match="Sign in again") as raised:
        log.read_bytes()
    assert raised.value.exit_status == 1


def test_credentials_that_were_replaced_in_their_file_are_read_again(bucket, profile, fault):
    log = locate(f"{bucket}/logs/1.csv")
    profile(*keys(token="0"))
    assert log.is_file()
    fault("expiry")
    with pytest.raises(OSError, match="ExpiredToken"):
        log.read_bytes()
    profile(*keys())
    assert log.is_file()


def put(bucket, files):
    client = boto3.client("s3")
    for key, text in files.items():
        client.put_object(Bucket=locate(bucket).bucket, Key=key, Body=text.encode())


def test_markers_of_folders_are_folders(bucket, caplog):
    markers = {"days/d1": "", "days/d2/": "", "days/d3/": "", "days/empty.csv": ""}
    put(bucket, markers | {"days/d1/1.csv": "user,item\na,x\n", "days/d2/1.csv": "user,item\nb,x\n"})
    days = locate(f"{bucket}/days")
    assert [(day.is_dir(), day.is_file()) for day in days.iterdir()] == [(True, False)] * 3 + [(False, True)]
    assert cells(smc.ingest(days)) == {("a", "x"): 1, ("b", "x"): 1}
    put(bucket, {"days/d1": "user,item\nc,x\n"})
    list(days.iterdir())
    assert "days/d1 is both a file and a folder" in caplog.text


def test_globs_and_odd_keys(bucket):
    put(
        bucket,
        {
            "logs/old/3.csv": "",
            "_temporary/1.csv": "",
            "odd//1.csv": "",
            "t=10%3A00/1.csv": "user,item\na,x\n",
        },
    )
    assert [match.key for match in matching(locate(f"{bucket}/[l_]*/*.csv"))] == ["logs/1.csv"]
    assert [match.name for match in matching(locate(f"{bucket}/logs/**/*.csv"))] == ["1.csv", "3.csv"]
    assert cells(smc.ingest(f"{bucket}//t=*/*")) == {("a", "x"): 1}
    for url, message in (
        ("odd", "Rename that key"),
        ("logs/../logs", "in full"),
        ("logs/*.tsv", "not exist"),
    ):
        with pytest.raises(smc.InputError, match=message):
            smc.ingest(f"{bucket}/{url}")


def test_a_dask_frame_with_scratch_on_s3(bucket, tmp_path):
    log = pd.read_csv(tmp_path / "log.csv")
    with smc.runtime(scratch=f"{bucket}/scratch"):
        data = smc.ingest(dask.dataframe.from_pandas(log, npartitions=2), tmp_path / "store")
    assert cells(data) == cells(smc.ingest(log))


def test_delta_and_iceberg_tables(bucket, endpoint):
    rows = pa.table({"user": ["a", "bot"], "item": ["x", "x"]})
    write_deltalake(f"{bucket}/delta", rows, storage_options={"allow_http": "true"})
    DeltaTable(f"{bucket}/delta", storage_options={"allow_http": "true"}).delete("user = 'bot'")
    where = {"s3.endpoint": endpoint, "s3.region": "us-east-1"}
    catalogue = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=bucket, **where)
    catalogue.create_namespace("shop")
    iceberg = catalogue.create_table("shop.events", rows.schema)
    iceberg.append(rows)
    iceberg.delete("user = 'bot'")
    assert (
        cells(smc.ingest(f"{bucket}/delta")) == cells(smc.ingest(f"{bucket}/shop/events")) == {("a", "x"): 1}
    )
