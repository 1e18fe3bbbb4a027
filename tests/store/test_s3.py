import json
import re
import subprocess
import sys
import time

import boto3
import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.store.locations import locate
from sparsemc.store.snapshots import Transaction, latest_snapshot
from tests.samples import cells, plant

SECRET = "not-a-real-secret-0123"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    # In a process of its own: obstore holds the GIL while it waits for a body.
    command = [sys.executable, "-u", "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"]
    log = tmp_path_factory.mktemp("moto") / "log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        while not (started := re.search(r"http://127\.0\.0\.1:\d+\s", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        yield started[0].strip()
        server.terminate()


@pytest.fixture
def bucket(endpoint, monkeypatch, tmp_path):
    settings = {
        "ACCESS_KEY_ID": "testing",
        "SECRET_ACCESS_KEY": SECRET,
        "ENDPOINT_URL": endpoint,
        "DEFAULT_REGION": "us-east-1",
    }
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


def test_a_nightly_home_by_url(bucket, no_charts):
    home, options = f"{bucket}/home", {"method": "debiased", "rank": 1, "keep": 1}
    assert smc.nightly(f"{bucket}/logs/1.csv", home, **options).run == 1
    assert smc.nightly(f"{bucket}/logs", home).run == 2
    assert not smc.nightly(f"{bucket}/logs", home).published
    top = locate(home) / json.loads(locate(f"{home}/current.json").read_bytes())["top"]
    assert "new" in set(pd.read_parquet(top.open()).row)
    assert len(list(locate(f"{home}/runs").iterdir())) == 1


def test_workers_read_and_write_s3_themselves(bucket):
    with smc.runtime(workers=2, threads=1):
        data = smc.ingest(f"{bucket}/logs", f"{bucket}/store")
        top = smc.svd(data, 2)
    assert top.s == pytest.approx(np.linalg.svd(data.to_scipy().toarray())[1][:2], rel=1e-4)
