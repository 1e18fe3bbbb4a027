"""Types of event, and counts that add up to nothing."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from tests.samples import cells

LOG = pd.DataFrame(
    [
        ("a", "x", "view"),
        ("a", "x", "View"),
        ("a", "y", "add_to_cart"),
        ("b", "x", "purchase"),
        ("b", "x", "return"),
    ],
    columns=["user", "item", "event"],
)
USUAL = {("a", "x"): 2, ("a", "y"): 3, ("b", "x"): 0}


def tastes(**extra):
    """Each of 200 users buys from one group of items, and has the `extra` lines in the next group."""
    random = np.random.default_rng(0)

    def lines(shift):
        pairs = [
            (u, f"g{(u + shift) % 4}_{i}") for u in range(200) for i in random.choice(20, 8, replace=False)
        ]
        return pd.DataFrame(pairs, columns=["user", "item"])

    (name, (liked, *others)), other = next(iter(extra.items())), lines(1)
    return pd.concat([lines(0).assign(**{name: liked}), *(other.assign(**{name: one}) for one in others)])


def test_each_type_adds_its_weight():
    assert cells(smc.ingest(LOG)) == USUAL
    assert cells(smc.ingest(LOG, event_weights="view=0.5, RETURN=-1")) == {
        ("a", "x"): 1,
        ("a", "y"): 3,
        ("b", "x"): 7,
    }
    assert cells(smc.ingest(LOG, event=False)) == {("a", "x"): 2, ("a", "y"): 1, ("b", "x"): 2}
    assert cells(smc.ingest(LOG.assign(quantity=[1, 1, 2, 3, 1]))) == {
        ("a", "x"): 2,
        ("a", "y"): 6,
        ("b", "x"): 16,
    }


def test_an_unknown_type_stops_with_weights_that_work(cli, small_blocks):
    log = pd.concat([LOG.replace("View", "quick look"), *[LOG] * 300, LOG.replace("View", "zoom")])
    log.to_csv("log.csv", index=False)
    stopped = cli("ingest", "log.csv", "--store", "store")
    assert (stopped.status, "'quick look', 'zoom'" in stopped.err) == (2, True)
    ready = shlex.split(re.search("--event-weights '.*?'", stopped.err)[0])
    assert cli("ingest", "log.csv", "--store", "store", *ready).status == 0
    assert cells(smc.open("store")) == {cell: 302 * weight for cell, weight in USUAL.items()}


@pytest.mark.parametrize("weights", ["view", "view=much", "view=1,cart", "view=nan", {}])
def test_bad_weights_are_refused(weights):
    with pytest.raises(smc.InputError, match="`event_weights` must be like"):
        smc.ingest(LOG, event_weights=weights)


def test_weights_change_without_the_files(tmp_path):
    smc.ingest(LOG, tmp_path / "store")
    changed = USUAL | {("b", "x"): 8}
    train, test = smc.split(tmp_path / "store", event_weights={"return": 0})
    assert cells(train) | cells(test) == changed
    assert cells(smc.open(tmp_path / "store")) == USUAL
    smc.ingest(LOG[:1], tmp_path / "store", event_weights={"return": 0})
    assert cells(smc.ingest(LOG[3:], tmp_path / "store")) == {("a", "x"): 3, ("a", "y"): 3, ("b", "x"): 16}


def test_a_home_keeps_its_weights_and_rolls_them_back(site):
    site.write("1.csv", LOG)
    site.night()
    (site.logs / "1.csv").unlink()
    assert site.night(event_weights="view=5").published
    site.write("2.csv", LOG[:1].assign(user="c"))
    site.night()
    assert site.cells() == USUAL | {("a", "x"): 10, ("c", "x"): 5}
    smc.rollback(site.home, to=1)
    assert (site.night().published, site.cells()) == (False, USUAL)
    site.night(accept="2.csv", forget=["b"])
    assert site.cells() == {("a", "x"): 2, ("a", "y"): 3, ("c", "x"): 1}


def test_a_new_type_stops_one_night_only(site):
    site.write("1.csv", LOG)
    site.night()
    site.write("2.csv", "user,item,event\nc,x,zoom\n")
    with pytest.raises(smc.InputError, match="`event_weights="):
        site.night()
    site.night(event_weights="zoom=2")
    assert site.cells() == USUAL | {("c", "x"): 2}


def test_a_store_made_without_types_goes_on_without_them(tmp_path):
    smc.ingest(LOG, tmp_path / "store", event=False)
    assert cells(smc.ingest(LOG[2:3], tmp_path / "store"))[("a", "y")] == 2


@pytest.mark.parametrize("method", ["auto", "implicit-als"])
@pytest.mark.parametrize(
    "extra", [{"event": ["purchase", "dislike"]}, {"quantity": [1, 2, -2]}, {"clicks": [1, 0]}]
)
def test_a_cell_that_adds_up_to_nothing_is_seen_and_not_liked(extra, method):
    log = tastes(**extra)
    model = smc.fit(log, method, rank=4, **({} if method == "auto" else {"penalty": 1.0, "alpha": 3.0}))
    for lists in (model.recommend(top=5).to_pandas(), model.fold_in(log).recommend(top=5).to_pandas()):
        assert (lists.col.str[1].astype(int) == lists.row % 4).mean() > 0.99
    everything = model.recommend([0], top=80)["col"].to_pylist()
    assert set(everything).isdisjoint(log.item[log.user == 0])
    unliked = log[1600:].assign(user=lambda log: (log.user + 1) % 200)
    assert smc.evaluate(model, unliked).ranked_rows == 0


def test_a_store_that_is_read_as_input_keeps_its_types(tmp_path):
    store = smc.ingest(LOG, event_weights="view=2")
    smc.ingest(store, tmp_path / "copy")
    assert cells(smc.ingest(LOG[2:3], tmp_path / "copy")) == USUAL | {("a", "x"): 4, ("a", "y"): 6}
    assert cells(smc.ingest(store, event_weights="return=0"))[("b", "x")] == 8
    with pytest.raises(smc.InputError, match="To treat them alike, pass `event_weights="):
        smc.ingest(LOG, tmp_path / "copy", event=False)


def test_verify_reads_the_types(tmp_path):
    smc.ingest(LOG, tmp_path / "store")
    next((tmp_path / "store").glob("segments/*/event/c/0")).write_bytes(b"spoiled")
    with pytest.raises(smc.DamagedError, match="event"):
        smc.verify(tmp_path / "store")
