import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.matrix.state import ColumnState
from sparsemc.methods.bayes_solver import BayesSolver
from tests.nights import QUICK, ratings
from tests.samples import contents

LOG = ratings()
PAST, NIGHT, NEXT = LOG[:14000], LOG[14000:16500], LOG[16500:17500]
SPOILED = {
    "swapped": NIGHT.assign(user=NIGHT.item, item=NIGHT.user),
    "another scale": NIGHT.assign(rating=25 * (NIGHT.rating - 1)),
    "scale: their mean": NIGHT.assign(rating=NIGHT.rating / 5),
    "ids seem to have changed": NIGHT.assign(item="new-" + NIGHT.item),
    "shuffled": NIGHT.assign(rating=np.random.default_rng(0).permutation(NIGHT.rating)),
}
HONEST = {
    "new rows": NIGHT.assign(user="new-" + NIGHT.user),
    "mostly new columns": NIGHT.assign(item=NIGHT.item.where(NIGHT.index % 5 == 0, "new-" + NIGHT.item)),
    "drift": NIGHT.assign(rating=np.minimum(NIGHT.rating + 1, 5)),
    "one line": NIGHT[:1],
    "one harsh row": pd.DataFrame({"user": "harsh", "item": LOG.item.unique(), "rating": 1.0}),
}


@pytest.fixture
def running(site):
    site.write("0.csv", PAST)
    site.night(**QUICK)
    return site


@pytest.mark.parametrize("kind", SPOILED)
def test_a_spoiled_file_is_refused_and_blocks_nothing(running, cli, kind):
    before, path = running.top(), running.write("1.csv", SPOILED[kind])
    running.write("today.csv", NEXT)
    ran = cli("nightly", running.logs, "--home", running.home, "--json")
    assert (ran.status, '"published": false' in ran.out, kind in ran.out, kind in ran.err) == (
        3,
        True,
        True,
        True,
    )
    assert running.top().equals(before)
    (aside,) = smc.history(running.home).set_aside
    assert aside.file == str(path)
    assert pd.read_parquet(aside["copy"]).values.tolist() == pd.read_csv(path).values.tolist()
    # The sound file of that night is not lost with its name.
    running.write("today.csv", LOG[17500:17600])
    assert running.night(on_rewrite="keep").entries == len(PAST) + len(NEXT) + 100
    assert smc.load(running.home).shape == (400, 120)
    path.unlink()
    assert running.night(accept="1.csv").entries == len(PAST) + len(NEXT) + 100 + len(NIGHT)
    assert not running.night(accept="1.csv").published


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_night_passes(running, kind):
    running.write("1.csv", HONEST[kind])
    night = running.night()
    assert night.published
    assert bool(night.notes) == (len(HONEST[kind]) < 1000)


def test_small_files_are_judged_together(running):
    for k in range(25):
        running.write(f"hour-{k}.csv", SPOILED["shuffled"][100 * k : 100 * k + 100])
    with pytest.raises(smc.RefusedError, match="other small files"):
        running.night()
    assert len(smc.history(running.home).set_aside) == 25


@pytest.mark.parametrize("shared_ids", [False, True])
def test_plain_logs_are_checked_too(site, shared_ids):
    log = ratings(300, 300).drop(columns="rating")
    log = log.replace("^[ui]", "", regex=True) if shared_ids else log
    past, night = log[:30000], log[30000:]
    site.write("0.csv", past)
    site.night()
    paired_at_random = night.assign(item=np.random.default_rng(0).permutation(night.item))
    for name, bad in (
        ("swapped|at random", night.assign(user=night.item, item=night.user)),
        ("at random", paired_at_random),
    ):
        site.write("bad.csv", bad)
        with pytest.raises(smc.RefusedError, match=name):
            site.night()
    site.write("1.csv", night)
    assert site.night().entries == len(log)


def test_a_worse_candidate_is_refused_and_its_files_set_aside(running, monkeypatch):
    finish, before = BayesSolver.finish, running.cells()
    running.write("1.csv", NIGHT.assign(user="new-" + NIGHT.user))
    with monkeypatch.context() as patch:
        patch.setattr(
            BayesSolver,
            "finish",
            lambda self, state: finish(
                self, type(state)(**vars(state) | {"columns": ColumnState.of(state.columns[::-1].copy())})
            ),
        )
        with pytest.raises(smc.RefusedError, match="above that of the current model"):
            running.night()
    assert running.cells() == before
    assert smc.open(running.home / "store").shape == (400, 120)
    assert not running.night().published
    assert running.night(accept=running.logs / "1.csv").published


def test_a_worse_method_is_refused_unless_forced(running):
    running.write("1.csv", NIGHT)
    with pytest.raises(smc.RefusedError, match="above that of"):
        running.night(method="projection", rank=1)
    assert not smc.history(running.home).set_aside
    assert running.night().method == "bayes"
    assert running.night(method="projection", rank=1, force=True).method == "projection"


def test_users_files_are_never_touched(running):
    running.write("1.csv", SPOILED["shuffled"])
    before = contents(running.logs)
    with pytest.raises(smc.RefusedError):
        running.night()
    assert contents(running.logs) == before


def test_a_drifting_model_gains_nothing_from_having_seen_the_held_out_entries(site):
    random = np.random.default_rng(0)
    days = random.integers(40, size=len(LOG))
    moods = random.normal(0, 1, (LOG.user.nunique(), 40))[pd.factorize(LOG.user)[0], days]
    log = LOG.assign(rating=LOG.rating + moods, time=1.7e9 + 86400 * days)
    site.write("0.csv", log[:-300])
    site.night(method="bayes", rank=3)
    assert smc.load(site.home).options["drift"]
    site.write("1.csv", log[-300:])
    assert site.night().published


def test_lists_that_follow_time_are_judged_on_the_latest_entries_in_every_group(site):
    # The columns come into fashion one after another.
    moments = pd.factorize(LOG.item)[0] + np.random.default_rng(0).normal(0, 10, len(LOG))
    site.write("0.csv", LOG.assign(time=1.7e9 + 86400 * moments))
    night = site.night()
    held = json.loads(Path(night.report).with_name("summary.json").read_text())["validation"]
    assert sum(group.get("ranked_rows", 0) for group in held["by_row_degree"]) == held["ranked_rows"]
    assert held["ranked_rows"] < held["entries"] / 5
