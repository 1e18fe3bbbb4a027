"""Files that move, or are put back, while some of their versions are set aside or wait for an answer."""

import json
import shutil

import pandas as pd
import pytest

import sparsemc as smc
from tests.nights import PLAIN, days, held_lines, lines_in, swapped


def untimed(first, stop):
    return days(first, stop).drop(columns="time")


def dump(stop):
    return untimed(0, stop).sample(frac=1, random_state=stop)


either = pytest.mark.parametrize("log", [days, untimed])


def holds(site, *logs):
    return held_lines(site.home) == lines_in(*logs)


def export(site, name, log, **options):
    site.write(name, log)
    site.night(**PLAIN, force=True, **options)


def ask(site, name, log):
    site.write(name, log)
    with pytest.raises(smc.SparsemcError, match="on_rewrite"):
        site.night()


def grow(site, name, log):
    site.append(name, log.to_csv(index=False, header=False))


def move(site, name, new_name):
    (site.logs / name).replace(site.logs / new_name)


@either
def test_a_file_that_is_put_back_withdraws_its_question(site, log):
    export(site, "export.csv", log(0, 4))
    ask(site, "export.csv", log(0, 4).drop(range(400, 900)))
    export(site, "export.csv", log(0, 4))
    grow(site, "export.csv", log(4, 5))
    site.night(on_rewrite="replace", force=True)
    assert holds(site, log(0, 5))


def test_a_refused_nights_summary_counts_the_lines_set_aside(site):
    export(site, "export.csv", days(0, 4))
    ask(site, "export.csv", days(0, 4).drop(range(400, 900)))
    site.write("swapped.csv", swapped(days(4, 5)))
    with pytest.raises(smc.RefusedError):
        site.night()
    summaries = [json.loads(path.read_text()) for path in sorted(site.home.glob("runs/*/summary.json"))]
    assert [[file["lines"] for file in one["nightly"]["files"]] for one in summaries] == [
        [1200],
        [700],
        [300],
    ]


def test_an_answer_follows_its_file_to_another_name(site):
    export(site, "export.csv", days(0, 4))
    ask(site, "export.csv", fixed := days(0, 5).drop(range(400, 500)))
    move(site, "export.csv", "final.csv")
    site.night()
    site.night(on_rewrite="replace", force=True)
    assert holds(site, fixed)


def test_logs_that_each_take_the_next_ones_name_count_once(site):
    for day, name in enumerate(["log.2.csv", "log.1.csv"]):
        site.write(name, untimed(day, day + 1))
    export(site, "log.csv", untimed(2, 3))
    for day in (3, 4):
        move(site, "log.1.csv", "log.2.csv")
        move(site, "log.csv", "log.1.csv")
        export(site, "log.csv", untimed(day, day + 1), on_rewrite="keep")
    assert holds(site, untimed(0, 5))


def test_a_log_that_is_rotated_in_mid_line_has_that_line_once(site):
    text = days(0, 3).to_csv(index=False)
    export(site, "today.csv", text[:-3])
    site.write("yesterday.csv", text)
    export(site, "today.csv", days(3, 4))
    assert holds(site, days(0, 4))


def test_an_old_backup_replaces_nothing(site):
    export(site, "log.csv", days(0, 3), on_rewrite="replace")
    grow(site, "log.csv", days(3, 5))
    site.night(force=True)
    (site.logs / "log.csv").unlink()
    export(site, "backup.csv", days(0, 3))
    assert holds(site, days(0, 5))


def test_parts_that_are_joined_into_one_count_once(site):
    (site.logs / "out").mkdir()
    site.write("out/part-0-a.csv", untimed(0, 2))
    export(site, "out/part-1-a.csv", untimed(2, 4))
    shutil.rmtree(site.logs / "out")
    (site.logs / "out").mkdir()
    export(site, "out/part-0-b.csv", untimed(0, 4))
    assert holds(site, untimed(0, 4))


@either
@pytest.mark.parametrize("is_rotated", [True, False])
def test_a_night_that_is_rolled_back_and_accepted_holds_what_it_did(site, log, is_rotated):
    export(site, "today.csv", log(0, 3), on_rewrite="keep")
    grow(site, "today.csv", log(3, 4))
    shutil.copy(site.logs / "today.csv", site.logs / "archive.csv")
    if is_rotated:
        site.write("today.csv", log(4, 5))
    site.night(force=True)
    smc.rollback(site.home)
    assert holds(site, log(0, 3))
    site.night(accept=site.logs)
    assert holds(site, log(0, 4 + is_rotated))


@pytest.mark.parametrize("is_each_undone", [True, False])
def test_the_days_of_two_dumps_that_were_undone_stay_out_of_a_third(site, is_each_undone):
    export(site, "dump.csv", dump(4))
    for stop in (5, 6):
        export(site, "dump.csv", dump(stop))
        if is_each_undone or stop == 6:
            smc.rollback(site.home, to=1)
    export(site, "dump.csv", dump(7))
    assert holds(site, untimed(0, 4), untimed(6, 7))


def test_an_overtaken_dump_can_still_be_accepted(site):
    export(site, "dump.csv", dump(4))
    export(site, "dump.csv", dump(5))
    smc.rollback(site.home)
    export(site, "dump.csv", dump(6))
    assert holds(site, untimed(0, 4), untimed(5, 6))
    site.night(accept="dump.csv")
    export(site, "dump.csv", dump(7))
    assert holds(site, dump(7))


def test_each_day_of_an_overwritten_file_is_accepted_by_its_copy(site):
    export(site, "today.csv", days(0, 3))
    for day in (3, 4):
        export(site, "today.csv", days(day, day + 1))
    smc.rollback(site.home, to=1)
    site.night(accept="today.csv")
    assert holds(site, days(0, 3), days(4, 5))
    site.night(accept=list((site.home / "aside").glob("*.parquet")))
    assert holds(site, days(0, 5))


def test_accepting_a_copy_lets_in_no_lines_that_were_refused_before_it(site):
    export(site, "export.csv", days(0, 4))
    with pytest.raises(smc.RefusedError):
        export(site, "export.csv", spoiled := pd.concat([days(0, 4), swapped(days(4, 5))]))
    export(site, "export.csv", pd.concat([spoiled, days(5, 6)]))
    smc.rollback(site.home)
    site.night(accept=smc.history(site.home).set_aside[-1]["copy"])
    assert holds(site, days(0, 4), days(5, 6))


def test_a_folder_that_waits_is_still_a_rewrite_if_one_part_is_as_it_was(site):
    def overwrite(job, *parts):
        shutil.rmtree(site.logs / "out", ignore_errors=True)
        (site.logs / "out").mkdir()
        for k, part in enumerate(parts):
            site.write(f"out/part-{k}-{job}.csv", part)

    overwrite("a", days(0, 1), days(1, 2), days(2, 3))
    site.night(**PLAIN, on_rewrite="replace")
    overwrite("b", days(0, 1), fixed := days(1, 2).drop(range(100, 200)), "PAR1, and then nothing")
    with pytest.raises(smc.InputError):
        site.night()
    site.night()
    site.write("out/part-2-b.csv", days(2, 3)[:-1])
    site.night(force=True)
    assert holds(site, days(0, 1), fixed, days(2, 3)[:-1])


def test_a_rollback_of_a_second_correction_brings_back_the_first(site):
    log = days(0, 3).assign(plays=lambda log: log.time % 5 + 1.0)
    corrected = pd.concat([log[:600], log[600:].assign(plays=lambda log: log.plays + 1)])
    for name, lines in {"a.csv": log, "b.csv": corrected[600:], "c.csv": log[600:]}.items():
        export(site, name, lines)
    assert holds(site, log)
    smc.rollback(site.home)
    site.night()
    assert holds(site, corrected)
    site.night(accept="c.csv")
    assert holds(site, log)
