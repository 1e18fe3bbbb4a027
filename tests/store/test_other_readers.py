"""Plain Zarr and anndata read all that is stored."""

import dataclasses
import tarfile
from pathlib import Path

import anndata.io
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr

import sparsemc as smc
from sparsemc.store import snapshots
from tests.samples import contents, plant


def through_anndata(data):
    blocks = zarr.open_group(data.path, mode="r")["blocks"]
    return scipy.sparse.vstack([anndata.io.read_elem(blocks[block.name]) for block in data.snapshot.blocks])


@pytest.fixture
def store(tmp_path, small_blocks):
    smc.ingest(plant().observed, tmp_path)
    return tmp_path


NEW_COLUMN = pd.DataFrame({"row": [0], "col": [80], "value": [5.0]})


def test_anndata_reads_the_blocks_that_an_append_of_columns_uses_again(store):
    chunks = {path: path.stat().st_mtime_ns for path in store.glob("blocks/*/*/c/0")}
    old = smc.open(store)
    new = smc.ingest(NEW_COLUMN, store)
    assert len(set(old.snapshot.blocks) & set(new.snapshot.blocks)) > 1
    assert np.array_equal(through_anndata(new).toarray(), new.to_scipy().toarray())
    assert chunks == {path: path.stat().st_mtime_ns for path in chunks}
    assert np.array_equal(old.to_scipy().toarray(), plant().zero_filled)
    assert smc.verify(store).intact


def test_an_append_that_loses_a_race_gives_the_blocks_their_shape_back(store, monkeypatch):
    def taken(path, content):
        raise FileExistsError

    before = contents(store)
    monkeypatch.setattr(snapshots, "write_if_absent", taken)
    with pytest.raises(smc.SparsemcError, match="Another writer"):
        smc.ingest(NEW_COLUMN, store)
    assert contents(store) == before


def test_a_block_that_the_winner_removed_is_no_damage_to_the_loser(store):
    outdated = dataclasses.replace(snapshots.latest_snapshot(store), number=2)
    smc.ingest(NEW_COLUMN, store)
    assert smc.prune(store, older_than=0).unneeded == 1
    with (
        pytest.raises(smc.SparsemcError, match="Another writer"),
        snapshots.Transaction(store, "job") as late,
    ):
        late.commit(outdated)
    data = smc.open(store)
    assert through_anndata(data).shape == data.shape


@pytest.mark.filterwarnings("ignore:Object at .* is not recognized")  # Parquet, JSON and HTML
def test_zarr_finds_every_array_of_a_home_once_it_has_changed(site):
    with tarfile.open(Path(__file__).with_name("home-1.tar.gz")) as files:
        files.extractall(site.home.parent, filter="data")
    site.write("4.csv", "user,item,rating\nnew,i2,3\n")
    assert site.night().published
    found = {name for name, _ in zarr.open_group(site.home, mode="r").members(max_depth=None)}
    stored = {str(path.parent.relative_to(site.home)) for path in site.home.glob("*/**/zarr.json")}
    assert {name.partition("/")[0] for name in stored} == {"store", "runs", "forgotten"}
    assert found == stored
