"""A line with an event id is that id."""

import pandas as pd
import pytest

import sparsemc as smc
from tests.nights import PLAIN, days, held_lines, lines_in

TIMED = days(0, 6).assign(plays=1).rename_axis("key").reset_index()
LOG = TIMED.drop(columns="time")


@pytest.mark.parametrize(
    ("name", "flags"), [("event_id", []), ("eventId", []), ("key", ["--event-id", "key"])]
)
def test_overlaps_and_repeats_count_once_and_the_latest_line_wins(site, cli, name, flags):
    log = LOG.rename(columns={"key": name})
    site.write("a.csv", pd.concat([log[:900], log[:5]]))
    assert f"event_id = {name}" in cli("nightly", site.logs, "--home", site.home, "--rank", 1, *flags).err
    fixed = log.assign(plays=log.plays.mask(log.index == 800, 3), user=log.user.mask(log.index == 801, "u0"))
    pd.concat([log[600:], fixed[800:802]]).to_parquet(site.logs / "b.parquet")
    site.night()
    assert held_lines(site.home) == lines_in(fixed)


def test_events_that_differ_only_in_their_ids_all_count(site):
    for k in range(2):
        site.write(f"{k}.csv", TIMED[:300].assign(event_id=TIMED.key + 300 * k).drop(columns="key"))
        site.night(**PLAIN)
    assert held_lines(site.home) == lines_in(TIMED[:300], TIMED[:300])


def test_the_advice_on_an_overlap_leads_to_the_right_count(site):
    log = LOG.rename(columns={"key": "line_id"})
    site.write("old.csv", LOG[:300].drop(columns="key"))
    site.write("a.csv", log[300:900])
    site.night(**PLAIN)
    site.write("b.csv", log[600:1200])
    with pytest.raises(smc.RefusedError, match="`event_id`"):
        site.night()
    site.night(event_id="line_id")
    site.write("c.csv", log[1000:])
    site.night()
    assert (held_lines(site.home), smc.history(site.home).set_aside) == (lines_in(log), [])
    with pytest.raises(smc.InputError, match="counts by the event ids in 'line_id'"):
        site.night(event_id="plays")


def test_ids_may_begin_after_the_files_without_them_are_gone(site):
    site.write("a.csv", TIMED[:900].drop(columns="key"))
    site.night(**PLAIN)
    (site.logs / "a.csv").unlink()
    site.write("b.csv", TIMED[600:])
    site.night(event_id="key")
    assert held_lines(site.home) == lines_in(TIMED)


def test_ids_that_begin_again_in_each_file_are_refused(site):
    for k in range(2):
        site.write(f"{k}.csv", TIMED[300 * k : 300 * k + 300].drop(columns="key").assign(event_id=range(300)))
        if not k:
            site.night(**PLAIN)
    with pytest.raises(smc.RefusedError, match="event_id=False"):
        site.night()
    site.night(event_id=False)
    site.write("2.csv", TIMED[600:900].drop(columns="key").assign(event_id=range(300)))
    site.night()
    assert held_lines(site.home) == lines_in(TIMED[:900])


def test_a_column_that_only_has_the_name_is_not_used_and_may_not_be(site, tmp_path):
    site.write("a.csv", LOG.drop(columns="key").assign(event_id=LOG.key // 3))
    site.night(**PLAIN)
    assert held_lines(site.home) == lines_in(LOG)
    with pytest.raises(smc.InputError, match="do not tell events apart"):
        smc.nightly(site.logs, tmp_path / "other", event_id="event_id")


def test_a_blank_event_id_is_a_bad_line(site):
    site.write("a.csv", "user,item,key\na,x,1\nb,x,\n")
    with pytest.raises(smc.InputError, match="line 3: the event id is empty"):
        site.night(event_id="key")
