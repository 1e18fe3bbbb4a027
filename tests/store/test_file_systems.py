"""Locks, commits and globs on a disk, and on mocks of the file systems that lack something."""

import errno
import fcntl
import os
import stat
import threading
from pathlib import Path

import numpy as np
import pytest

import sparsemc as smc
from sparsemc.store.exclusive import write_if_absent
from sparsemc.store.files import LOCK_NAME, ScratchFolder, is_vacant, matching, temporary_name
from sparsemc.store.locks import Lock
from sparsemc.store.versions import new_version
from tests.samples import cells, contents


@pytest.fixture
def nfs(monkeypatch):
    """Have each lock come from another host: a folder's is local, and an exclusive one needs a writable file."""
    flock = fcntl.flock

    def over_nfs(descriptor, operation):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            return
        if operation & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", over_nfs)


def refuse_writes(monkeypatch):
    """Permissions would not stop root."""
    real_open = os.open

    def read_only(path, flags, *others, **options):
        if flags & (os.O_ACCMODE | os.O_CREAT):
            raise OSError(errno.EROFS, "Read-only file system")
        return real_open(path, flags, *others, **options)

    monkeypatch.setattr(os, "open", read_only)


def test_prune_on_nfs_spares_a_reader_until_it_ends(nfs, tmp_path, monkeypatch):
    reader = smc.ingest(np.eye(2), tmp_path)
    smc.ingest(2 * np.eye(2), tmp_path)
    assert smc.prune(tmp_path, older_than=0).unneeded == 0
    with monkeypatch.context() as patch:
        refuse_writes(patch)
        assert smc.prune(tmp_path, older_than=0, dry_run=True).unneeded == 0
        assert cells(smc.open(tmp_path))[0, 0] == 2
    assert cells(reader)[0, 0] == 1
    del reader
    assert smc.prune(tmp_path, older_than=0).unneeded == 1


def test_saves_on_nfs_take_turns(nfs, tmp_path):
    def save():
        with new_version(tmp_path, {}) as version:
            version.mkdir()

    with new_version(tmp_path, {}) as version:
        version.mkdir()
        (rival := threading.Thread(target=save)).start()
        rival.join(0.2)
        assert rival.is_alive()
        assert version.is_dir()
    rival.join(30)
    assert [path.name[:4] for path in sorted(tmp_path.iterdir())] == ["vers", "zarr"]


def test_a_folder_is_locked_until_its_last_holder_ends_and_is_left_empty(nfs, tmp_path):
    with Lock(tmp_path):
        with Lock(tmp_path):
            assert is_vacant(tmp_path)
        assert not Lock(tmp_path, exclusive=True, wait=False).taken
    assert not list(tmp_path.iterdir())


def test_a_lock_file_that_was_removed_meanwhile_is_not_held(tmp_path, monkeypatch):
    flock = fcntl.flock

    def overtaken(descriptor, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        (tmp_path / LOCK_NAME).unlink()
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", overtaken)
    with Lock(tmp_path, exclusive=True):
        assert not Lock(tmp_path, wait=False).taken


def test_a_file_system_without_links_or_locks(tmp_path, monkeypatch):
    def unsupported(number):
        def refuse(*arguments, **options):
            raise OSError(number, os.strerror(number))

        return refuse

    monkeypatch.setattr(os, "link", unsupported(errno.EPERM))
    monkeypatch.setattr(fcntl, "flock", unsupported(errno.ENOLCK))
    assert cells(smc.ingest(np.eye(1), tmp_path)) == {(0, 0): 1}
    assert not list(tmp_path.rglob(".*"))


def test_the_slower_of_two_creators_changes_nothing(tmp_path, monkeypatch):
    replace = os.replace

    def overtaken(staged, folder):
        monkeypatch.setattr(os, "replace", replace)
        write_if_absent(folder / "zarr.json", b"first")
        replace(staged, folder)

    monkeypatch.setattr(os, "replace", overtaken)
    with pytest.raises(FileExistsError):
        write_if_absent(tmp_path / "1/zarr.json", b"second")
    assert contents(tmp_path) == {Path("1/zarr.json"): b"first"}


def test_what_a_killed_commit_left_stops_nothing(tmp_path):
    smc.ingest(np.eye(1), tmp_path)
    (tmp_path / "snapshots/00000002").mkdir()
    (staged := tmp_path / "snapshots" / temporary_name()).mkdir()
    (staged / "zarr.json").write_text("{")
    assert smc.ingest(np.eye(1), tmp_path).snapshot.number == 2
    assert smc.prune(tmp_path).unneeded == 0
    smc.prune(tmp_path, older_than=0)
    assert not staged.exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_folder_and_lock(tmp_path):
    scratch = ScratchFolder(tmp_path)
    with Lock(scratch.path) as lock:
        if not (child := os.fork()):
            try:
                # What its exit would run.
                scratch.remove()
                lock.__exit__()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert not Lock(scratch.path, exclusive=True, wait=False).taken
    scratch.remove()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*/*", ["a/1.csv", "a/deep", "b[1]/2.csv"]),
        ("*/deep/?.csv", ["a/deep/3.csv"]),
        ("**/*.csv", ["0.csv", "a/1.csv", "a/deep/3.csv", "b[1]/2.csv"]),
        ("a/**/*", ["a/1.csv", "a/deep"]),
        ("b[1]/*", ["b[1]/2.csv"]),
        ("_*/*", ["_temporary/1.csv"]),
        ("missing/*", []),
    ],
)
def test_a_glob_matches_nothing_twice(tmp_path, pattern, expected):
    for name in ("0.csv", "a/1.csv", "a/deep/3.csv", "b[1]/2.csv", "_temporary/1.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert matching(tmp_path / pattern) == [tmp_path / name for name in expected]


def test_a_glob_passes_over_a_forbidden_folder_and_says_so(tmp_path, monkeypatch, caplog):
    iterdir = Path.iterdir

    def guarded(folder):
        if folder.name == "lost+found":
            raise PermissionError(errno.EACCES, "Permission denied")
        return iterdir(folder)

    for name in ("day", "lost+found"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.csv").touch()
    monkeypatch.setattr(Path, "iterdir", guarded)
    assert matching(tmp_path / "*/*.csv") == [tmp_path / "day/1.csv"]
    assert "lost+found may not be read" in caplog.text
