"""After a power cut, a name must not lead to bytes that never reached the disk."""

import os
from pathlib import Path

import pytest

import sparsemc as smc
from tests.nights import QUICK, ratings


@pytest.fixture
def events(monkeypatch):
    """Record each flush by its inode, which a rename keeps, and each rename by its target."""
    recorded, replace = [], os.replace

    def renaming(source, target):
        replace(source, target)
        recorded.append(Path(target))

    monkeypatch.setattr(os, "fsync", lambda descriptor: recorded.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", renaming)
    return recorded


def assert_flushed_around(events, commit, contents):
    at = len(events) - 1 - events[::-1].index(commit)
    files = [path for folder in contents for path in (folder, *folder.rglob("*"))]
    assert len(files) > 10
    assert [path for path in files if path.stat().st_ino not in events[:at]] == []
    assert commit.parent.stat().st_ino in events[at:]


def test_a_model_is_flushed_before_it_is_current(tmp_path, events):
    smc.fit(ratings(80, 30), **QUICK).save(tmp_path / "model")
    commit = tmp_path / "model/zarr.json"
    assert_flushed_around(events, commit, [commit, *tmp_path.glob("model/version-*")])


def test_a_stores_blocks_are_flushed_before_its_manifest_appears(tmp_path, events, small_blocks):
    store = tmp_path / "store"
    smc.ingest(ratings(80, 30), store)
    commit = next(path for path in reversed(events) if isinstance(path, Path) and path.is_dir())
    assert_flushed_around(events, commit, [commit, *store.glob("blocks/*/"), *store.glob("segments/*/")])
