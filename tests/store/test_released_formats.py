"""What a release wrote must open in every later one. An archive here is never regenerated."""

import dataclasses
import json
import re
import tarfile
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable

import sparsemc as smc
from sparsemc.store.arrays import group_metadata, read_attributes
from tests.nights import Site, files_with, held_lines
from tests.samples import cells

FORMAT_1_METHODS = (
    *("auto", "bayes", "ranking", "debiased", "projection", "als", "implicit-als", "nuclear"),
    *("hard-impute", "burer-monteiro", "maxnorm-projection", "maxnorm", "onebit", "dynamic"),
)


def unpack(name, folder):
    with tarfile.open(Path(__file__).with_name(name)) as files:
        files.extractall(folder, filter="data")
    return folder


def assert_as_released(table, path):
    pd.testing.assert_frame_equal(
        table.to_pandas(), pd.read_csv(path), check_dtype=False, rtol=1e-4, atol=1e-5
    )


@pytest.fixture(scope="module")
def released_models(tmp_path_factory):
    return unpack("methods-1.tar.xz", tmp_path_factory.mktemp("released"))


@pytest.mark.parametrize("method", FORMAT_1_METHODS)
def test_a_released_model_of_every_method_gives_the_same_answers(released_models, method):
    folder = released_models / method
    assert smc.verify(folder / "model").intact
    model = smc.load(folder / "model")
    pairs = pd.read_csv(folder / "predictions.csv")
    assert_as_released(model.predict_table(pairs.row, pairs.col), folder / "predictions.csv")
    assert_as_released(model.recommend(pairs.row.unique(), top=3), folder / "lists.csv")
    assert_as_released(model.fold_in(released_models / "history.csv").recommend(top=3), folder / "folded.csv")


@pytest.fixture(scope="module")
def format_2_models(tmp_path_factory):
    """A blend with times, repeats and features; `bayes` with drift and a value map; and a copula."""
    return unpack("models-2.tar.xz", tmp_path_factory.mktemp("released"))


def assert_same_answers(model, folder):
    pairs = pd.read_csv(folder / "predictions.csv")
    assert_as_released(model.predict_table(pairs.row, pairs.col), folder / "predictions.csv")
    assert_as_released(model.recommend(pairs.row.unique(), top=5), folder / "lists.csv")


@pytest.mark.parametrize("name", ["blend", "bayes", "copula"])
def test_a_model_of_format_2_gives_the_same_answers(format_2_models, name):
    folder = format_2_models / name
    assert smc.verify(folder / "model").intact
    assert_same_answers(model := smc.load(folder / "model"), folder)
    assert_as_released(model.fold_in(folder / "history.csv").recommend(top=5), folder / "folded.csv")


def test_a_blend_of_format_2_keeps_its_repeats_neighbours_and_reasons(format_2_models):
    folder = format_2_models / "blend"
    model = smc.load(folder / "model")
    with_seen = model.recommend(["c0007", "c0100", "c0200"], top=5, include_seen=True)
    assert_as_released(with_seen, folder / "with_seen.csv")
    assert_as_released(model.similar(["Nordic teapot", "Classic lantern"], top=5), folder / "similar.csv")
    parts = model.explain("c0007", "Nordic teapot").to_pandas().select_dtypes("number")
    released = pd.read_csv(folder / "explained.csv")[parts.columns]
    pd.testing.assert_frame_equal(parts, released, check_dtype=False, rtol=1e-4, atol=1e-5)


def test_a_drifting_model_of_format_2_predicts_the_same_at_given_times(format_2_models):
    folder = format_2_models / "bayes"
    assert_as_released(smc.predict(folder / "model", folder / "timed_pairs.csv"), folder / "timed.csv")


def test_a_store_of_format_2_opens_whole_and_takes_more(tmp_path):
    folder = unpack("models-2.tar.xz", tmp_path) / "blend"
    assert smc.verify(folder / "store").intact
    before = cells(smc.ingest(folder / "cells.csv", kind="values"))
    assert cells(smc.open(folder / "store")) == before
    more = pd.DataFrame({"customer": ["new"], "product": "Nordic kettle", "event": "cart", "time": 1.72e9})
    assert cells(smc.ingest(more, folder / "store")) == before | {("new", "Nordic kettle"): 3}


@pytest.mark.parametrize("name", ["files", "untimed", "delta"])
def test_a_home_of_format_2_gives_the_same_answers(tmp_path, name):
    folder = unpack("homes-2.tar.xz", tmp_path) / name
    assert smc.verify(folder / "home").intact
    assert cells(smc.open(folder / "home/store")) == cells(smc.ingest(folder / "cells.csv", kind="values"))
    assert_same_answers(smc.load(folder / "home"), folder)


@pytest.fixture(params=["in place", "moved"])
def released_home(request, tmp_path):
    """Return a function that unpacks a home of format 2. Its ledger has the paths that its logs had then."""

    def site_of(name):
        folder = unpack("homes-2.tar.xz", tmp_path) / name
        if request.param == "in place":
            manifest = max((folder / "home/store/snapshots").glob("0*"))
            text = re.sub(r'/[^" ]*/logs/', f"{folder}/logs/", json.dumps(read_attributes(manifest)))
            (manifest / "zarr.json").write_bytes(group_metadata(json.loads(text)))
        return Site(folder)

    return site_of


def test_a_home_of_format_2_goes_on_with_its_files(released_home):
    """One was corrected, one grew and one rolls. Two are set aside and one waits. u7 is forgotten, and i3 denied."""
    site = released_home("files")
    before = held_lines(site.home)
    assert (site.night().run, site.night().published, held_lines(site.home)) == (6, False, before)
    rolling = pd.read_csv(site.logs / "rolling.csv")
    new = pd.DataFrame({"user": ["u7", "u8"], "item": "i1", "time": rolling.time.max() + 5})
    site.write("rolling.csv", pd.concat([rolling[300:], new]))
    site.append("growing.csv", "u1,i1,1700500000\n")
    assert site.night().published
    before += Counter([("u8", "i1", new.time[0], None), ("u1", "i1", 1700500000, None)])
    assert (held_lines(site.home), "i3" in set(site.top().col)) == (before, False)
    site.write("first.csv", pd.read_csv(site.logs / "first.csv").query("user != 'u20'"))
    site.night(on_rewrite="replace")
    gone = before - held_lines(site.home)
    assert ({line[0] for line in gone}, held_lines(site.home) - before) == ({"u20"}, Counter())
    assert site.night(accept="swapped.csv").published
    site.night(forget=["u11"])
    assert not files_with(site.home, "u11")
    assert (smc.rollback(site.home).run, smc.verify(site.home).intact) == (8, True)


def test_a_home_of_format_2_rolls_back_over_a_correction(released_home):
    site = released_home("untimed")
    days = [pd.read_csv(site.logs / f"day-{day}.csv") for day in (1, 2, 4)]
    now = site.cells()
    assert not site.night().published
    assert smc.rollback(site.home, to=1).undone == [2, 4]
    assert (len(site.cells()), site.night().published) == (smc.load(site.home).summary().entries, False)
    assert len(site.cells()) < len(now)
    site.night(accept=["day-1.csv", "day-4.csv"], on_rewrite="replace")
    assert site.cells() == now
    assert site.cells().items() >= days[2].groupby(["user", "item"]).rating.last().to_dict().items()


def test_a_home_of_format_2_goes_on_with_its_table(released_home):
    """The table was compacted, u5 was deleted, and a day on another scale is set aside."""
    site = released_home("delta")
    before, table = held_lines(site.home), DeltaTable(site.logs / "events")
    table.optimize.compact()
    assert (site.night().published, held_lines(site.home)) == (False, before)
    table.delete("user = 'u6'")
    assert site.night().published
    assert held_lines(site.home) == Counter(
        {line: count for line, count in before.items() if line[0] != "u6"}
    )


def test_a_released_home_in_mid_life_gives_the_same_answers_and_goes_on(site):
    """It has a window, files that grew, were corrected and were deleted, and one that waits beside a refused one.

    The row u7 is forgotten, and the column i3 denied.
    """
    folder = unpack("midlife-1.tar.xz", site.home.parent)
    assert smc.verify(site.home).intact
    before = site.cells()
    assert before == cells(smc.ingest(folder / "cells.csv"))
    model = smc.load(site.home)
    pairs = pd.read_csv(folder / "predictions.csv")
    assert_as_released(model.predict_table(pairs.row, pairs.col), folder / "predictions.csv")
    # The release listed the denied column here, though not in `top.parquet`.
    unfiltered = dataclasses.replace(model, denied=None)
    assert_as_released(unfiltered.recommend(pairs.row.unique(), top=3), folder / "lists.csv")
    assert "i3" not in model.recommend(top=3)["col"].to_pylist()

    assert site.night().run == 7
    assert site.cells() == before
    assert not site.night().published
    site.write("day-5b.csv", "user,item,time\nu7,i2,1700500000\nnew,i2,1700500000\n")
    assert site.night().run == 8
    assert site.cells() == before | {("new", "i2"): 1}
    assert "i3" not in set(site.top().col)


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("format-*.tar.gz")), ids=lambda path: path.name
)
def test_a_released_store_and_model_open_whole(archive, tmp_path):
    unpack(archive.name, tmp_path)
    assert smc.verify(tmp_path / "store").intact
    assert smc.verify(tmp_path / "model").intact
    assert cells(smc.open(tmp_path / "store")) == cells(smc.ingest(tmp_path / "log.csv"))
    model, expected = smc.load(tmp_path / "model"), smc.ingest(tmp_path / "predictions.csv", value="value")
    assert {cell: model.predict(*cell)[0] for cell in cells(expected)} == pytest.approx(
        cells(expected), rel=1e-5
    )
    assert len(model.fold_in(tmp_path / "log.csv").recommend(top=1)) == model.shape[0]
    assert smc.ingest(tmp_path / "log.csv", tmp_path / "store").summary()["snapshot"] == 2


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("home-*.tar.gz")), ids=lambda path: path.name
)
def test_a_released_home_goes_on(archive, site):
    """It has two runs, a refused night with `3.csv` set aside, the row u1 forgotten and the column i1 denied."""
    unpack(archive.name, site.home.parent)
    assert smc.verify(site.home).intact
    assert [run.status for run in smc.history(site.home).runs] == ["published", "published", "refused"]
    before = site.cells()
    assert not site.night().published, "an upgrade alone is nothing new"
    site.write("4.csv", "user,item,rating\nu1,i2,3\nnew,i2,3\n")
    assert site.night().run == 4
    assert site.cells() == before | {("new", "i2"): 3}
    assert "i1" not in set(site.top().col)
    assert site.night(accept="3.csv").published
    assert smc.rollback(site.home, to=1).run == 1
    assert not site.night().published
