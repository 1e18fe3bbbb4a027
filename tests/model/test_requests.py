import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.matrix import block
from tests.samples import REPOSITORY, described_shop, plant, products, shop, shop_model, tastes

ROWS = [f"c{k:04}" for k in range(40)]


def everything(model, **options):
    """Return whole lists, with the features beside them."""
    lists = model.recommend(ROWS, top=1000, **options).to_pandas()
    return lists.merge(products(), left_on="col", right_on="product", how="left")


def pairs(lists):
    lists = lists if isinstance(lists, pd.DataFrame) else lists.to_pandas()
    return list(zip(lists.row, lists.col, strict=True))


def rated(method="auto", **options):
    log = tastes().drop(columns="time").assign(rating=np.random.default_rng(0).integers(1, 6, 2000))
    names = [f"g{k % 4}_{k // 4}" for k in range(88)]
    features = pd.DataFrame({"item": names, "taste": [name[:2] for name in names]})
    return smc.fit(
        log.assign(rating=log.rating + 2 * log.item.str.startswith("g1")),
        method,
        col_features=features,
        **options,
    )


def test_a_request_from_any_thread_is_as_in_a_batch():
    model = smc.fit(shop()[:5000])

    def ask(row):
        return model.recommend(row), model.recommend(given=["Nordic kettle"]), model.similar("Nordic kettle")

    rows = model.row_ids.to_list()[:50]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(ask, rows * 4))
    assert [line for own, *_ in answers for line in own.to_pylist()] == model.recommend(rows).to_pylist() * 4
    assert all(answer[1:] == answers[0][1:] for answer in answers)


def test_a_warm_request_makes_no_pass(monkeypatch):
    model, visit = shop_model(), ["Nordic kettle"]
    first = model.recommend("c0007"), model.recommend(given=visit), model.similar(visit)
    monkeypatch.setattr("sparsemc.matrix.passes._run", None)
    assert (model.recommend("c0007"), model.recommend(given=visit), model.similar(visit)) == first


@pytest.mark.parametrize("has_room", [True, False])
def test_loading_reads_no_row_and_outlives_the_folder(small_blocks, tmp_path, monkeypatch, has_room):
    fitted = smc.fit(plant().observed, "als", rank=3, penalty=1)
    fitted.save(tmp_path / "model")
    reads, read = [], block.StoredBlock.read
    monkeypatch.setattr(block.StoredBlock, "read", lambda self: reads.append(self.index) or read(self))
    monkeypatch.setattr("sparsemc.matrix.trees._SMALL", 0)
    monkeypatch.setattr("sparsemc.store.mapping._WORTH_A_MAP", 1)
    if not has_room:
        monkeypatch.setattr("sparsemc.execution.memory._STATE_SHARE", 0)
    model = smc.load(tmp_path / "model")
    shutil.rmtree(tmp_path / "model")
    assert model.recommend(0) == fitted.recommend(0)
    assert reads == [0]
    assert model.recommend() == fitted.recommend()


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("department=tea", "department == 'tea'"),
        (
            {"department": ["Tea", "dog"], "style": "Nordic"},
            "department in ('tea', 'dog') and style == 'Nordic'",
        ),
        (["price<5", "style != Rustic"], "price < 5 and style != 'Rustic'"),
        (["department=bath", "style=Deluxe"], "department == 'bath' and style == 'Deluxe'"),
    ],
)
@pytest.mark.parametrize("offer", [{}, {"include_seen": True}, {"only_seen": True}])
def test_filters_come_before_selection(where, query, offer):
    expected = everything(described_shop(), **offer).query(query).groupby("row").head(4)
    assert pairs(described_shop().recommend(ROWS, top=4, where=where, **offer)) == pairs(expected)


@pytest.mark.parametrize("caps", [{"department": 1}, {"department": 3, "style": 2}, {"style": 1}])
def test_caps_keep_the_best_that_have_room(caps):
    expected = []
    for _, own in everything(described_shop()).groupby("row"):
        kept = []
        for line in own.to_dict("records"):
            if len(kept) < 8 and all(
                sum(k[name] == line[name] for k in kept) < most for name, most in caps.items()
            ):
                kept.append(line)
        expected += [(line["row"], line["col"]) for line in kept]
    assert pairs(described_shop().recommend(ROWS, top=8, max_per=caps)) == expected


def test_long_codes_are_matched_exactly_and_caps_in_any_case():
    names = [f"g{k % 4}_{k // 4}" for k in range(80)]
    table = pd.DataFrame(
        {"item": names, "code": [str(10**17 + k) for k in range(80)], "brand": ["acme", "ACME"] * 40}
    )
    model = smc.fit(tastes(), col_features=table)
    assert model.recommend("new", where={"code": table.code[3:4]})["col"].to_pylist() == names[3:4]
    assert len(model.recommend("u1", max_per="brand=1")) == 1


def test_lists_in_a_cell_are_matched_and_capped_by_item():
    names = [f"g{k % 4}_{k // 4}" for k in range(80)]
    tags = [f"all|{'odd' if k % 3 else 'third'}" for k in range(80)]
    model = smc.fit(tastes(), col_features=pd.DataFrame({"item": names, "tags": tags}))
    assert set(model.recommend("u1", where="tags=third", show="tags")["tags"].to_pylist()) == {"all|third"}
    assert len(model.recommend("u1", max_per="tags=3")) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"show": "colour"}, "They have department, style, price"),
        ({"where": "department=teas"}, "The nearest is 'tea'"),
        ({"where": "department=tea|cofee"}, "The nearest is 'coffee'"),
        ({"where": "tea"}, "must be like"),
        ({"where": "style>3"}, "compares numbers"),
        ({"max_per": "style=0"}, "1 or more"),
    ],
)
def test_a_mistaken_filter_is_refused(options, message):
    with pytest.raises(smc.InputError, match=message):
        described_shop().recommend("c0001", **options)
    with pytest.raises(smc.InputError, match=r"col.features|must be like"):
        shop_model().recommend("c0001", **options)


@pytest.mark.parametrize("case", ["blend", "visitor", "ratings", "by value", "implicit-als"])
def test_the_parts_add_up_and_the_largest_are_the_reasons(case, monkeypatch):
    monkeypatch.setattr("sparsemc.serving.reasons._RUN_NUMBERS", 300)
    model, row, options = {
        "blend": lambda: (described_shop(), "c0003", {}),
        "visitor": lambda: (
            described_shop(),
            None,
            {"given": ["Nordic kettle", "Rustic whisk", "Classic tent"]},
        ),
        "ratings": lambda: (rated(), "u1", {}),
        "by value": lambda: (rated("bayes", rank=3), "u1", {"by": "value"}),
        "implicit-als": lambda: (smc.fit(tastes(), "implicit-als", rank=4), "u1", {}),
    }[case]()
    repeats = {"include_seen": True} if case == "blend" else {}
    lines = model.recommend(row, top=6, explain=2, **options, **repeats).to_pylist()
    assert all(line["because"] for line in lines[:2]) or case == "by value"
    for line in lines:
        parts = model.explain(row, line["col"], **options).to_pandas()
        assert parts.amount.sum() == pytest.approx(line["score"], rel=1e-3)
        assert line["because"] == parts.query("part == 'entry' and amount > 0").col.tolist()[:2]
        assert "prior" not in set(parts.part) or case in ("by value", "implicit-als")


def test_a_reason_is_of_the_listed_columns_own_taste():
    lines = smc.fit(tastes()).recommend(given=["g0_1", "g3_1"], top=20, explain=1).to_pylist()
    assert {line["col"][:2] for line in lines} == {"g0", "g3"}
    assert all(line["because"] == [line["col"][:2] + "_1"] for line in lines)


def test_all_columns_get_their_similar_ones():
    model = described_shop()
    lists = model.similar(all=True, top=3, show="department").to_pandas()
    assert lists.to.nunique() == len(products())
    assert (
        lists[lists.to == "Nordic teapot"].col.tolist()
        == model.similar("Nordic teapot", 3)["col"].to_pylist()
    )
    new = lists[lists.to.str.contains("mini")]
    assert (
        np.mean(new.department.to_numpy() == products().set_index("product").department[new.to].to_numpy())
        > 0.8
    )
    with pytest.raises(smc.InputError, match="or `all`"):
        model.similar()


def test_titles_stay_text_in_csv(tmp_path):
    names = [f"g{k % 4}_{k // 4}" for k in range(80)]
    titles = [f"{start}{k}" for k in range(16) for start in ("=", "+1+", "-2+", "@A", 'say "a", ')]
    model = smc.fit(tastes(), col_features=pd.DataFrame({"item": names, "title": titles}))
    smc.recommend(model, tmp_path / "top.csv", show="title", explain=2)
    lists, exact = pd.read_csv(tmp_path / "top.csv"), model.recommend(show="title", explain=2).to_pandas()
    assert not lists.title.str.match(r"[=+\-@]").any()
    assert not lists.because_title.str.match(r"[=+\-@]").any()
    assert lists.title.str.removeprefix("'").tolist() == exact.title.tolist()
    assert lists.because.str.split("|").tolist() == list(map(list, exact.because))


def follows():
    random = np.random.default_rng(0)
    lines = [
        (f"p{k}", f"p{k // 20 * 20 + (k + d) % 20}")
        for k in range(200)
        for d in random.choice(range(1, 20), 9, False)
    ]
    return smc.fit(pd.DataFrame(lines, columns=["user", "item"]))


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smc.fit(shop()[:6000], seen="purchase", col_features=products()),
        rated,
        lambda: rated("als", rank=3),
        follows,
        lambda: smc.fit(pd.DataFrame({"user": range(300), "item": np.arange(300) ** 2 % 23})),
    ],
)
def test_the_manuals_sql_reproduces_the_lists(fit, tmp_path, monkeypatch):
    duckdb, model = pytest.importorskip("duckdb"), fit()
    smc.export(model, tmp_path, ranking=True)
    monkeypatch.chdir(tmp_path)
    (sql,) = re.findall(r"```sql\n(.*?)```", (REPOSITORY / "docs/serving.md").read_text(), re.DOTALL)
    theirs = duckdb.sql(sql).df().sort_values(["row", "rank"], ignore_index=True)
    ours = model.recommend().to_pandas().sort_values(["row", "rank"], ignore_index=True)
    assert np.allclose(theirs.score, ours.score, rtol=1e-3, atol=1e-5)
    # Rounding may swap columns that all but tie, so each of theirs is looked up in our whole lists.
    found = theirs.merge(model.recommend(top=1000).to_pandas(), on=["row", "col"], how="left")
    assert np.allclose(found.score_x, found.score_y, rtol=1e-3, atol=1e-5)
