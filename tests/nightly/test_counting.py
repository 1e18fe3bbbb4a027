"""Each event counts once, whatever happens to the files."""

import shutil

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc

QUICK = {"method": "ranking", "rank": 1}
DAY, START = 86400, 1_700_006_400
CLOCKS = {"seconds": 1, "days": DAY, "no times": None}


def day(number, clock=1, lines=300, users=60, items=40, seed=0):
    random = np.random.default_rng([number, seed])
    log = pd.DataFrame(
        {"user": random.integers(users, size=lines), "item": random.integers(items, size=lines)}
    )
    log = log.astype(str).radd(["u", "i"])
    if clock:
        log["time"] = START + DAY * number + np.sort(random.integers(DAY, size=lines)) // clock * clock
    return log


def counts(*logs):
    return pd.concat(logs).groupby(["user", "item"]).size().to_dict()


def save(site, name, log):
    (path := site.logs / name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".csv"):
        log.to_csv(path, index=False)
    else:
        dated = log.assign(time=pd.to_datetime(log.time, unit="s")) if "time" in log else log
        dated.to_parquet(path, index=False)
    return path


@pytest.fixture(params=CLOCKS)
def clock(request):
    return CLOCKS[request.param]


@pytest.fixture
def days(site, clock):
    logs = [day(number, clock) for number in range(3)]
    for number, log in enumerate(logs):
        save(site, f"day-{number}.csv", log)
    site.night(**QUICK)
    return logs


def night_with_overlaps(site, clock):
    """Without times of day, files that overlap others are refused, and the next night goes on without them."""
    if clock != 1:
        with pytest.raises(smc.RefusedError, match=r"earlier file.*`event_id`.*`accept`"):
            site.night()
    return site.night()


def test_a_day_that_is_sent_again_is_nothing_new(site, days):
    shuffled = days[1].sample(frac=1, random_state=0)
    ways = [
        {"again.parquet": days[1]},
        {"shuffled.csv": shuffled[shuffled.columns[::-1]]},
        {"day-1.csv": shuffled},
    ]
    for files in ways:
        for name, log in files.items():
            save(site, name, log)
        assert (site.night().published, site.cells()) == (False, counts(*days)), list(files)
    site.write("crlf.csv", days[2].to_csv(index=False, lineterminator="\r\n"))
    assert (site.night().published, site.cells()) == (False, counts(*days))
    assert smc.verify(site.home).intact


def test_days_that_are_split_or_joined_count_once(site, days, clock):
    shuffled = days[1].sample(frac=1, random_state=0)
    for files in (
        {"half-1.parquet": shuffled[:150], "half-2.csv": shuffled[150:]},
        {"all.parquet": pd.concat(days)},
    ):
        for name, log in files.items():
            save(site, name, log)
        assert (night_with_overlaps(site, clock).published, site.cells()) == (False, counts(*days))


def test_copies_among_a_nights_new_files_count_once(site, days, clock):
    new = day(3, clock)
    for name, log in {"a.csv": new, "b.parquet": new[::-1], "c.parquet": days[0]}.items():
        save(site, name, log)
    assert (site.night().published, site.cells()) == (True, counts(*days, new))


@pytest.mark.parametrize("clock", [1])
def test_compaction_is_nothing_new_and_what_it_made_can_be_corrected(site, days):
    everything = pd.concat(days)
    for old in site.logs.iterdir():
        old.unlink()
    save(site, "week.parquet", everything)
    assert (site.night().published, site.cells()) == (False, counts(*days))
    save(site, "week.parquet", fixed := everything[everything.user != "u7"])
    assert (site.night(on_rewrite="replace").published, site.cells()) == (True, counts(fixed))
    smc.rollback(site.home)
    assert (site.night().published, site.cells()) == (False, counts(*days))


@pytest.mark.parametrize("keeps_old", [False, True])
def test_an_export_of_everything_so_far_adds_only_its_last_day(site, days, clock, keeps_old):
    for old in () if keeps_old else site.logs.iterdir():
        old.unlink()
    save(site, "export.parquet", pd.concat([*days, day(3, clock)]))
    night_with_overlaps(site, clock)
    assert site.cells() == counts(*days, day(3, clock)[: 300 * (clock == 1)])


@pytest.mark.parametrize("folder", ["date=2023-11-16", "output"])
def test_an_overwritten_partition_replaces_its_vanished_files(site, clock, folder):
    honest, bot = day(1, clock), day(1, clock, lines=200, seed=1).assign(user="bot")[5:]
    save(site, f"{folder}/part-0-aaa.parquet", honest)
    save(site, f"{folder}/part-1-aaa.parquet", bot)
    save(site, "date=2023-11-15/part-0-aaa.parquet", day(0, clock))
    site.night(**QUICK)
    shutil.rmtree(site.logs)
    for k, log in enumerate((honest[::2], honest[1::2], honest[:0])):
        save(site, f"{folder}/part-{k}-bbb.parquet", log)
    with pytest.raises(
        smc.InputError, match=rf"(?s){folder} was rewritten, and has lost 195 .*'bot'.*on_rewrite"
    ):
        site.night()
    assert (site.night(on_rewrite="replace").published, site.cells()) == (True, counts(day(0, clock), honest))
    assert "bot" not in set(site.top().row)


@pytest.mark.parametrize("name", ["day-{}.csv", "date=2023-11-1{}/part-0.parquet"])
def test_logs_that_are_rotated_away_keep_their_entries_however_alike_the_days(site, clock, name):
    logs = [
        day(number, clock, lines=lines, users=12, items=10) for number, lines in enumerate((100, 600, 150))
    ]
    for number, log in enumerate(logs):
        shutil.rmtree(site.logs)
        save(site, name.format(number), log)
        site.night(**QUICK)
    assert site.cells() == counts(*logs)


def test_two_servers_logs_of_one_day_both_count(site, clock):
    logs = [day(0, clock, lines=500, users=15, items=10, seed=seed) for seed in range(3)]
    for files in (logs[:2], logs[2:]):
        for log in files:
            save(site, f"server-{len(list(site.logs.iterdir()))}.csv", log)
        site.night(**QUICK)
    assert site.cells() == counts(*logs)


@pytest.mark.parametrize(
    ("clock", "name"),
    [(1, "kept-{}.parquet"), (1, "deleted-{}.parquet")]
    + [(clock, name) for clock in (1, DAY) for name in ("same.csv", "out/part-{}.parquet")],
)
def test_exports_of_the_last_few_days_add_up_to_all_days(site, clock, name):
    logs = [day(number, clock) for number in range(6)]
    for first in range(3):
        if not name.startswith("kept"):
            shutil.rmtree(site.logs)
        save(site, name.format(first), pd.concat(logs[first : first + 4]))
        site.night(**QUICK)
    assert site.cells() == counts(*logs)


def test_a_day_that_is_sent_again_with_late_lines_adds_those(site):
    log = day(0)
    log = pd.concat([log, log[:20]])
    save(site, "early.csv", log[:-5].drop(range(100, 104)))
    site.night(**QUICK)
    save(site, "whole.parquet", log)
    assert (site.night().published, site.cells()) == (True, counts(log))


def test_the_same_bytes_in_two_partitions_are_two_days(site):
    for number in (1, 2):
        save(site, f"date=2024-01-0{number}/part-0.parquet", day(0, None))
        site.night(**QUICK)
    assert site.cells() == counts(day(0), day(0))


def test_a_night_with_times_in_another_unit_is_refused(site):
    save(site, "0.csv", day(0))
    site.night(**QUICK, window=30 * DAY)
    save(site, "1.csv", day(1).assign(time=lambda log: log.time // 1000))
    with pytest.raises(smc.RefusedError, match="times end at 1970-01-20"):
        site.night()
    save(site, "archive.csv", day(0, seed=1).assign(time=lambda log: log.time - 60 * DAY))
    assert "older than the window" in site.night().warnings[0]


def test_a_new_catalogue_needs_accepting_and_then_may_change_daily(site):
    save(site, "0.csv", day(0))
    site.night(**QUICK)
    save(site, "1.csv", day(1).assign(item=lambda log: "a-" + log.item))
    with pytest.raises(smc.RefusedError, match="column ids seem to have changed"):
        site.night()
    assert site.night(accept="1.csv").published
    save(site, "2.csv", day(2).assign(item=lambda log: "b-" + log.item))
    assert site.night().published


def test_a_thin_night_is_published_with_a_warning_that_cron_shows(site, cli):
    for number, lines in enumerate((3000, 300, 300, 3)):
        save(site, f"{number}.csv", day(number, lines=lines))
        ran = cli(
            "nightly", site.logs, "--home", site.home, "--quiet", "--json", "--method", "ranking", "--rank", 1
        )
        assert ran.json["published"]
        assert ran.err == (
            "Warning: The night has only 3 new lines, where 300 are usual. Is some input missing?\n"
            * (lines == 3)
        )


def test_what_a_home_denies_is_denied_wherever_it_is_served(site, cli, tmp_path):
    save(site, "0.csv", day(0))
    denied = [f"i{k}" for k in range(30)]
    site.night(method="ranking", rank=4, deny=denied)
    model = smc.load(site.home)
    model.save(tmp_path / "copy")
    served = [model, model.fold_in(day(1)), smc.load(tmp_path / "copy")]
    for lists in (*(one.recommend() for one in served), model.recommend(["nobody"]), model.similar(["i35"])):
        assert len(lists)
        assert set(lists["col"].to_pylist()).isdisjoint(denied)
    site.night(deny=[])
    assert not set(smc.load(site.home).recommend()["col"].to_pylist()).isdisjoint(denied)


@pytest.mark.parametrize("keeps_old", [False, True])
def test_files_that_are_joined_as_text_count_once(site, days, clock, keeps_old):
    for old in () if keeps_old else list(site.logs.iterdir()):
        old.unlink()
    save(site, "week.csv", pd.concat(days))
    assert (night_with_overlaps(site, clock).published, site.cells()) == (False, counts(*days))


def test_a_day_and_an_export_that_holds_it_may_come_together(site, days, clock):
    save(site, "day-3.csv", day(3, clock))
    save(site, "export.parquet", pd.concat([*days, day(3, clock)]))
    assert (night_with_overlaps(site, clock).published, site.cells()) == (True, counts(*days, day(3, clock)))


def test_a_day_that_is_sent_again_twice_as_full(site):
    save(site, "early.csv", day(0)[::2])
    site.night(**QUICK)
    save(site, "whole.parquet", day(0))
    assert (site.night().published, site.cells()) == (True, counts(day(0)))


def test_an_export_of_ninety_days_loses_no_day(site):
    logs = [day(number, lines=30) for number in range(92)]
    for first in range(3):
        shutil.rmtree(site.logs)
        save(site, f"export-{first}.parquet", pd.concat(logs[first : first + 90]))
        site.night(**QUICK)
    assert site.cells() == counts(*logs)


@pytest.mark.parametrize("next_day", [0, 1], ids=["another server", "the next day"])
def test_a_folder_of_other_events_in_the_same_cells_replaces_nothing(site, next_day):
    logs = [day(number, lines=600, users=12, items=10, seed=k) for k, number in enumerate((0, next_day))]
    logs[1].loc[0, "time"] = START + 5
    for number, log in enumerate(logs):
        shutil.rmtree(site.logs)
        save(site, f"out/part-{number}.parquet", log)
        site.night(**QUICK, on_rewrite="keep")
    assert site.cells() == counts(*logs)
