"""Files that overlap, roll on and are corrected, and replacements that come with a file that is refused."""

import shutil
import uuid
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import sparsemc as smc
from tests.nights import DAY, PLAIN, QUICK, START, days, held_lines, lines_in, ratings, swapped


def holds(site, *logs):
    return held_lines(site.home) == lines_in(*logs)


def at(time, user="u1", item="i1", **more):
    return pd.DataFrame({"user": [user], "item": item, "time": time, **more})


def test_late_lines_cost_a_rolling_export_no_day(site):
    late = at(START - 60)
    for first, lines in enumerate(([], [late], [late], [late], [])):
        site.write("export.csv", pd.concat([days(first, first + 4), *lines]))
        site.night(**PLAIN, on_rewrite="replace" if first == 2 else None)
    site.write("export.csv", days(7, 8))
    site.night()
    assert holds(site, days(0, 8), late)


@pytest.mark.parametrize("answer", ["keep", "replace"])
def test_other_losses_stop_the_night_until_one_answer_settles_all(site, cli, answer):
    site.write("export.csv", days(0, 4))
    site.night(**PLAIN)
    for first in (1, 2):
        site.write("export.csv", days(first, first + 4).query("user != 'u7'"))
        stopped = cli("nightly", site.logs, "--home", site.home)
        assert (stopped.status, "'u7', " in stopped.err, "--on-rewrite keep" in stopped.err) == (
            2,
            True,
            True,
        )
        assert not site.night().published
    assert holds(site, days(0, 4))
    assert [one.status for one in smc.history(site.home).set_aside] == ["undecided"] * 2
    site.night(on_rewrite=answer)
    site.write("export.csv", days(3, 7).query("user not in ('u7', 'u8')"))
    site.night()
    everything, day = days(0, 7), lambda log: (log.time - START) // DAY
    gone = {"keep": {"u7": 4, "u8": 6}, "replace": {"u7": 1, "u8": 3}}[answer]
    assert holds(site, everything[~(day(everything) >= everything.user.map(gone))])


def test_replace_drops_no_line_that_another_file_holds_or_held(site):
    site.write("a.csv", days(0, 4))
    site.write("b.csv", days(1, 2))
    site.write("c.csv", days(2, 3))
    site.night(**PLAIN)
    (site.logs / "c.csv").unlink()
    site.write("a.csv", pd.concat([days(0, 1), days(3, 4)]))
    assert not site.night().published
    site.write("a.csv", days(0, 1))
    site.night(on_rewrite="replace")
    assert holds(site, days(0, 3))


def test_the_next_days_file_with_a_late_line_replaces_nothing(site):
    site.write("today.csv", days(0, 1))
    site.night(**PLAIN, on_rewrite="replace")
    site.write("today.csv", pd.concat([at(START + 1), days(1, 2)]))
    site.night()
    assert holds(site, days(0, 2), at(START + 1))


def test_a_line_counts_as_often_as_the_file_that_has_it_most_often(site):
    line = at(START + 5)
    for name, count in {"a.csv": 2, "b.csv": 1, "c.csv": 3}.items():
        site.write(name, pd.concat([days(0, 1)[count:], *[line] * count]))
        site.night(**PLAIN)
    site.append("b.csv", line.to_csv(header=False, index=False) * 3)
    site.night()
    assert holds(site, days(0, 1)[1:], *[line] * 4)


def test_a_repeated_line_may_move_to_another_part(site):
    (site.logs / "out").mkdir()
    site.write("out/part-0.csv", log := pd.concat([days(0, 1), days(0, 1)[100:101]]))
    site.night(**PLAIN)
    site.write("out/part-0.csv", log[:150])
    site.write("out/part-1.csv", log[150:])
    assert (site.night().published, holds(site, log)) == (False, True)


def overwrite(site, log, parts, name="part-{k}-{job}.csv"):
    shutil.rmtree(site.logs / "out", ignore_errors=True)
    (site.logs / "out").mkdir()
    job = uuid.uuid4()
    for k in range(parts):
        site.write("out/" + name.format(k=k, job=job), log[k::parts])


@pytest.mark.parametrize("has_times", [True, False])
def test_a_folder_holds_each_write_whole_however_it_is_cut(site, has_times):
    log = days(0, 2).iloc[np.repeat(np.arange(600), 1 + (np.arange(600) % 9 == 4))]
    log = log if has_times else log.drop(columns="time")
    fixed = log[log.user != log.user.iloc[5]]
    for version, parts in ((log, 2), (log, 3), (fixed, 3), (log, 2), (fixed, 1)):
        overwrite(site, version, parts)
        site.night(**PLAIN, on_rewrite="replace")
        assert holds(site, version)


def test_a_repeat_that_moved_to_another_part_can_still_be_dropped(site):
    log = pd.concat([days(0, 1)[:101], days(0, 1)[100:]])
    for version, parts in ((log, 1), (log, 2), (fixed := log.drop(100), 2)):
        overwrite(site, version, parts, "part-{k}.csv")
        site.night(**PLAIN, on_rewrite="replace")
    assert holds(site, fixed)


def test_times_count_to_the_millisecond_unless_a_file_has_only_seconds(site):
    log = days(0, 1).assign(time=lambda log: log.time + 0.25)
    site.write("a.csv", log)
    site.write("b.csv", later := log[:5].assign(time=log.time + 0.5))
    site.night(**PLAIN)
    site.write("c.csv", days(0, 1))
    assert (site.night().published, holds(site, log, later)) == (False, True)


def test_a_spreadsheets_day_counts_are_the_same_times(site):
    site.write("a.csv", log := days(0, 1).rename(columns={"time": "date"}))
    site.night(**PLAIN)
    site.write("b.csv", log.assign(date=(25569 + log.date / DAY).round(10)))
    assert (site.night().published, holds(site, days(0, 1))) == (False, True)


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_lines_of_unknown_time_are_the_same_only_in_files_that_overlap(site, blank):
    unknown = at(blank)
    for name, log in {"a.csv": days(0, 1), "b.csv": days(1, 2), "c.csv": days(1, 3)}.items():
        site.write(name, pd.concat([log, unknown]))
        site.night(**PLAIN)
    site.write("c.csv", days(2, 4))
    site.night(on_rewrite="replace")
    assert sum(site.cells().values()) == len(days(0, 4)) + 2


@pytest.mark.parametrize("name", ["a.csv", "fix.csv"])
def test_another_value_for_the_same_ids_and_time_is_a_correction(site, name):
    site.write(
        "a.csv",
        log := pd.concat([days(0, 2).assign(plays=1), at(START + 9, plays=1), at(START + 9, plays=2)]),
    )
    site.night(**PLAIN)
    fixed = log.assign(plays=np.where(log.user == "u3", 4, log.plays))
    site.write(name, fixed if name == "a.csv" else fixed[fixed.user == "u3"])
    assert (site.night().published, holds(site, fixed)) == (True, True)
    if name != "a.csv":
        site.write("a.csv", log[::-1])
        assert (site.night().published, holds(site, fixed)) == (False, True)
    site.write(name, log)
    assert (site.night().published, holds(site, log)) == (True, True)


def test_an_edit_keeps_the_order_of_a_files_values(site):
    for first in (1, 2):
        site.write("a.csv", f"user,item,rating\na,x,{first}\na,x,5\nb,x,3\n")
        site.night()
        assert site.cells() == {("a", "x"): 5, ("b", "x"): 3}


@pytest.mark.parametrize("overlap", [slice(585, 900), slice(0, 300), slice(None, 200, -1)], ids=str)
@pytest.mark.parametrize("is_first_night", [False, True])
def test_an_overlap_without_times_is_refused(site, overlap, is_first_night):
    log = days(0, 3).drop(columns="time")
    site.write("a.csv", log[:600])
    if not is_first_night:
        site.night(**PLAIN)
    log[overlap].to_parquet(site.logs / "b.parquet")
    with pytest.raises(smc.RefusedError, match=r"b\.parquet.*`event_id`.*`accept`"):
        site.night(**PLAIN)
    assert holds(site, log[:600])
    site.night(**PLAIN, accept=site.logs)
    assert holds(site, log[:600], log[overlap])


def test_a_rotated_log_without_times_needs_no_answer(site):
    logs = [days(day, day + 1).drop(columns="time") for day in range(4)]
    for day, log in enumerate(logs):
        for age in range(day, 0, -1):
            (site.logs / f"log.{age - 1}").rename(site.logs / f"log.{age}")
        site.write("log.0", log)
        site.night(**PLAIN)
    assert holds(site, *logs)


def test_a_store_keeps_only_the_lines_that_its_runs_need(site):
    stored = []
    for night in range(6):
        log = days(0, 8 + night).assign(plays=night + 1)
        log.sample(frac=1, random_state=night).to_parquet(site.logs / "dump.parquet")
        site.night(**PLAIN, keep=2, force=True)
        segments = smc.open(site.home / "store").snapshot.segments
        stored.append(sum(segment.lines for segment in segments) // 300)
        assert {path.name for path in site.home.glob("store/segments/*/")} == {one.name for one in segments}
    assert stored == [8, 8 + 9, 9 + 10, 10 + 11, 11 + 12, 12 + 13]
    smc.rollback(site.home)
    assert holds(site, days(0, 12).assign(plays=5))
    assert sum(segment.lines for segment in smc.open(site.home / "store").snapshot.segments) == 12 * 300


def test_a_night_reads_only_the_segments_of_its_own_times(site, monkeypatch):
    for day in range(6):
        site.write(f"{day}.csv", days(day, day + 1))
    site.night(**PLAIN)
    site.write("late.csv", pd.concat([days(1, 2)[:1], days(5, 7)]))
    read, real = set(), smc.nights.lines.log.read_segment
    monkeypatch.setattr(
        "sparsemc.nights.lines.log.read_segment",
        lambda root, s, name: read.add(s.number) or real(root, s, name),
    )
    site.night()
    assert (read, holds(site, days(0, 7))) == ({1, 5, 6}, True)


@pytest.mark.parametrize("fault", ["unreadable", "refused"])
@pytest.mark.parametrize("has_times", [True, False])
def test_a_folder_is_replaced_whole_or_not_at_all(site, fault, has_times):
    log = days(0, 3) if has_times else days(0, 3).drop(columns="time")
    (site.logs / "out").mkdir()
    site.write("out/part-0-a.csv", log)
    site.night(**PLAIN, on_rewrite="replace")
    shutil.rmtree(site.logs / "out")
    (site.logs / "out").mkdir()
    site.write("out/part-0-b.csv", log[:500].drop(range(100, 110)))
    site.write("out/part-1-b.csv", swapped(log[500:]) if fault == "refused" else log[500:].assign(user=""))
    with pytest.raises(smc.SparsemcError, match="part-1-b"):
        site.night()
    assert "part-1-b.csv is part of it" in site.night().warnings[0]
    assert holds(site, log)
    site.write("out/part-1-b.csv", log[500:])
    assert (site.night().published, holds(site, log.drop(range(100, 110)))) == (True, True)


def test_a_refused_day_stays_out_of_later_exports_until_it_is_mended(site):
    bad = swapped(days(3, 4))
    site.write("export.csv", days(0, 3))
    site.night(**PLAIN)
    site.write("export.csv", pd.concat([days(1, 3), bad]))
    with pytest.raises(smc.RefusedError):
        site.night()
    site.write("export.csv", pd.concat([days(2, 3), bad, days(4, 9)]))
    assert "300 lines that were set aside" in site.night().notes[-1]
    assert (holds(site, days(0, 3), days(4, 9)), smc.open(site.home / "store").shape) == (True, (100, 40))
    site.write("export.csv", days(2, 9))
    site.night()
    assert holds(site, days(0, 9))


def test_lines_that_a_refused_file_had_right_come_in_with_the_mended_one(site):
    log = ratings().assign(time=lambda log: START + 7 * log.index)
    site.write("first.csv", log[:-3000])
    site.night(**QUICK)
    day = log[-3000:]
    # What is left as it was is no sample of the ratings.
    site.write("spoiled.csv", day.assign(rating=day.rating.where(day.rating == 3, day.rating + 50)))
    with pytest.raises(smc.RefusedError):
        site.night()
    site.write("day.csv", day)
    assert site.night().entries == len(log)


def test_a_day_that_was_rolled_back_comes_in_again_without_its_bot(site):
    site.write("0.csv", days(0, 3))
    site.night(**PLAIN)
    site.write("1.csv", pd.concat([days(3, 4), days(3, 4)[5:50].assign(user="bot")]))
    site.night()
    smc.rollback(site.home)
    pd.read_csv(site.logs / "1.csv").to_parquet(site.logs / "1.parquet")
    assert not site.night().published
    site.write("1.csv", days(3, 4))
    assert (site.night().published, holds(site, days(0, 4))) == (True, True)


class Table:
    def __init__(self, site, **options):
        self.site, self.path, self._options = site, site.logs / "events", options
        for day in range(3):
            self.write(days(day, day + 1))
        site.night(**PLAIN)

    def write(self, log, mode="append"):
        log = log.assign(day=(log.time - START) // DAY)
        write_deltalake(
            self.path, pa.Table.from_pandas(log, preserve_index=False), mode=mode, **self._options
        )

    def __getattr__(self, name):
        return getattr(DeltaTable(self.path), name)

    def refused(self):
        with pytest.raises(smc.RefusedError):
            self.site.night()


@pytest.mark.parametrize("is_seen_first", [True, False])
def test_refused_lines_stay_out_of_a_compacted_table_and_its_history_stays(site, is_seen_first):
    table, bad = Table(site), swapped(days(3, 4))
    table.write(bad)
    if not is_seen_first:
        table.optimize.compact()
    table.refused()
    for day in (4, 5):
        table.write(days(day, day + 1))
        table.optimize.compact()
        assert (site.night().published, holds(site, days(0, 3), days(4, day + 1))) == (True, True)
    (aside,) = smc.history(site.home).set_aside
    table.write(days(6, 7))
    table.optimize.compact()
    site.night(accept=aside.file)
    assert (holds(site, days(0, 3), bad, days(4, 7)), smc.history(site.home).set_aside) == (True, [])


@pytest.mark.parametrize("where", ["day == 0", "user == 'u7'"])
@pytest.mark.parametrize("partition_by", [None, ["day"]])
def test_a_deletion_holds_on_the_night_of_a_refusal(site, where, partition_by):
    table = Table(site, partition_by=partition_by)
    table.delete(where.replace("==", "="))
    table.write(swapped(days(3, 4)))
    table.refused()
    left = days(0, 3).assign(day=lambda log: (log.time - START) // DAY).query(f"not ({where})")
    assert (site.night(require_new=True).published, holds(site, left)) == (True, True)


@pytest.mark.parametrize("spoiled", [slice(0, 3), slice(5, 6)], ids=["the same days", "a later day"])
def test_a_spoiled_overwrite_retires_nothing(site, spoiled):
    table = Table(site)
    table.write(swapped(days(spoiled.start, spoiled.stop)), "overwrite")
    table.refused()
    table.write(days(7, 8))
    assert (bool(site.night().warnings), holds(site, days(0, 3), days(7, 8))) == (True, True)
    table.write(days(1, 3), "overwrite")
    assert (site.night().warnings, holds(site, days(1, 3)), smc.history(site.home).set_aside) == (
        [],
        True,
        [],
    )


def test_a_table_whose_compaction_cannot_be_read_keeps_its_history(site):
    table = Table(site)
    table.write(days(3, 4).assign(user=lambda log: log.user.where(log.index > 0)))
    table.optimize.compact()
    table.write(days(4, 5))
    with pytest.raises(smc.InputError, match="row id is missing"):
        site.night()
    assert holds(site, days(0, 3), days(4, 5))
    site.night(on_bad_lines="skip", bad_lines=site.home.parent / "bad")
    assert holds(site, days(0, 3), days(3, 4)[1:], days(4, 5))


def test_a_table_is_followed_when_it_moves_and_shares_lines_with_exports(site):
    site.write("export.csv", days(0, 1))
    table = Table(site)
    assert holds(site, days(0, 3))
    table.path = table.path.rename(site.logs / "moved")
    table.delete("user = 'u7'")
    site.night()
    assert held_lines(site.home) == lines_in(days(0, 1), days(1, 3).query("user != 'u7'")) != Counter()


def test_a_night_with_placeholders_is_refused_until_they_are_named(site):
    log = days(0, 9).assign(rating=lambda log: log.user.str[1:].astype(int) % 5 + 1)
    site.write("0.csv", log[:2000])
    site.night(method="als", rank=1)
    site.write("1.csv", log[2000:].assign(rating=lambda log: log.rating.mask(log.index % 300 == 0, 255)))
    with pytest.raises(smc.RefusedError, match="na_values=255"):
        site.night()
    assert site.night(na_values=255).published
    assert (max(site.cells().values()), smc.history(site.home).set_aside) == (5, [])
