"""Writing files and folders so that none is ever seen half-written, and none but ours is replaced."""

import contextlib
import os
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

from sparsemc.errors import InputError

TEMPORARY_PREFIX = ".sparsemc-"


class ScratchFolder:
    """A private folder that lasts as long as this object."""

    def __init__(self, parent: Path | None) -> None:
        if parent:
            parent.mkdir(parents=True, exist_ok=True)
        self.path = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX, dir=parent))
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def flush(path: Path) -> None:
    """Make one file, or one folder's list of names, survive a power cut. Zarr never does."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_tree(path: Path) -> None:
    for member in (*path.rglob("*"), path):
        flush(member)


def is_vacant(path: Path) -> bool:
    """Say whether `path` is absent, or a folder with nothing but our own temporary files."""
    return not path.exists() or (
        path.is_dir() and all(member.name.startswith(TEMPORARY_PREFIX) for member in path.iterdir())
    )


def check_replaceable(path: Path, noun: str, is_ours: Callable[[Path], bool], overwrite: bool) -> None:
    if is_vacant(path):
        return
    if not is_ours(path):
        raise InputError(
            f"{path} exists and is not a sparsemc {noun}, so it is left alone. Choose another path."
        )
    if not overwrite:
        raise InputError(f"{path} already holds a {noun}. Pass --overwrite to replace it.")


@contextlib.contextmanager
def making_folder(path: Path) -> Iterator[None]:
    """Create a folder and its parents, and take back those still empty afterwards."""
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {path}: {error.strerror}. Choose another path.") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for folder in made:
                folder.rmdir()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path for a file or folder, which takes the place of `path` once it is whole."""
    path = path.resolve()
    staged, retired = (path.with_name(TEMPORARY_PREFIX + uuid.uuid4().hex) for _ in range(2))
    with making_folder(path.parent):
        try:
            yield staged
            flush_tree(staged)
            if staged.is_dir() and path.is_dir():
                path.rename(retired)
            staged.replace(path)
            flush(path.parent)
        finally:
            if retired.exists() and not path.exists():
                retired.rename(path)
            remove(staged)
            remove(retired)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
