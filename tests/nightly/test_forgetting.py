"""A forgotten id is in no byte of a home."""

import itertools
import shutil
from urllib.parse import quote

import pytest

import sparsemc as smc
from tests.faults import run_with_fault
from tests.nights import PLAIN, days, files_with, swapped

SECRET = "zq-secret"
LOG = days(0, 6).replace("u7", SECRET)


@pytest.mark.parametrize("is_listed_first", [False, True])
@pytest.mark.parametrize("prefix", ["person ", ""], ids=["text", "numbers"])
def test_in_a_graph_a_person_is_gone_from_both_sides(site, prefix, is_listed_first):
    log = days(0, 9).replace("^[ui]", prefix, regex=True).query("user != item")
    site.write("a.csv", log)
    if not is_listed_first:
        site.night(**PLAIN)
    site.night(**PLAIN, forget=[person := f"{prefix}5"])
    model = smc.load(site.home)
    assert model.excludes_self
    assert person not in {*model.row_ids.to_list(), *model.col_ids.to_list(), *site.top().col}
    site.write("b.csv", f"user,item,time\n{prefix}6,{person},1700900001\n{prefix}6,{prefix}8,1700900001\n")
    site.night()
    assert person not in smc.open(site.home / "store").col_ids.to_list()


def test_a_column_that_only_shares_a_rows_name_stays_with_a_warning(site, caplog):
    site.write("a.csv", days(0, 3).replace({"u7": "prince", "i7": "prince"}))
    site.night(**PLAIN)
    site.night(forget=["prince"])
    assert ("prince" in smc.load(site.home).col_ids.to_list(), "columns too" in caplog.text) == (True, True)


@pytest.mark.parametrize("name", ["user_id={}/part-0.csv", "{}.csv", "who={}/day.csv", "by/{}_2024/all.csv"])
def test_paths_keep_no_id(site, name):
    secret = "zq-secret@example.org"
    log = LOG.replace(SECRET, secret).query("user < 'u2' or user == @secret")
    for late in (False, True):
        for user, lines in log.assign(time=log.time + late * 10**6).groupby("user"):
            (path := site.logs / name.format(quote(user)).replace(".csv", f"-{late}.csv")).parent.mkdir(
                parents=True, exist_ok=True
            )
            lines.drop(columns=["user"] * name.startswith("user_id")).to_csv(path, index=False)
        site.night(**PLAIN, force=True)
        if not late:
            assert bool(files_with(site.home, quote(secret))) != name.startswith("user_id")
            site.night(forget=[secret])
        assert not files_with(site.home, SECRET)
    assert not site.night().published


def test_errors_and_questions_are_stored_without_their_lines(site):
    site.write("a.csv", LOG)
    site.night(**PLAIN)
    site.write("b.csv", "user,item,time\nu1,i1,1700500000\n1700500000,i1,stranger\n")
    site.write("a.csv", LOG[LOG.user != SECRET])
    with pytest.raises(smc.InputError, match=f"(?s)stranger.*{SECRET}"):
        site.night()
    assert "line 3: cannot read the time" in smc.history(site.home).set_aside[0].reason
    assert not files_with(site.home, "stranger")
    assert not files_with(site.home / "store/snapshots", SECRET)


def test_a_forget_that_is_killed_is_finished_by_its_rerun(site, tmp_path):
    site.write(f"{SECRET}.csv", LOG[:900])
    site.night(**PLAIN)
    site.write("bad.csv", swapped(LOG[900:]))
    with pytest.raises(smc.RefusedError):
        site.night()
    shutil.copytree(site.home, tmp_path / "before")
    (tmp_path / "ids.txt").write_text(SECRET)
    for at in itertools.count(1, 9):
        shutil.rmtree(site.home)
        shutil.copytree(tmp_path / "before", site.home)
        status = run_with_fault(
            tmp_path, ("nightly", site.logs, "--home", site.home, "--forget", "ids.txt"), "kill", at
        )
        site.night(forget=[SECRET])
        assert (files_with(site.home, SECRET), smc.verify(site.home).intact) == ([], True), at
        if not status:
            break
    assert at > 30


def test_old_manifests_are_emptied_after_a_death_at_the_commit(site, monkeypatch):
    site.write(f"{SECRET}.csv", LOG)
    site.night(**PLAIN)
    with monkeypatch.context() as patch:
        real = smc.nights.home.Home.settle
        patch.setattr(
            "sparsemc.nights.home.Home.settle", lambda home: 1 / 0 if home.ledger.forgotten else real(home)
        )
        with pytest.raises(ZeroDivisionError):
            site.night(forget=[SECRET])
    assert files_with(site.home / "store/snapshots", SECRET)
    site.night()
    assert not files_with(site.home, SECRET)


def test_a_copy_is_still_known_without_the_forgotten_lines(site):
    site.write("a.csv", log := LOG.drop(columns="time"))
    site.night(**PLAIN)
    site.night(forget=[SECRET])
    log.to_parquet(site.logs / "a.parquet")
    assert not site.night().published
