import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse.linalg
from sklearn.utils.estimator_checks import check_estimator

import sparsemc as smc
from tests.samples import cells, contents, plant, relative

PROBLEM, METHOD = plant(60, 12, 1, 0.7), ("--method", "hard-impute", "--rank", 1)
TABLE = pd.DataFrame(PROBLEM.observed.round(5), columns=[f"q, {k}" for k in range(12)])
TABLE.insert(0, "name", [f"{k:03}x" for k in range(60)])
TABLE["group"], TABLE["whole"] = "=a(", (1000 * PROBLEM.truth[:, 0]).astype(int)


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ",", "na_rep": "NA"}])
def test_a_wide_file_comes_back_filled(cli, tmp_path, style):
    TABLE.drop(columns="whole").to_csv("table.csv", index=False, **style)
    assert (
        cli("complete", "table.csv", "--wide", "--out", "out", *METHOD, "--json").json["table"]
        == "filled.csv"
    )
    before, after = (
        pd.read_csv(name, sep=style.get("sep", ","), dtype=str) for name in ("table.csv", "out/filled.csv")
    )
    assert after.mask(before.isna()).equals(before.assign(group="'=a("))
    numbers = pd.read_csv("out/filled.csv", sep=style.get("sep", ","), decimal=style.get("decimal", "."))
    assert relative(numbers.iloc[:, 1:13].to_numpy(float), PROBLEM.truth) < 1e-3
    TABLE.to_parquet("table.parquet")
    assert cli("complete", "table.parquet", "--wide", "--out", "out", "--overwrite", *METHOD).status == 0
    assert pd.read_parquet("out/filled.parquet").mask(TABLE.isna()).equals(TABLE)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "filled.parquet",
        "model",
        "report.html",
        "summary.json",
    ]
    before = contents(tmp_path / "out")
    assert (
        cli(
            "complete", "table.parquet", "--wide", "--out", "out", "--overwrite", "--method", "ranking"
        ).status
        == 2
    )
    assert contents(tmp_path / "out") == before
    (tmp_path / "out/filled.csv").write_text("mine")
    assert "left alone" in cli("complete", "table.csv", "--wide", "--out", "out", "--overwrite").err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5,,3\n,,\n,2,\n", {(1, "1"): 1.5, (1, "3"): 3, (3, "2"): 2}),
        ("a,b\n1,\n2,3\n", {(1, "a"): 1, (2, "a"): 2, (2, "b"): 3}),
        (",0,1\n7,1,\n8,,2\n", {("7", "0"): 1, ("8", "1"): 2}),
        ("Survey\ncountry,2019,2020\nfr,1,\nde,,2\n", {("fr", "2019"): 1, ("de", "2020"): 2}),
        ("ann,1,,3\nbob,2,,\n", {("ann", "2"): 1, ("ann", "4"): 3, ("bob", "2"): 2}),
        ('"a","b"\n"r1",1,NA\n"r2",2,3\n', {("r1", "a"): 1, ("r2", "a"): 2, ("r2", "b"): 3}),
        ("kind,a\ncat,1\ncat,2\n", {(1, "a"): 1, (2, "a"): 2}),
        ("ann,1,2,3\nbob,2,,1\n", "`header=True` or `header=False`"),
        ("a,name\n1,ann\n2,bob\n", {("ann", "a"): 1, ("bob", "a"): 2}),
        ("name,a\nann,1\n,\n", {("ann", "a"): 1}),
        ("name,a\nann,1\nTotal,1\n", "line 3: a row of totals"),
        ("country,code,2021,2020,\nAruba,ABW,1.5,,\n", {("Aruba", "2021"): 1.5}),
        ("sample,400.5,401\ns1,1,2\n", "`header=True` or `header=False`"),
        ("# a,b\n1,2\n", {(1, "a"): 1, (1, "b"): 2}),
        ("movie,a\nAlien,1\nHeat,\n1917,3\n", {("Alien", "a"): 1, ("1917", "a"): 3}),
        ("spend_per_customer,a\n1.5,\n", {(1, "spend_per_customer"): 1.5}),
        ("a,id\n1,7\n,\n", {("7", "a"): 1}),
        ("name a b\nann 1 2\nbob   3\n", "line 3: 2 of 3 fields"),
        ("id,a,a\n1,2,3\n", "two columns named"),
        ("id,a,b\n1,2,3\n2,oops,4\n", "line 3, column 'a': the value 'oops'"),
    ],
)
def test_wide_layouts(tmp_path, text, expected):
    (tmp_path / "table.csv").write_text(text)
    if isinstance(expected, str):
        with pytest.raises(smc.InputError, match=expected):
            smc.ingest(tmp_path / "table.csv", wide=True)
    else:
        assert cells(smc.ingest(tmp_path / "table.csv", wide=True)) == expected


def test_impute_returns_what_it_was_given():
    table = TABLE.drop(columns="whole").set_axis([5] * 60).assign(zero=0)
    filled = smc.impute(table, "hard-impute", rank=1)
    assert filled.mask(table.isna()).equals(table)
    assert relative(filled.iloc[:, 1:13].to_numpy(), PROBLEM.truth) < 1e-3
    for other in (pl.from_pandas(table), pa.Table.from_pandas(table, preserve_index=False)):
        found = smc.impute(other, "hard-impute", rank=1)
        assert (type(found), np.array_equal(found.to_pandas(), filled)) == (type(other), True)
    assert np.array_equal(smc.impute(PROBLEM.observed)[PROBLEM.mask], PROBLEM.observed[PROBLEM.mask])


def test_a_marker_for_blanks_works_in_an_array():
    marked = np.nan_to_num(PROBLEM.observed, nan=-999)
    assert cells(smc.ingest(marked, na_values=-999)) == cells(smc.ingest(PROBLEM.observed))
    assert relative(smc.impute(marked, "hard-impute", rank=1, na_values="-999"), PROBLEM.truth) < 1e-3


def test_the_imputer_passes_scikit_learns_checks():
    check_estimator(smc.Imputer(smc.methods.Bayes(widen=1), rank=1), on_skip=None)


def test_the_imputer_fills_new_rows():
    frame = TABLE.iloc[:, 1:13]
    filled = smc.Imputer().set_output(transform="pandas").fit(frame[:45]).transform(frame[45:])
    assert filled.mask(frame[45:].isna()).equals(frame[45:])
    assert relative(filled.to_numpy(), PROBLEM.truth[45:]) < 0.05


def test_a_store_as_a_scipy_operator(small_blocks):
    operator = smc.linear_operator(smc.ingest(PROBLEM.observed))
    expected = np.linalg.lstsq(PROBLEM.zero_filled, np.ones(60))[0]
    assert np.allclose(scipy.sparse.linalg.lsqr(operator, np.ones(60), atol=1e-12, btol=1e-12)[0], expected)
    assert np.allclose(operator.T @ np.eye(60), PROBLEM.zero_filled.T)


def test_results_describe_themselves():
    found, model = smc.diagnose(PROBLEM.observed), smc.fit(PROBLEM.observed, "projection", rank=1)
    assert "\nlambda normalised " in repr(found)
    assert repr(model).startswith("Model(projection, rank 1, 60 × 12")
    assert "<th>method</th>" in model._repr_html_()
    assert "&lt;b&gt;" in type(found)(col="<b>")._repr_html_()
