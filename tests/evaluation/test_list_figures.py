"""The figures for lists against their definitions, for a model and for another tool."""

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from tests.samples import DAY, REPOSITORY, START, cells, shop, tastes


@pytest.mark.parametrize("include_seen", [False, True])
def test_any_lists_are_judged_by_the_definitions(small_blocks, include_seen):
    log = tastes().drop(columns="time")
    train, test = log[log.index % 5 > 0], pd.concat([log[::5], log[1::50]])
    model = smc.fit(train)
    lists = model.recommend(top=7, include_seen=include_seen).to_pandas()
    wanted = test.groupby("user").item.agg(set)
    wanted = wanted if include_seen else wanted - train.groupby("user").item.agg(set)
    best, discounts = lists[lists["rank"] <= 4], 1 / np.log2(np.arange(2, 6))
    gains = [
        own.isin(wanted[row]) @ discounts / discounts[: len(wanted[row])].sum()
        for row, own in best.groupby("row").col
    ]
    percentiles = 100 * (train.item.value_counts().rank() - 0.5) / 80
    expected = {
        "ndcg": np.mean(gains),
        "ndcg_se": np.std(gains, ddof=1) / np.sqrt(200),
        "catalogue_coverage": best.col.nunique() / 80,
        "popularity_percentile": percentiles[best.col].mean(),
    }
    own = smc.evaluate(model, test, top=4, include_seen=include_seen)
    other = smc.evaluate(
        test, lists=lists.sample(frac=1, random_state=0), train=train, top=4, include_seen=include_seen
    )
    for found in (own, other):
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert other.baseline_ndcg == own.baseline_ndcg


def test_lists_on_the_command_line(cli):
    log = tastes()
    log[log.index % 5 > 0].to_csv("train.csv", index=False)
    log[::5].to_csv("test.csv", index=False)
    perfect = log[:1000:5].assign(rank=lambda log: log.groupby("user").cumcount())[["user", "rank", "item"]]
    perfect.to_csv("lists.csv", index=False)
    found = cli("evaluate", "--lists", "lists.csv", "--train", "train.csv", "test.csv", "--json").json
    assert (found["ndcg"], found["unlisted_rows"]) == (0.5, 100)
    assert 0 < found["recent_ndcg"] < 0.2
    perfect.assign(item="x" + perfect.item).to_csv("lists.csv", index=False)
    assert (
        "Check their ids" in cli("evaluate", "--lists", "lists.csv", "--train", "train.csv", "test.csv").err
    )
    assert "go together" in cli("evaluate", "--lists", "lists.csv", "test.csv").err


def test_each_rows_last_moment_is_held_out_unless_it_is_the_only_one(small_blocks):
    lines = [
        ("a", "x", 1),
        ("a", "y", 2),
        ("a", "x", 3),
        ("a", "z", 3),
        ("b", "x", 4),
        ("b", "y", 4),
        ("c", "z", 9),
        ("c", "y", 5),
    ]
    log = pd.DataFrame(lines, columns=["user", "item", "time"]).assign(
        time=lambda log: START + DAY * log.time
    )
    train, test = smc.split(log, by="last")
    assert cells(test) == {("a", "x"): 1, ("a", "z"): 1, ("c", "z"): 1}
    assert cells(train) == {("a", "x"): 1, ("a", "y"): 1, ("b", "x"): 1, ("b", "y"): 1, ("c", "y"): 1}
    assert cells(smc.split(train, by="last")[1]) == {("a", "y"): 1}


def test_a_split_at_a_time():
    log = shop().drop(columns="event")
    moment = log.time[5000]
    for at in (moment, str(moment), moment.timestamp()):
        assert sum(cells(smc.split(log, at=at)[0]).values()) == (log.time < moment).sum()
    for options, message in (
        ({"at": "soon"}, "must be a time"),
        ({"at": "2030-01-01"}, "No line is at or after"),
    ):
        with pytest.raises(smc.InputError, match=message):
            smc.split(log, **options)


@pytest.mark.parametrize("split", ["time", "last"])
def test_values_are_tuned_on_the_split_asked_for(split):
    log = tastes().assign(rating=lambda log: 1 + log.time % 5)
    assert (
        smc.fit(log, "bayes", rank=2, split=split).options["widen"]
        != smc.fit(log, "bayes", rank=2).options["widen"]
    )
    with pytest.raises(smc.InputError, match="needs times"):
        smc.fit(log.drop(columns="time"), split=split)


def test_split_files_keep_the_types_of_event_and_lists_are_judged_by_them(cli):
    shop()[:4000].to_csv("shop.csv", index=False)
    assert cli("split", "shop.csv", "--by", "time", "--train", "train.csv", "--test", "test.csv").status == 0
    lines = pd.concat(map(pd.read_csv, ("train.csv", "test.csv")))
    assert (
        lines.value_counts(["row", "col", "event"]).to_dict()
        == shop()[:4000].value_counts(["customer", "product", "event"]).to_dict()
    )
    model = smc.fit("train.csv", seen="purchase")
    lists = model.recommend().to_pandas()
    own, other = (
        smc.evaluate(model, "test.csv"),
        smc.evaluate("test.csv", lists=lists, train="train.csv", seen="purchase"),
    )
    assert (other.ndcg, other.baseline_ndcg) == (own.ndcg, own.baseline_ndcg)
    with pytest.raises(smc.InputError, match="was given before"):
        smc.evaluate("test.csv", lists=pd.concat([lists, lists[:1].assign(rank=11)]), train="train.csv")


@pytest.mark.parametrize("by", ["time", "last"])
def test_a_split_that_leaves_nothing_to_test_on_is_refused(by):
    with pytest.raises(smc.InputError, match="none to test on"):
        smc.split(tastes().assign(time=START), by=by)


def test_lists_from_ratings_are_judged_on_the_high_ones_too():
    log = pd.read_csv(REPOSITORY / "datasets/sample.csv")
    train, test = log[log.index % 5 > 0], log[log.index % 5 == 0]
    model = smc.fit(train)
    high = test[test.value > train.value.mean()]
    hits = model.recommend().to_pandas().merge(high)
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits.row).sum()
    ideal = high.groupby("row").size().map(lambda count: np.sum(1 / np.log2(np.arange(min(count, 10)) + 2)))
    found = smc.evaluate(model, test)
    assert (found.high_ndcg, found.high_rows) == (pytest.approx((gains / ideal).fillna(0).mean()), len(ideal))
