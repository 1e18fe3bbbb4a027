"""Each line counts once. The logs are of counts, so that counting twice would show."""

import gzip
import os

import pandas as pd
import pytest

import sparsemc as smc

HEAD = "user,item,plays\n"
BASE = {(f"u{k}", f"i{k % 3}"): 1 for k in range(6)}


def lines(cells):
    return "".join(f"{row},{col},{count}\n" for (row, col), count in cells.items())


@pytest.fixture(autouse=True)
def first_night(site):
    site.write("a.csv", HEAD + lines(BASE))
    assert site.night().published


def test_retries_copies_and_deletions_change_nothing(site, cli):
    content = (site.logs / "a.csv").read_bytes()
    (site.logs / "a.csv").unlink()
    (site.logs / "renamed.csv").write_bytes(content)
    (site.logs / "a.csv.gz").write_bytes(gzip.compress(content))
    site.write("empty.csv", HEAD)
    ran = cli("nightly", site.logs, "--home", site.home, "--json")
    assert (ran.json["published"], ran.json["run"], "Nothing is new" in ran.err) == (False, 1, True)
    assert cli("nightly", site.logs, "--home", site.home, "--require-new").status == 2
    site.write("b.csv", HEAD + "u0,i0,5\n")
    site.write("b-copy.csv", HEAD + "u0,i0,5\n")
    assert site.night(require_new=True).run == 2
    assert site.cells() == BASE | {("u0", "i0"): 6}


def test_a_file_that_grew_adds_its_new_whole_lines(site):
    site.append("a.csv", "u0,i0,2\nu9,i0,1")
    site.night()
    assert site.cells() == BASE | {("u0", "i0"): 3}
    assert not site.night().published
    site.append("a.csv", "0\nu8,i0,7")
    (site.logs / "a.csv").rename(site.logs / "rotated.csv")
    site.night()
    assert site.cells() == BASE | {("u0", "i0"): 3, ("u9", "i0"): 10}
    os.utime(site.logs / "rotated.csv", (0, 0))
    site.night()
    assert site.cells()[("u8", "i0")] == 7


@pytest.mark.parametrize(
    ("start", "rest", "first"), [("u7,i1,1", "2\n", 1), ("u7,i", "1,12\n", None), ("u7,i1,12", "\n", 12)]
)
def test_a_new_file_may_end_in_the_middle_of_a_line(site, start, rest, first):
    site.write("b.csv", HEAD + "u6,i1,1\n" + start)
    site.night()
    assert site.cells().get(("u7", "i1")) == first
    site.append("b.csv", rest)
    site.night()
    assert site.cells() == BASE | {("u6", "i1"): 1, ("u7", "i1"): 12}


def test_a_correction_replaces_its_earlier_entries(site):
    site.write("b.csv", HEAD + "u1,i1,10\n")
    site.night()
    corrected = dict(list(BASE.items())[1:]) | {("u1", "i1"): 4}
    site.write("a.csv", HEAD + lines(corrected))
    site.night(on_rewrite="replace")
    assert site.cells() == corrected | {("u1", "i1"): 14}
    assert "u0" not in set(site.top().row)
    smc.rollback(site.home)
    assert site.cells() == BASE | {("u1", "i1"): 11}
    site.night(accept=site.logs / "a.csv")
    assert site.cells() == corrected | {("u1", "i1"): 14}
    site.write("a.csv", HEAD + lines(BASE))
    site.night()
    assert site.cells() == BASE | {("u1", "i1"): 11}


def test_a_file_rewritten_with_other_cells_is_new_data(site):
    site.write("a.csv", HEAD + "u0,i0,1\nu7,i0,1\n")
    site.night(on_rewrite="keep")
    assert site.cells() == BASE | {("u0", "i0"): 2, ("u7", "i0"): 1}


def test_the_same_cells_at_later_times_are_new_data(site):
    for day in (1, 2):
        site.write("today.csv", f"user,item,plays,date\nu0,i0,1,2024-01-0{day}\n")
        site.night()
    assert site.cells()[("u0", "i0")] == 3


def test_a_parquet_file_that_gains_rows_counts_each_once(site):
    log = pd.DataFrame({"user": list("abcd"), "item": "i0", "plays": 1})
    for length in (3, 4):
        log[:length].to_parquet(site.logs / "b.parquet")
        site.night()
    assert site.cells() == BASE | {(user, "i0"): 1 for user in "abcd"}


def test_a_correction_keeps_its_turn_among_values(site, tmp_path):
    site.home = tmp_path / "values"
    site.write("a.csv", "user,item,rating\na,x,1\nb,x,1\n")
    site.write("b.csv", "user,item,rating\na,x,2\n")
    site.night()
    site.write("a.csv", "user,item,rating\na,x,3\nb,x,3\n")
    site.night()
    assert site.cells() == {("a", "x"): 2, ("b", "x"): 3}


def test_an_unreadable_file_stops_one_night_only(site, cli):
    site.append("a.csv", "u0,i0,1\nu0,i0,many\n")
    site.write("b.csv", HEAD + "u7,i0,1\n")
    ran = cli("nightly", site.logs, "--home", site.home)
    assert (ran.status, "a.csv, line 9" in ran.err) == (2, True)
    (site.logs / "b.csv").unlink()
    assert site.night().published
    assert site.cells() == BASE | {("u7", "i0"): 1}
    site.night(na_values="many")
    assert site.cells() == BASE | {("u7", "i0"): 1, ("u0", "i0"): 2}
    assert not smc.history(site.home).set_aside


def test_a_failed_first_night_leaves_nothing(site, cli, tmp_path):
    site.write("a.csv", HEAD + "u0,,1\n")
    assert cli("nightly", site.logs, "--home", "other").status == 2
    assert not (tmp_path / "other").exists()
    assert "left alone" in cli("nightly", site.logs, "--home", site.logs).err
    assert "belongs to a nightly home" in cli("ingest", site.logs, "--store", site.home / "store").err


def test_a_mere_header_ties_no_files_together(site):
    site.write("b.csv", HEAD)
    site.night()
    for count in (1, 2):
        site.write("c.csv", f"{HEAD}u7,i0,{count}\n")
        site.night(on_rewrite="replace")
    assert site.cells() == BASE | {("u7", "i0"): 2}


def test_lines_that_a_file_grew_by_can_be_corrected_or_cut(site):
    for tail in ("u7,i0,1\nu8,i0,1\n", "u7,i0,5\n"):
        site.write("a.csv", HEAD + lines(BASE) + tail)
        site.night(on_rewrite="replace")
    assert site.cells() == BASE | {("u7", "i0"): 5}


def test_an_older_copy_beside_a_new_file_counts_once(site):
    site.write("b.csv", HEAD + "u7,i0,1\nu8,i0,1\n")
    site.write("b.csv.bak", HEAD + "u7,i0,1\n")
    site.night()
    assert site.cells() == BASE | {("u7", "i0"): 1, ("u8", "i0"): 1}


def test_accepting_a_correction_keeps_the_lines_added_since(site):
    site.write("a.csv", HEAD + lines(BASE | {("u0", "i0"): 9}))
    site.night(on_rewrite="replace")
    smc.rollback(site.home)
    site.append("a.csv", "u7,i0,1\n")
    site.night()
    site.night(accept="a.csv")
    assert site.cells() == BASE | {("u0", "i0"): 9, ("u7", "i0"): 1}


def test_accept_releases_one_day_of_a_daily_file_which_can_then_be_corrected(site):
    for user in ("u7", "u8"):
        site.write("a.csv", f"{HEAD}{user},i0,1\n")
        site.night(on_rewrite="keep")
        smc.rollback(site.home)
    assert [site.night(accept="a.csv").published for _ in range(2)] == [True, False]
    site.write("a.csv", f"{HEAD}u8,i0,2\n")
    site.night(on_rewrite="replace")
    assert site.cells() == BASE | {("u8", "i0"): 2}


def test_a_forbidden_repeat_stops_one_night_only(site, tmp_path):
    site.home = tmp_path / "strict"
    site.night(duplicates="error")
    site.write("b.csv", HEAD + "u0,i0,3\n")
    site.write("c.csv", HEAD + "u7,i0,1\n")
    with pytest.raises(smc.InputError, match=r"b\.csv, line 2"):
        site.night()
    assert (site.night().published, site.cells()) == (True, BASE | {("u7", "i0"): 1})
