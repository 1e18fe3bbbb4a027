"""What a release wrote must open in every later one. An archive here is never regenerated."""

import dataclasses
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import sparsemc as smc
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
