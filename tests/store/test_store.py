import json

import numpy as np
import pytest
import scipy.sparse
import zarr

import sparsemc as smc
from sparsemc.store.arrays import group_metadata, write_array
from sparsemc.store.files import replacing
from sparsemc.store.snapshots import Transaction, latest_snapshot
from tests.samples import contents, plant


@pytest.fixture
def store(tmp_path, small_blocks):
    smc.ingest(plant().observed, tmp_path / "store")
    return tmp_path / "store"


def test_plain_zarr_reads_the_blocks(store):
    root = zarr.open_group(store, mode="r")
    groups = [root["blocks"][block["name"]] for block in root["snapshots/00000001"].attrs["blocks"]]
    blocks = [
        scipy.sparse.csr_array((g["data"][:], g["indices"][:], g["indptr"][:]), g.attrs["shape"])
        for g in groups
    ]
    assert len(blocks) > 1
    assert (groups[0].attrs["encoding-type"], groups[0]["indptr"].dtype) == ("csr_matrix", np.int64)
    assert np.array_equal(scipy.sparse.vstack(blocks).toarray(), plant().zero_filled)


def test_a_missing_chunk_is_not_read_as_zeros(store):
    next(store.glob("blocks/*/data/c/0")).unlink()
    with pytest.raises(smc.DamagedError, match=r"blocks/.*/data is damaged \(c/0 is missing"):
        smc.open(store).to_scipy()


def test_a_flipped_bit_is_found(store):
    chunk = next(store.glob("blocks/*/indices/c/0"))
    damaged = bytearray(chunk.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    chunk.write_bytes(damaged)
    with pytest.raises(smc.DamagedError, match=r"indices is damaged \(a checksum does not match"):
        smc.open(store).to_scipy()


def test_an_edited_manifest_is_found(store):
    manifest = store / "snapshots/00000001/zarr.json"
    manifest.write_text(manifest.read_text().replace('"values"', '"counts"'))
    with pytest.raises(smc.DamagedError, match="checksum"):
        smc.open(store)


def test_an_index_out_of_range_never_reaches_a_kernel(store):
    path = next(store.glob("blocks/*/indices"))
    write_array(path, np.full(zarr.open_array(path).shape, 10**6, np.int32))
    with pytest.raises(smc.DamagedError, match="not a valid CSR"):
        smc.svd(store, 1)


def test_a_later_format_asks_for_an_upgrade(store):
    assert json.loads((store / "zarr.json").read_text())["attributes"]["version"] == 3
    (store / "zarr.json").write_bytes(group_metadata({"format": "sparsemc-store", "version": 4}))
    with pytest.raises(smc.InputError, match="Upgrade sparsemc"):
        smc.open(store)


def test_a_snapshot_number_is_taken_only_once(store):
    before = contents(store)
    with pytest.raises(smc.SparsemcError, match="Another writer"), Transaction(store, "job") as transaction:
        transaction.commit(latest_snapshot(store))
    assert contents(store) == before


def test_opening_a_typo_creates_nothing(tmp_path):
    with pytest.raises(smc.InputError, match="does not exist"):
        smc.open(tmp_path / "typo")
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(smc.InputError, match="left alone"):
        smc.ingest(np.eye(2), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_failed_replacement_keeps_the_old_file(tmp_path):
    def fail_half_way():
        with replacing(tmp_path / "file") as staged:
            staged.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_half_way()
    assert list(contents(tmp_path).values()) == [b"old"]
