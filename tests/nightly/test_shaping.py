import json

import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.matrix.trees import read_tree
from sparsemc.store.versions import current_version
from tests.samples import kinds, own_taste, tastes

LOG = tastes().sort_values("time")


def catalogue(count=84):
    items = kinds([f"g{k % 4}_{k // 4}" for k in range(count)], 4, "taste")
    return items.assign(title="The " + items.id.str.upper(), stock=(items.index % 5 > 0).astype(int))


def current(site, name):
    return site.home / json.loads((site.home / "current.json").read_text())[name]


def test_features_and_the_shape_of_lists_last_until_they_are_ended(site):
    site.write("0.csv", LOG[:1800])
    shaping = {"show": "title", "where": "stock=1", "max_per": "noise=3", "explain": 1, "similar": 2}
    site.night(col_features=catalogue(), **shaping)
    # A product that only the features had gets its first entries, after one that is new to both.
    site.write("1.csv", pd.concat([LOG[1800:], LOG[-2:].assign(item=["other", "g1_20"], user="u1")]))
    assert site.night().start == "warm"
    assert not site.night(**shaping, col_features=catalogue()).published
    top, in_stock = site.top(), set(catalogue().query("stock == 1").id)
    assert list(top.columns[5:]) == ["title", "because", "because_title"]
    assert (
        set(top.col)
        == set(smc.load(site.home).recommend(top=99)["col"].to_pylist()) & set(top.col)
        <= in_stock
    )
    assert set(top[top.col == "g1_20"].basis) == {"model"}
    assert own_taste(smc.load(site.home).recommend(top=3)) > 0.95
    assert pd.read_parquet(current(site, "similar")).groupby("to").size().eq(2).all()

    assert site.night(col_features=catalogue(88)).published
    assert smc.load(site.home).recommend("u2", allow=["g2_21"])["basis"].to_pylist() == ["features"]
    site.night(allow=["g0_1", "g0_2"], where="", explain=0, show="", max_per="", similar=0)
    assert set(site.top().col) == set(smc.load(site.home).recommend()["col"].to_pylist()) == {"g0_1", "g0_2"}
    site.night(allow="", col_features="")
    assert (site.top().shape, smc.load(site.home).col_features) == ((2000, 5), None)
    assert smc.verify(site.home).intact


def test_a_feature_that_is_not_there_stops_the_night_before_its_fit(site):
    site.write("0.csv", LOG)
    with pytest.raises(smc.InputError, match="no feature 'name'"):
        site.night(col_features=catalogue(), show="name")
    assert site.night(col_features=catalogue(), show="title").published


def test_a_filter_that_leaves_nothing_publishes_nothing(site):
    site.write("0.csv", LOG)
    with pytest.raises(smc.InputError, match="leave no column"):
        site.night(col_features=catalogue(), where="stock>5")


def test_an_id_that_only_other_nights_features_have_is_forgotten(site):
    site.write("0.csv", LOG)
    site.night(col_features=catalogue(82))
    site.night(col_features=catalogue(81))
    assert site.night(col_features=catalogue(83), forget=["g0_20", "g1_20", "g2_20"]).forgotten == 1
    assert "_20" not in "".join(texts_in(site.home))


def texts_in(home):
    """Yield all the text that the home's runs hold, unpacked."""
    for path in (home / "runs").rglob("*"):
        if path.suffix == ".parquet":
            yield pd.read_parquet(path).to_csv()
        elif path.suffix in (".json", ".html"):
            yield path.read_text()
        elif path.name == "model":
            tree = read_tree(current_version(path))
            yield " ".join(tree["row_ids"].to_list() + tree["col_ids"].to_list())


def test_forgetting_leaves_no_trace_in_features_reasons_or_the_report(site):
    users = kinds([f"u{k}" for k in range(300)], 4, "age").assign(
        email=[f"{k}@example.org" for k in range(300)]
    )
    features = {"col_features": catalogue(), "row_features": users}
    site.write("0.csv", LOG[:1900])
    site.night(**features, show="title", explain=3, similar=5)
    site.write("1.csv", LOG[1900:])
    site.night()
    examples = json.loads(current(site, "summary").read_text())["examples"]
    row = next(example["row"] for example in examples if len(example["row"]) == 4)
    col = next(line["col"] for example in examples for line in example["listed"] if len(line["col"]) == 5)
    traces = [row, f"{row[1:]}@", "u299", "299@", col, col.upper(), "g3_20", "G3_20"]
    assert all(trace in "".join(texts_in(site.home)) for trace in traces)
    site.night(forget=[row, "u299", col, "g3_20"])
    assert not [trace for trace in traces if trace in "".join(texts_in(site.home))]
    site.night(**features, retune=True)
    assert not [trace for trace in traces if trace in "".join(texts_in(site.home))]
