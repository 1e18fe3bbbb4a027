"""What a release wrote must open in every later one. An archive here is never regenerated."""

import tarfile
from pathlib import Path

import pytest

import sparsemc as smc
from tests.samples import cells


@pytest.mark.parametrize(
    "archive", sorted(Path(__file__).parent.glob("format-*.tar.gz")), ids=lambda path: path.name
)
def test_a_released_store_and_model_open_whole(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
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
    with tarfile.open(archive) as files:
        files.extractall(site.home.parent, filter="data")
    assert smc.verify(site.home).intact
    assert [run.status for run in smc.history(site.home).runs] == ["published", "published", "refused"]
    before = site.cells()
    site.write("4.csv", "user,item,rating\nu1,i2,3\nnew,i2,3\n")
    assert site.night().run == 4
    assert site.cells() == before | {("new", "i2"): 3}
    assert "i1" not in set(site.top().col)
    assert site.night(accept="3.csv").published
    assert smc.rollback(site.home, to=1).run == 1
