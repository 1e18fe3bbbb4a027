"""Splits by time, stray times, and the baseline of what is popular lately."""

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.evaluation.splits import time_split
from sparsemc.matrix.times import believable_span
from sparsemc.nights.model_gate import HoldOut
from tests.samples import SHARED, cells

DAY, START = 86400, 1_700_000_000


def repeating(lines=4000):
    random = np.random.default_rng(0)
    ids = {"user": random.integers(60, size=lines), "item": random.integers(30, size=lines)}
    return pd.DataFrame(
        ids | {"n": random.integers(1, 6, lines), "time": START + 60 * random.permutation(lines)}
    )


def fashions(lines=30_000):
    """Each item is in fashion for a few of 100 days."""
    random = np.random.default_rng(0)
    days = random.uniform(0, 100, lines)
    item = np.rint(3 * days + random.normal(0, 8, lines)).astype(int)
    return pd.DataFrame({"user": random.integers(1500, size=lines), "item": item, "time": START + DAY * days})


@pytest.mark.parametrize("rule", ["sum", "last", "mean"])
def test_a_split_by_time_cuts_the_lines_and_then_merges(small_blocks, rule):
    log = repeating().sort_values("time")
    sides = smc.split(log, 0.25, by="time", duplicates=rule)
    earlier, later = time_split(sides[0], 1 / 3)
    for side, lines in zip(
        (*sides, earlier, later), (log[:3000], log[3000:], log[:2000], log[2000:3000]), strict=True
    ):
        assert cells(side) == pytest.approx(lines.groupby(["user", "item"]).n.agg(rule).to_dict())


def test_a_tuning_sample_is_split_by_its_own_lines(small_blocks):
    log = repeating()
    sample = smc.ingest(log, kind="counts").sample(300)
    own = log[log.user.isin(sample.row_ids.to_list())].sort_values("time")
    assert len(own) < len(log) / 2
    cut = len(own) - len(own) // 2
    assert cells(time_split(sample, 0.5)[0]) == own[:cut].groupby(["user", "item"]).n.sum().to_dict()


def test_buying_again_is_no_find():
    log = repeating().drop(columns="n").drop_duplicates(["user", "item"])
    again = log[::10].assign(time=START + 10 * DAY + np.arange(len(log[::10])))
    train, test = smc.split(pd.concat([log, again]), len(again) / (len(log) + len(again)) - 1e-6, by="time")
    assert (train.entries, smc.evaluate(smc.fit(train), test).ranked_rows) == (len(log), 0)


def test_the_gate_judges_a_trend_on_cells_that_are_new_of_late():
    log = fashions()
    again = log[::10].assign(time=lambda log: log.time.max() + np.arange(len(log)))
    first = pd.concat([log, again]).groupby(["user", "item"]).time.min()
    split = HoldOut.of(smc.ingest(pd.concat([log, again[:1500]])), 1)
    assert split.latest.entries
    assert first[list(cells(split.latest))].min() > START + 85 * DAY


@pytest.mark.parametrize(
    ("share", "stray"), [(0.0026, 4_070_908_800), (0.026, 0), (0.026, START + 3000 * DAY)]
)
def test_stray_times_count_as_unknown(caplog, share, stray):
    log = fashions().drop_duplicates(["user", "item"])
    past, latest = log[log.time < START + 97 * DAY], log[log.time >= START + 97 * DAY]
    is_stray = np.random.default_rng(1).random(len(past)) < share
    blank, spoiled = (
        smc.fit(past.assign(time=past.time.mask(is_stray, other)), rank=2) for other in (np.nan, stray)
    )
    found = smc.evaluate(spoiled, latest)
    assert (found.ndcg, found.recent_ndcg) == tuple(
        map(smc.evaluate(blank, latest).get, ("ndcg", "recent_ndcg"))
    )
    assert min(found.ndcg, found.recent_ndcg) > 5 * found.baseline_ndcg
    assert "count as unknown" in caplog.text


@pytest.mark.parametrize(
    "times",
    [
        START - 20 * 365 * DAY * np.random.default_rng(0).random(1000) ** 4,
        np.repeat([START, START + 200 * DAY], [990, 10]),
        np.repeat([1.0, 2.0], [990, 10]),
    ],
    ids=["slow beginnings", "after a pause", "periods"],
)
def test_honest_times_are_believed(times):
    low, high = believable_span(times.astype(float))
    assert low <= times.min() <= times.max() <= high


@pytest.mark.slow
def test_online_retail_as_it_is(cli):
    if not (path := SHARED / "online-retail/sales.csv.gz").exists():
        pytest.skip(f"{path} is not here")
    assert "--on-bad-lines skip" in cli("complete", path, "--out", "out").err
    found = cli("complete", path, "--out", "out", "--on-bad-lines", "skip", "--json").json
    assert (found["rows"], found["cols"], found["kind"], found["skipped"]) == (4372, 3684, "counts", 135_080)
    held = found["validation"]
    assert held["baseline_ndcg"] < held["recent_ndcg"] < held["ndcg"] < 0.12


def test_a_panel_whose_cells_all_end_on_one_day_keeps_its_history():
    months = pd.date_range("2015-01-01", periods=96, freq="MS")
    panel = pd.MultiIndex.from_product([range(5), range(4), months], names=["user", "item", "date"]).to_frame(
        False
    )
    earlier, later = smc.split(panel, 0.25, by="time")
    assert (set(cells(earlier).values()), set(cells(later).values())) == ({72}, {24})
