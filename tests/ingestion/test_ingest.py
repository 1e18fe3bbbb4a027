import gzip
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsemc as smc
from tests.samples import cells, contents, plant


def log(*lines, names=("user", "item", "rating", "timestamp")):
    return pd.DataFrame(lines, columns=names[: len(lines[0])])


line = st.tuples(st.integers(0, 12), st.sampled_from("abcde"), st.integers(-4, 4), st.integers(0, 3))


@settings(max_examples=15)
@given(
    st.lists(st.lists(line, min_size=1, max_size=30), min_size=1, max_size=3),
    st.sampled_from(["last", "sum", "mean"]),
)
def test_appends_match_a_dictionary(tmp_path_factory, small_blocks, parts, rule):
    store, history = tmp_path_factory.mktemp("store"), defaultdict(list)
    for part in parts:
        data = smc.ingest(log(*part), store, duplicates=rule, kind="values")
        for row, col, value, time in part:
            history[row, col].append((time, value))
    resolve = {"last": lambda values: values[-1], "sum": sum, "mean": np.mean}[rule]
    expected = {
        cell: resolve([v for _, v in sorted(seen, key=lambda pair: pair[0])])
        for cell, seen in history.items()
    }
    assert cells(smc.open(store)) == pytest.approx(expected)
    assert data.summary()["duplicates"] == sum(map(len, parts)) - len(expected)
    assert data.summary()["snapshot"] == len(parts)


def test_an_append_keeps_positions_and_untouched_blocks_and_spares_readers(tmp_path, small_blocks):
    first = smc.ingest(plant().observed, tmp_path)
    before = cells(smc.open(tmp_path))
    second = smc.ingest(log((500, 900, 1.0), (0, 0, 9.0)), tmp_path)
    assert second.row_ids.to_list() == [*range(120), 500]
    assert cells(second) == before | {(500, 900): 1, (0, 0): 9}
    assert cells(first) == before
    assert len(set(first.snapshot.blocks) & set(second.snapshot.blocks)) >= 2


def test_a_bad_line_leaves_the_store_as_it_was(tmp_path, small_blocks):
    good = plant().write_csv(tmp_path / "good.csv")
    (tmp_path / "bad.csv").write_text("user,item,rating\na,b,oops\n")
    with pytest.raises(smc.InputError):
        smc.ingest([good, tmp_path / "bad.csv"], tmp_path / "new" / "store")
    assert not (tmp_path / "new").exists()
    smc.ingest(good, tmp_path / "store")
    before = contents(tmp_path / "store")
    with pytest.raises(smc.InputError, match=r"bad\.csv, line 2"):
        smc.ingest([good, tmp_path / "bad.csv"], tmp_path / "store")
    assert contents(tmp_path / "store") == before


def test_the_error_rule_names_both_lines(tmp_path):
    (tmp_path / "a.csv").write_text("a,x,1\nb,x,1\n")
    (tmp_path / "b.csv").write_text("c,x,1\nc,y,1\nb,x,5\n")
    with pytest.raises(smc.InputError, match=r"b.csv, line 3: the cell \('b', 'x'\).*a.csv, line 2"):
        smc.ingest(tmp_path, duplicates="error")


HUGE = [9007199254740992, 9007199254740993, 18446744073709551615]


def test_huge_ids_stay_exact_and_typed(tmp_path):
    table = pa.table({"user": pa.array(HUGE, pa.uint64()), "item": [-1, 0, 1], "rating": [1.0, 2, 3]})
    pq.write_table(table, tmp_path / "log.parquet")
    assert list(cells(smc.ingest(tmp_path / "log.parquet"))) == list(zip(HUGE, [-1, 0, 1], strict=True))
    (tmp_path / "log.csv").write_text("".join(f"{one},x,1\n" for one in HUGE))
    assert smc.ingest(tmp_path / "log.csv").row_ids.to_list() == [str(one) for one in HUGE]


def test_an_integer_matches_its_spelling(tmp_path):
    smc.ingest(log((10, 1, 1.0)), tmp_path)
    assert cells(smc.ingest(log(("10", "1", 2.0), ("11", "01", 3.0)), tmp_path)) == {
        (10, "1"): 2,
        (11, "01"): 3,
    }


def test_many_long_ids_are_told_apart():
    ids = [f"{'x' * (k % 40)}{k}" for k in range(30_000)]
    assert smc.ingest(pa.table({"user": ids + ids[::-1], "item": ["a"] * 60_000})).row_ids.to_list() == ids


@pytest.mark.parametrize(
    "frame",
    [
        log((1, "x", 2.0)),
        log((1.0, "x", 2)),
        log((1, "x", "2")),
        log((1, "x", 2.0)).astype({"user": "category", "item": "category"}),
        log((1, "x", 2.0)).set_index(["user", "item"]),
        log((1, "x", 2.0, pd.Timestamp("2024-01-01", tz="CET"))),
        log((1, "x", 2.0), names=range(3)),
        pa.table(
            {
                "when": pa.array([0], pa.date32()),
                "rating": [2],
                "item": ["x"],
                "user": pa.array([1], pa.int8()),
            }
        ),
    ],
)
def test_frames(frame):
    assert cells(smc.ingest(frame)) == {(1, "x"): 2}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (log((1, "x", 2.0), (None, "x", 2.0)), "row 2: the row id is missing"),
        (log((1, "x", 2.0), (2, "x", np.nan)), "row 2: the value is empty"),
        (log((1.5, "x", 2.0)), "text or whole numbers"),
        (log((2.0**53, "x", 2.0)), "lost digits"),
        (np.array([[1, np.inf]]), r"cell \(0, 1\)"),
        (np.eye(2) * 1j, "real numbers"),
        (np.full((2, 2), np.nan), "no entries"),
        (42, "Cannot read a int"),
    ],
)
def test_bad_frames(frame, message):
    with pytest.raises(smc.InputError, match=message):
        smc.ingest(frame)


def test_a_sparse_matrix_keeps_its_shape_and_its_zeros():
    data = smc.ingest(
        scipy.sparse.coo_array(([0.0, 1, 2], ([0, 69_000, 5], [69_998, 69_000, 5])), (70_000, 70_000))
    )
    assert data.shape == (70_000, 70_000)
    assert cells(data) == {(0, 69_998): 0, (69_000, 69_000): 1, (5, 5): 2}


@pytest.mark.parametrize(
    ("names", "options", "kind", "value"),
    [
        (("user", "item", "rating"), {}, "values", 3),
        (("user", "item", "play_count"), {}, "counts", 5),
        (("user", "item", "rating"), {"kind": "counts"}, "counts", 5),
        (("user", "item", "rating"), {"value": False}, "events", 2),
        (("user", "item", "rating"), {"kind": "events"}, "events", 2),
        (("user", "item", "timestamp"), {}, "events", 2),
    ],
)
def test_kinds_and_their_repeats(names, options, kind, value):
    data = smc.ingest(log(("a", "x", 2), ("a", "x", 3), names=names), **options)
    assert (data.kind, cells(data)) == (kind, {("a", "x"): value})


def test_long_tailed_integers_need_a_kind():
    frame = log(*((k, 0, 1 + 500 * (k % 20 == 0)) for k in range(200)))
    with pytest.raises(smc.InputError, match="`kind='counts'`"):
        smc.ingest(frame)
    assert smc.ingest(frame, kind="values").entries == 200


def test_the_kind_and_rule_are_fixed_with_the_store(tmp_path):
    smc.ingest(log(("a", "x", 2.0)), tmp_path)
    for options in ({"kind": "counts"}, {"duplicates": "sum"}):
        with pytest.raises(smc.InputError, match="was created with"):
            smc.ingest(log(("a", "x", 2.0)), tmp_path, **options)
    with pytest.raises(smc.InputError, match="no column of values"):
        smc.ingest(log(("a", "x")), tmp_path)


def test_a_file_that_the_store_has_adds_nothing_and_says_so(cli, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    (logs / "a.csv").write_text("user,item\na,x\nb,x\n")
    first = cli("ingest", "logs", "--store", "store", "--json").json
    (logs / "copy.csv.gz").write_bytes(gzip.compress((logs / "a.csv").read_bytes()))
    again = cli("ingest", "logs", "--store", "store", "--json")
    assert (again.json, "already has logs/a.csv and 1 more" in again.err) == (first, True)
    (logs / "a.csv").write_text("user,item\na,x\nb,x\na,x\n")
    (logs / "b.csv").write_text("user,item\nb,x\n")
    for _ in range(2):
        assert cells(smc.ingest(logs, "store")) == {("a", "x"): 2, ("b", "x"): 2}


def test_a_line_that_was_ingested_unfinished_is_a_stop(tmp_path):
    (path := tmp_path / "a.csv").write_text("user,item\na,x\nb,x")
    smc.ingest(path, tmp_path / "store")
    path.write_text("user,item\na,x\nb,xy\n")
    with pytest.raises(smc.InputError, match="line 3: the store has the start of this line"):
        smc.ingest(path, tmp_path / "store")
    path.write_text("user,item\na,x\nb,x\nc,x\n")
    assert cells(smc.ingest(path, tmp_path / "store")) == {(user, "x"): 1 for user in "abc"}
