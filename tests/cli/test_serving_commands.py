import io

import pandas as pd
import pytest

from tests.samples import plant


def table(ran):
    assert ran.status == 0, ran.err
    return pd.read_csv(io.StringIO(ran.out))


@pytest.fixture
def out(cli, tmp_path):
    plant(noise=0.1).write_csv(tmp_path / "ratings.csv")
    assert cli("complete", "ratings.csv", "--out", "out", "--top", 3, "--rank", 3).status == 0
    return "out"


def test_serving_from_a_completed_folder(cli, out, tmp_path):
    assert table(cli("recommend", out, "--top", 3)).col.equals(pd.read_parquet("out/top.parquet").col)
    (tmp_path / "allow.txt").write_bytes("\ufeffitem_id\r\ni1\r\ni2\r\n\r\ni3\r\n".encode())
    (tmp_path / "deny.txt").write_text("i2")
    lists = table(
        cli(
            "recommend",
            out,
            "--for",
            "u0",
            "--for",
            "-1",
            "--allow",
            "allow.txt",
            "--deny",
            "deny.txt",
            "--include-seen",
        )
    )
    assert sorted(zip(lists.basis, lists.col, strict=True)) == [
        (b, c) for b in ("model", "popularity") for c in ("i1", "i3")
    ]
    assert table(cli("similar", out, "--to", "i1", "--top", 2)).shape == (2, 4)
    assert len(table(cli("predict", out, "--missing"))) == (~plant().mask).sum()
    assert cli("export", out, "--out", "factors", "--ranking", "--json").json["cols"] == 80
    assert "by row degree" in cli("evaluate", out, "ratings.csv").out


def test_a_history_folds_new_rows_in(cli, out, tmp_path):
    log = pd.read_csv("ratings.csv")
    log[log.user == "u5"].assign(user="twin").to_csv("history.csv", index=False)
    (tmp_path / "pairs.csv").write_text("user,item\ntwin,i1\nu5,i1\n")
    predicted = table(cli("predict", out, "pairs.csv", "--history", "history.csv"))
    assert predicted.value[0] == pytest.approx(predicted.value[1], abs=0.01)
    assert list(predicted) == ["row", "col", "value", "basis", "low", "high"]
    lists = table(
        cli("recommend", out, "--history", "history.csv", "--for", "twin", "--for", "u5", "--top", 2)
    )
    assert lists.col[:2].tolist() == lists.col[2:].tolist()


def test_splitting_by_time(cli, tmp_path):
    (tmp_path / "log.csv").write_text(
        "user,item,time\n" + "".join(f"u{k},i{k % 7},{k}\n" for k in range(100))
    )
    counts = cli("split", "log.csv", "--train", "a.csv", "--test", "b.parquet", "--by", "time", "--json").json
    assert counts == {"train": 90, "test": 10}
    assert pd.read_parquet("b.parquet").time.min() == 90
    assert (
        "needs times"
        in cli("split", "log.csv", "--train", "c.csv", "--test", "d.csv", "--by", "time", "--no-time").err
    )
