"""Numbers that would pass for values: placeholders among ratings, and places in a basket."""

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc

RANDOM = np.random.default_rng(0)
LINES = 4000


def log(values):
    return pd.DataFrame({"user": np.arange(LINES) // 40, "item": np.arange(LINES) % 40, "rating": values})


def among(scale, others):
    values = RANDOM.choice(np.asarray(scale, float), LINES)
    for value, share in others.items():
        values[RANDOM.choice(LINES, round(share * LINES), replace=False)] = value
    return values


@pytest.mark.parametrize(
    ("scale", "placeholders"),
    [
        (range(1, 6), {255: 0.005}),
        (range(1, 6), {255: 0.1}),
        (range(1, 6), {-1: 0.1}),
        (range(1, 6), {99: 0.6}),
        (range(1, 6), {-9: 0.01, 9: 0.01}),
        (np.arange(1, 11) / 2, {-1: 0.001}),
        (range(1, 11), {-1: 0.2}),
        (range(101), {999: 0.02}),
        ((0, 1), {255: 0.02}),
    ],
    ids=str,
)
def test_a_value_apart_from_a_scale_is_a_stop_whose_advice_drops_it(cli, scale, placeholders):
    log(values := among(scale, placeholders)).to_csv("log.csv", index=False)
    advice = " ".join(f"--na-values {value}" for value in sorted(placeholders))
    stopped = cli("ingest", "log.csv", "--store", "store")
    assert (stopped.status, advice in stopped.err) == (2, True)
    entries = cli("ingest", "log.csv", "--store", "store", "--json", *advice.split()).json["entries"]
    assert entries == np.isin(values, scale).sum()
    assert smc.ingest("log.csv", kind="values").entries == LINES


@pytest.mark.parametrize(
    "values",
    [
        among((-1, 1), {}),
        among((-1, 0, 1), {}),
        among((-2, -1, 1, 2), {}),
        among((1, 2, 3, 5), {}),
        among((1, 2, 3, 5, 8, 13), {}),
        among((0, 25, 50, 75, 100), {}),
        among(range(6), {-1: 0.1}),
        among(np.arange(1, 11) / 2, {3.7: 0.01}),
        np.append(RANDOM.geometric(0.5, LINES - 1), 60),
        RANDOM.normal(size=LINES),
    ],
)
def test_uneven_scales_and_long_tails_have_no_placeholder(values):
    assert smc.ingest(log(values)).entries == LINES


def test_placeholders_in_one_file_of_many_are_found(tmp_path):
    log(among(range(1, 6), {})).to_parquet(tmp_path / "a.parquet")
    log(among(range(1, 6), {255: 0.001})).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(smc.InputError, match="na_values=255"):
        smc.ingest(tmp_path)


@pytest.mark.parametrize("name", ["add_to_cart_order", "nth"])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_place_in_a_basket_is_not_taken_for_the_value(name, is_sorted):
    sizes = RANDOM.integers(1, 15, 300)
    orders = np.repeat(np.arange(300), sizes)
    baskets = pd.DataFrame({"order_id": orders, "product_id": RANDOM.integers(500, size=len(orders))})
    baskets[name] = np.concatenate([np.arange(size) + 1 for size in sizes])
    baskets["reordered"] = orders % 2
    with pytest.raises(smc.InputError, match="value=False"):
        smc.ingest(baskets if is_sorted else baskets.sort_values(["order_id", "product_id"]))
