import logging

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import datasets
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import sparsemc as smc
from sparsemc.solvers.mixtures import Mixture
from tests.samples import plant


@given(st.integers(1, 6), st.integers(1, 3), st.integers(0, 99))
def test_conditionals_are_those_of_the_textbook(cols, components, seed):
    random = np.random.default_rng(seed)
    roots, shares = random.normal(size=(components, cols, cols + 2)), random.dirichlet(np.ones(components))
    mixture = Mixture(shares, random.normal(size=(components, cols)), roots @ roots.transpose(0, 2, 1))
    row = np.where(random.random(cols) < 0.5, np.nan, random.normal(size=cols))
    found, blank, densities = mixture.given(row[None]), np.isnan(row), []
    moments = mixture.moments(row[None], np.full(1, 2.0))
    for k, (mean, covariance) in enumerate(zip(mixture.means, mixture.covariances, strict=True)):
        known, across = covariance[np.ix_(~blank, ~blank)], covariance[np.ix_(blank, ~blank)]
        spread = covariance[np.ix_(blank, blank)] - across @ np.linalg.solve(known, across.T)
        assert np.allclose(
            found.filled[k, 0, blank], mean[blank] + across @ np.linalg.solve(known, (row - mean)[~blank])
        )
        assert np.allclose(found.variances[k, 0, blank], np.diag(spread))
        expected = np.outer(*[np.append(found.filled[k, 0], 1)] * 2)
        expected[np.ix_(blank, blank)] += spread
        assert np.allclose(moments[k], 2 * found.chances[k, 0] * expected, atol=1e-4)
        densities.append(
            1 if blank.all() else stats.multivariate_normal(mean[~blank], known).pdf(row[~blank])
        )
    assert np.allclose(found.chances[:, 0], shares * densities / (shares @ densities))


def masked(table, seed=0):
    return np.where(np.random.default_rng(seed).random(table.shape) < 0.2, np.nan, table)


@pytest.mark.filterwarnings("ignore:.IterativeImputer. Early stopping")
@pytest.mark.parametrize("name", ["diabetes", "wine"])
def test_real_tables_are_filled_better_than_by_chained_regressions(name):
    table = getattr(datasets, f"load_{name}")().data
    gappy, (filled, low, high) = masked(table), smc.impute(masked(table), intervals=True)
    theirs = IterativeImputer(random_state=0).fit_transform(gappy)
    assert np.linalg.norm((filled - table) / table.std(0)) < 0.99 * np.linalg.norm(
        (theirs - table) / table.std(0)
    )
    assert 0.85 < np.mean(((low <= table) & (table <= high))[np.isnan(gappy)]) < 0.95


def test_auto_leaves_a_wide_table_of_low_rank_to_bayes():
    assert smc.fit(plant(100, 80, 2, 0.3, noise=0.1).observed).method == "bayes"
    assert smc.fit(masked(datasets.load_wine().data)).method == "copula"


def clients(count=600):
    random = np.random.default_rng(0)
    wealth = random.normal(size=count)
    frame = pd.DataFrame(
        {
            "name": [f"n{k}" for k in range(count)],
            "income": np.exp(wealth + 0.2 * random.normal(size=count)).astype(np.float32),
            "debt": np.exp(-2 * wealth + 0.3 * random.normal(size=count)),
            "owns": (wealth + 0.3 * random.normal(size=count) > 0).astype(float),
            "rooms": pd.array(np.rint(3 + wealth).clip(1, 6), "Int64"),
            "is_rich": pd.array(wealth > 0.5, "boolean"),
            "area": pd.cut(wealth, [-9, -0.5, 0.5, 9], labels=["east", "west", "hill"]).astype(object),
            "grade": pd.cut(wealth, [-9, -1, 1, 9], labels=["c", "b", "a"]),
        },
        index=pd.Index(range(count, 0, -1), name="client"),
    )
    return frame, frame.mask(random.random(frame.shape) < 0.15)


def test_a_table_keeps_its_types_and_gets_what_it_could_hold():
    truth, table = clients()
    filled, low, high = smc.impute(table, intervals=True)
    for one in (filled, low, high):
        assert one.dtypes.equals(table.dtypes)
        assert one.mask(table.isna()).equals(table)
        assert one.drop(columns="name").notna().all(axis=None)
        assert (one.debt.min() > 0, one.owns.between(0, 1).all(), one.rooms.between(1, 6).all()) == (
            True,
        ) * 3
    assert filled.name.equals(table.name)
    assert all(
        (low[name] <= filled[name]).all() and (filled[name] <= high[name]).all()
        for name in ("debt", "rooms", "grade")
    )
    for name in ("area", "is_rich", "grade"):
        assert (filled[name] == truth[name])[table[name].isna()].mean() > 0.8
    stated = smc.impute(table, types={"owns": "binary"}, exclude=["debt"])
    assert (set(stated.owns), stated.debt.equals(table.debt)) == ({0, 1}, True)


@pytest.mark.parametrize(
    "kind", [pl.from_pandas, lambda frame: pa.Table.from_pandas(frame, preserve_index=False)]
)
def test_arrow_and_polars_tables_keep_their_types(kind):
    table = kind(clients()[1].drop(columns="name"))
    filled = smc.impute(table)
    assert filled.schema == table.schema
    assert filled.to_pandas().notna().all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": {"dept": "real"}}, "no column 'dept'"),
        ({"types": {"debt": "count"}}, "must be real, positive"),
        ({"types": {"debt": "binary"}}, "is not binary"),
        ({"types": {"area": "ordinal"}}, "in no order"),
        ({"draws": 2, "intervals": True}, "does not go with"),
        ({"draws": 2, "method": "als"}, "Only copula"),
    ],
)
def test_a_mistaken_option_is_refused(options, message):
    with pytest.raises(smc.InputError, match=message):
        smc.impute(clients()[1], **options)


def test_draws_are_values_that_a_column_has_and_differ():
    table = clients(200)[1]
    first, second = smc.impute(table, draws=2)
    assert first.mask(table.isna()).equals(table)
    assert (set(first.owns), first.debt.min() > 0, first.equals(second)) == ({0, 1}, True, False)
    assert smc.impute(table, draws=2)[1].equals(second)


def test_rubins_interval_covers_where_blanks_depend_on_another_column():
    random, covered, trials = np.random.default_rng(0), 0, 20
    for _ in range(trials):
        table = random.multivariate_normal(np.zeros(3), 0.6 + 0.4 * np.eye(3), 200)
        table[(table[:, 0] > 0) & (random.random(200) < 0.7), 1] = np.nan
        method = smc.methods.Copula().untuned()
        columns = np.array([one[:, 1] for one in smc.impute(table, method, draws=10)])
        within, between = columns.var(axis=1, ddof=1).mean() / 200, 1.1 * columns.mean(axis=1).var(ddof=1)
        half = stats.t.ppf(0.975, 9 * (1 + within / between) ** 2) * np.sqrt(within + between)
        covered += abs(columns.mean()) < half
    assert covered >= 0.85 * trials


def test_a_line_is_followed_in_new_rows():
    x = np.random.default_rng(0).normal(10, 3, 200)
    imputer = smc.Imputer().fit(np.column_stack([x, 2 * x + np.random.default_rng(1).normal(0, 0.05, 200)]))
    assert imputer.transform([[15, np.nan], [25, np.nan]])[:, 1] == pytest.approx([30, 50], rel=0.02)


def test_blanks_in_one_column_are_as_well_filled_as_by_its_regression():
    random = np.random.default_rng(0)
    others = random.normal(size=(500, 8))
    target = others @ random.normal(size=8) * 10 + random.normal(0, 5, 500)
    filled = smc.impute(np.column_stack([others, np.where(np.arange(500) < 100, np.nan, target)]))[:100, -1]
    regressed = others[:100] @ np.linalg.lstsq(others[100:], target[100:])[0]
    assert np.linalg.norm(filled - target[:100]) < 1.02 * np.linalg.norm(regressed - target[:100])


def test_an_index_is_no_variable_and_an_empty_column_is_named(tmp_path, caplog):
    frame = pd.DataFrame(
        {"a": [1.0, 2, np.nan], "b": [2.0, 4, 6]}, index=pd.Index([2001, 2002, 2003], name="year")
    )
    frame.to_parquet(tmp_path / "table.parquet")
    frame.rename_axis("rownames").to_csv(tmp_path / "table.csv")
    for source in (frame, tmp_path / "table.parquet", tmp_path / "table.csv"):
        data = smc.ingest(source, wide=True)
        assert (data.col_ids.to_list(), int(data.row_ids.to_list()[0])) == (["a", "b"], 2001)
    with caplog.at_level(logging.WARNING):
        smc.impute(frame.assign(lost=np.nan))
    assert (
        "Nothing is known of the columns with no values, so their fills mean nothing: 'lost'" in caplog.text
    )


def test_an_interval_that_reaches_a_limit_ends_exactly_there():
    table = datasets.load_diabetes().data
    _, low, high = smc.impute(masked(table), intervals=True)
    for ends, limit in ((low[:, 1], table[:, 1].min()), (high[:, 1], table[:, 1].max())):
        assert set(ends[np.isclose(ends, limit, rtol=1e-12, atol=0)]) == {limit}
