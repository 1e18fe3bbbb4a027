import itertools
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.nights import home as homes
from sparsemc.nights.home import Home
from tests.faults import run_with_fault
from tests.nights import QUICK, Site, files_with, ratings
from tests.samples import cells, relative

LOG = ratings()
PAST, NIGHT = LOG[:14000], LOG[14000:15000]


def nights(site, count, **options):
    for k in range(count):
        site.write(f"{k}.csv", LOG[14000 + 500 * k - 500 : 14000 + 500 * k] if k else PAST)
        yield site.night(**options)


def factors(home, folder):
    smc.export(home, folder, overwrite=True)
    return [np.stack(pd.read_parquet(folder / name).factors) for name in ("rows.parquet", "cols.parquet")]


def test_a_night_starts_warm_and_takes_in_new_ids(site, small_blocks, tmp_path):
    site.write("0.csv", PAST)
    first, before, options = site.night(), factors(site.home, tmp_path / "f"), smc.load(site.home).options
    site.write(
        "1.csv",
        pd.concat(
            [NIGHT, LOG[LOG.user == "u3"].assign(user="twin"), LOG[LOG.item == "i3"].assign(item="copy")]
        ),
    )
    second, model = site.night(), smc.load(site.home)
    assert (first.start, second.start, model.options) == ("cold", "warm", options)
    assert second.iterations < first.iterations
    assert relative(model.predict("twin", model.col_ids), model.predict("u3", model.col_ids)) < 0.1
    assert relative(model.predict(model.row_ids, "copy"), model.predict(model.row_ids, "i3")) < 0.1
    assert second.churn < 0.5
    assert site.top().merge(pd.concat([PAST, NIGHT]), left_on=["row", "col"], right_on=["user", "item"]).empty
    assert site.night(retune=True, seed=5).start == "cold"
    for old, new in zip(before, factors(site.home, tmp_path / "f"), strict=True):
        assert relative(new[: len(old), :2], old[:, :2]) < 0.3


def test_the_pattern_is_measured_again_once_it_has_grown_by_a_twentieth(site):
    runs = [(one.entries, Path(one.report).parent) for one in nights(site, 4, **QUICK)]
    measured = [json.loads((run / "summary.json").read_text())["diagnosis"]["entries"] for _, run in runs]
    assert [entries for entries, _ in runs] == [14000, 14500, 15000, 15500]
    assert measured == [14000, 14000, 15000, 15000]
    assert ["on an earlier night" in (run / "report.html").read_text() for _, run in runs] == [
        False,
        True,
    ] * 2


def test_the_pattern_is_measured_again_after_ids_are_forgotten(site):
    site.write(
        "0.csv", pd.concat([PAST, pd.DataFrame({"user": "bot", "item": LOG.item.unique(), "rating": 3.0})])
    )
    site.night(**QUICK)
    site.write("1.csv", NIGHT[:300])
    night = site.night(forget=["bot"])
    found = json.loads(Path(night.report).with_name("summary.json").read_text())["diagnosis"]
    assert (found["rows"], found["entries"]) == (PAST.user.nunique(), 14300)


def test_doubled_data_are_fitted_cold(site):
    starts = []
    for k, stop in enumerate((4000, 7000, 8500, 9000)):
        site.write("log.csv", LOG[:stop])
        starts.append(site.night(**QUICK if k == 0 else {}).start)
    assert starts == ["cold", "warm", "cold", "warm"]


def test_keep_history_and_rollback(site, cli):
    tops = [site.top() for _ in nights(site, 4, keep=3, **QUICK)]
    assert len(list(site.home.glob("runs/*/"))) == 3
    assert "2, 3" in cli("rollback", site.home, "--to", 1).err
    assert cli("rollback", site.home, "--to", 2, "--json").json["undone"] == [3, 4]
    assert site.top().equals(tops[1])
    assert len(site.cells()) == 14500
    found = cli("history", site.home, "--json").json
    assert [run["status"] for run in found["runs"]] == ["published", "published", "undone", "undone"]
    assert [one["file"][-5:] for one in found["set_aside"]] == ["2.csv", "3.csv"]
    assert "Run 3 was rolled back" in cli("history", site.home).out
    assert not site.night().published
    assert cli("rollback", site.home).status == 2
    assert (site.night(accept=site.logs / "3.csv").run, len(site.cells())) == (5, 15000)
    assert cli("verify", site.home).status == 0
    assert len(list((site.home / "store/blocks").iterdir())) == 2


def test_a_rollback_restores_the_ids_and_keeps_files_that_no_run_had(site):
    log = LOG.assign(user=LOG.user.str[1:].astype(int))
    log[:14000].to_parquet(site.logs / "0.parquet")
    site.night(**QUICK)
    site.write("1.csv", "user,item,rating\njunk,i1,3\n")
    site.night()
    log[14000:14010].to_parquet(site.logs / "2.parquet")
    site.write("3.csv", "user,item,rating\n1,i1,100\n")
    with pytest.raises(smc.RefusedError):
        site.night()
    smc.rollback(site.home)
    (site.logs / "2.parquet").unlink()
    assert site.night().entries == 14010
    assert site.top().row.dtype == np.int64


def test_a_window_and_a_deny_list_last(site):
    log = LOG[:15000].drop(columns="rating").assign(timestamp=1.7e9 + 100 * np.arange(15000))
    site.write("0.csv", log[:3000])
    site.write("1.csv", log[3000:14000])
    assert site.night(window=100 * 8999, deny=["i1", "i2"], top=120).entries == 9000
    site.write("2.csv", pd.concat([log[14000:], log[:1].assign(timestamp=4e9)]))
    site.night()
    assert set(site.cells()) == {
        *zip(log.user[6000:], log.item[6000:], strict=True),
        (log.user[0], log.item[0]),
    }
    assert set(LOG.item) - set(site.top().col) == {"i1", "i2"}
    assert site.night(window=np.inf, deny=[]).entries == 15000
    assert set(site.top().col) == set(LOG.item)


def test_forgotten_ids_are_erased_everywhere_and_stay_out(site, cli, small_blocks, tmp_path):
    log = LOG.replace({"u7": "secret-user"})
    site.write("0.csv", log[:14000])
    site.night(**QUICK)
    log = log.replace({site.top().col.mode()[0]: "secret-item"})
    site.write("0.csv", log[:14000])
    site.night(on_rewrite="replace")
    site.write("bad.csv", log[14000:16000].assign(user=log.item, item=log.user))
    with pytest.raises(smc.RefusedError):
        site.night()
    model, entries = smc.load(site.home), site.cells()
    assert files_with(site.home / "runs", "secret")
    (tmp_path / "ids.txt").write_text("secret-user\nsecret-item\nsecret-to-come\n")
    assert (
        cli("nightly", site.logs, "--home", site.home, "--forget", "ids.txt", "--json").json["forgotten"] == 2
    )
    assert not files_with(site.home, "secret")
    assert site.cells() == {cell: value for cell, value in entries.items() if "secret" not in str(cell)}
    rows, cols = zip(*site.cells(), strict=True)
    assert smc.load(site.home).predict_table(rows, cols) == model.predict_table(rows, cols)
    site.write("1.csv", log[13000:15000].replace({"u8": "secret-to-come"}))
    assert site.night(accept="1.csv").start == "warm"
    smc.rollback(site.home, to=1)
    assert site.night(accept="1.csv").published
    assert not files_with(site.home, "secret")
    assert smc.verify(site.home).intact


def test_forgetting_all_that_a_windowed_run_had_drops_that_run(site):
    for day in range(3):
        site.write(f"{day}.csv", PAST.assign(user=f"{day}-" + PAST.user, time=1.7e9 + 86400 * day))
        site.night(**QUICK, window=43200, force=True)
    site.night(forget=list("1-" + PAST.user.drop_duplicates()))
    kept = [run.number for run in Home(site.home).ledger.kept]
    assert (kept[0], 2 in kept) == (1, False)
    assert smc.verify(site.home).intact


def test_a_forgotten_number_is_a_row_unless_said_otherwise(site):
    site.write("0.csv", PAST.replace("^[ui]", "", regex=True))
    site.night(forget=[5], **QUICK)
    site.night(forget=[6], forget_cols=[7])
    model = smc.load(site.home)
    assert [[k in ids.to_list() for k in "567"] for ids in (model.row_ids, model.col_ids)] == [
        [0, 0, 1],
        [1, 1, 0],
    ]


@pytest.mark.parametrize(("fault", "stride"), [("kill", 23), ("full disk", 97)])
def test_a_killed_night_leaves_a_whole_run_and_resumes(site, tmp_path, fault, stride):
    site.write("0.csv", LOG[:3000])
    site.night(method="als", rank=2, penalty=3, centred=True, keep=1, force=True)
    site.write("1.csv", LOG[3000:3500])
    shutil.copytree(site.home, tmp_path / "before")
    job, old = ("nightly", site.logs, "--home", site.home, "--max-iter", 2), site.top()
    site.night(max_iter=2)
    new, entries, seen = site.top(), site.cells(), set()
    for at in itertools.count(1, stride):
        shutil.rmtree(site.home)
        shutil.copytree(tmp_path / "before", site.home)
        if not run_with_fault(tmp_path, job, fault, at):
            break
        seen.add(len(smc.history(site.home).runs))
        assert site.top().equals(old)
        assert smc.verify(site.home).intact
        site.night(max_iter=2)
        assert (site.top().equals(new), site.cells() == entries) == (True, True)
        assert [len(list(site.home.glob(f"{inside}/*"))) for inside in ("runs", "store/segments")] == [2, 3]
    assert 1 in seen


@pytest.mark.parametrize("step", ["point_at", "remove"])
def test_a_night_that_dies_after_its_commit_is_finished_by_the_next(site, monkeypatch, step):
    next(nights(site, 1, keep=1, **QUICK))
    site.write("1.csv", NIGHT)
    real = getattr(homes, step)

    def dying(*arguments):
        if len(smc.history(site.home).runs) == 2:
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(homes, step, dying)
        with pytest.raises(KeyboardInterrupt):
            site.night()
    assert len(site.top()) == len(smc.recommend(site.home)) == 4000
    assert site.night().run == json.loads((site.home / "current.json").read_text())["run"] == 2
    assert len(list(site.home.glob("runs/*/"))) == 1


@pytest.mark.parametrize("locks", [True, False])
def test_two_nightlies_cannot_both_publish(site, monkeypatch, tmp_path, locks):
    next(nights(site, 1, **QUICK))
    site.write("1.csv", NIGHT)
    commit, outcomes = Home.commit, []

    def rival():
        try:
            with smc.runtime(scratch=tmp_path / "elsewhere"):
                outcomes.append(site.night().published)
        except smc.SparsemcError as error:
            outcomes.append(str(error))

    def overtaken(home, ledger, *data):
        if len(ledger.runs) == 2 and threading.current_thread() is threading.main_thread():
            (other := threading.Thread(target=rival)).start()
            other.join()
        commit(home, ledger, *data)

    monkeypatch.setattr(Home, "commit", overtaken)
    if locks:
        assert site.night().published
        assert "Another sparsemc is changing" in outcomes[0]
    else:
        monkeypatch.setattr("fcntl.flock", lambda *arguments: None)
        with pytest.raises(smc.SparsemcError, match="Another writer"):
            site.night()
        assert outcomes == [True]
    assert (len(smc.history(site.home).runs), smc.verify(site.home).intact) == (2, True)


def test_dask_gives_the_same_nights(site, client, tmp_path, small_blocks):
    (tmp_path / "other").mkdir()
    other = Site(tmp_path / "other")
    list(nights(other, 3, **QUICK))
    with smc.runtime(client=client):
        next(nights(site, 1, **QUICK))
        for name in ("1.csv", "2.csv"):
            shutil.copy(other.logs / name, site.logs)
        assert site.night(forget=["u1"]).published
    assert site.cells() == {
        cell: value for cell, value in cells(smc.open(other.home / "store")).items() if cell[0] != "u1"
    }


def test_an_option_given_alone_keeps_the_method(site):
    site.write("1.csv", ratings(60, 30))
    site.night(method="als", rank=2, penalty=1.0)
    site.night(rank=3, force=True)
    model = smc.load(site.home)
    assert (model.method, model.rank, model.options["penalty"]) == ("als", 3, 1.0)


@pytest.mark.parametrize("option", ["deny", "forget"])
def test_a_list_of_ids_with_more_columns_is_refused(site, tmp_path, option):
    site.write("1.csv", "user,item\na,b\nb,a\n")
    site.night()
    (tmp_path / "ids.csv").write_text("a,asked by mail\n")
    with pytest.raises(smc.InputError, match="one id a line"):
        site.night(**{option: tmp_path / "ids.csv"})


def test_forgetting_reaches_an_id_quoted_in_an_error(site):
    site.write("1.csv", "user,item\na,b\nb,a\n")
    site.night(duplicates="error")
    bad = site.write("2.csv", "user,item\nzebedee,b\nzebedee,b\n")
    with pytest.raises(smc.InputError, match="zebedee"):
        site.night()
    bad.unlink()
    site.night(forget=["zebedee"])
    assert not [path for path in site.home.rglob("*") if path.is_file() and b"zebedee" in path.read_bytes()]


def test_verify_reads_the_lists_that_a_home_serves(site):
    site.write("1.csv", "user,item\na,b\nb,a\n")
    top = Path(site.night().top)
    assert smc.verify(site.home).intact
    top.write_bytes(top.read_bytes()[:-5])
    with pytest.raises(smc.DamagedError, match=r"top\.parquet"):
        smc.verify(site.home)


def test_a_window_that_leaves_next_to_nothing_is_refused(site):
    log = ratings(60, 30)
    site.write("1.csv", log.assign(time=1_700_000_000 + 3600 * log.index))
    site.night(**QUICK)
    with pytest.raises(smc.RefusedError, match="Check `window`"):
        site.night(window=90)
    site.night()
    assert (smc.history(site.home).current, len(site.cells())) == (1, len(log))
