"""Writing files and folders so that none is ever seen half-written, and none but ours is replaced."""

import contextlib
import fnmatch
import logging
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sparsemc.errors import InputError, SparsemcError
from sparsemc.options import Options, option
from sparsemc.store.locations import Address, Location, Remote, locate

log = logging.getLogger(__name__)

TEMPORARY_PREFIX = ".sparsemc-"
LOCK_NAME = f"{TEMPORARY_PREFIX}lock"
VERSION_NAME = re.compile(r"version-[0-9a-f]{16}")
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True, kw_only=True)
class Output(Options):
    heading = "Running"

    overwrite: bool = option(False, "Replace sparsemc's own earlier output.")


def temporary_name() -> str:
    return TEMPORARY_PREFIX + uuid.uuid4().hex


class ScratchFolder:
    """A private folder that lasts as long as this object."""

    def __init__(self, parent: Address | None) -> None:
        self.path = locate(parent or tempfile.gettempdir()).absolute() / temporary_name()
        if isinstance(self.path, Path):
            self.path.mkdir(0o700 if parent is None else 0o777, parents=True)
        self.remove = weakref.finalize(self, _remove_scratch, self.path, os.getpid())


def _remove_scratch(path: Location, owner: int) -> None:
    # A forked child inherits the finalizer, while its parent goes on using the folder.
    if os.getpid() != owner:
        return
    with contextlib.suppress(OSError, SparsemcError):
        try:
            remove(path)
        except (KeyboardInterrupt, SystemExit):
            # A finalizer runs only once, so nothing else would finish this.
            remove(path)
            raise


def flush(path: Location) -> None:
    """Make one file, or one folder's list of names, survive a power cut. Zarr never does."""
    if isinstance(path, Path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def flush_tree(path: Location) -> None:
    if isinstance(path, Path):
        for member in (*path.rglob("*"), path):
            flush(member)


def members(folder: Location) -> list[Location]:
    """Return what a folder holds, or nothing if it is absent. Its lock is no part of that."""
    found = folder.iterdir() if isinstance(folder, Remote) or folder.is_dir() else ()
    return [member for member in found if member.name != LOCK_NAME]


def matching(pattern: Location) -> list[Location]:
    """Return what a glob matches, with wildcards at any level. `**` stands for any number of folders.

    As in Spark, a wildcard passes over names that begin with `.` or `_`, such as `_temporary`. No match is
    inside another, so reading them all reads nothing twice.
    """
    found = set(_matches(pattern))
    return sorted((match for match in found if found.isdisjoint(_parents(match))), key=str)


def _matches(pattern: Location) -> list[Location]:
    # A real name may well hold a bracket.
    if pattern.exists():
        return [pattern]
    if not _WILDCARD.search(str(pattern)):
        return []
    folders = _matches(pattern.parent) if _WILDCARD.search(str(pattern.parent)) else [pattern.parent]
    if pattern.name == "**":
        return [inner for folder in folders if folder.is_dir() for inner in _folder_tree(folder)]
    return [member for folder in folders for member in _members_like(folder, pattern.name)]


def _members_like(folder: Location, pattern: str) -> list[Location]:
    hidden = () if pattern.startswith((".", "_")) else (".", "_")
    try:
        shown = [member for member in members(folder) if not member.name.startswith(hidden)]
    except PermissionError:  # such as lost+found
        log.warning("%s may not be read, so the pattern passes over it.", folder)
        return []
    return [member for member in shown if fnmatch.fnmatchcase(member.name, pattern)]


def _folder_tree(folder: Location) -> Iterator[Location]:
    yield folder
    for member in _members_like(folder, "*"):
        # A link could lead in a circle, or to the same files again.
        if member.is_dir() and not (isinstance(member, Path) and member.is_symlink()):
            yield from _folder_tree(member)


def _parents(path: Location) -> Iterator[Location]:
    while path.parent != path:
        path = path.parent
        yield path


def size_and_age(path: Location) -> tuple[int, float]:
    """Return the bytes under a path, and when any of them was last written."""
    if isinstance(path, Remote):
        found = [(member["size"], member["last_modified"].timestamp()) for member in path.objects()]
    else:
        found = []
        for member in (path, *path.rglob("*")):
            with contextlib.suppress(FileNotFoundError):
                found.append((member.stat().st_size * member.is_file(), member.stat().st_mtime))
    return sum(size for size, _ in found), max((written for _, written in found), default=0)


def is_vacant(path: Location) -> bool:
    """Say whether `path` is absent, or a folder with nothing but our own unfinished work."""
    return (
        not path.is_file()
        and (isinstance(path, Remote) or path.is_dir() or not path.exists())
        and all(
            member.name.startswith(TEMPORARY_PREFIX) or VERSION_NAME.fullmatch(member.name)
            for member in members(path)
        )
    )


def check_replaceable(
    path: Location, noun: str, is_ours: Callable[[Location], bool], overwrite: bool
) -> None:
    if is_vacant(path):
        return
    if not is_ours(path):
        raise InputError(
            f"{path} exists and is not a sparsemc {noun}, so it is left alone. Choose another path."
        )
    if not overwrite:
        raise InputError(f"{path} already holds a {noun}. Pass --overwrite to replace it.")


def check_visible(folder: Location) -> None:
    """On a worker, fail unless the client's folder is there, so as not to make one that nobody reads."""
    if isinstance(folder, Path):
        folder.stat()


@contextlib.contextmanager
def making_folder(path: Location) -> Iterator[None]:
    """Create a folder and its parents, and take back those still empty afterwards."""
    made = (
        [folder for folder in (path, *path.parents) if not folder.exists()] if isinstance(path, Path) else []
    )
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError, FileNotFoundError) as error:
        raise InputError(f"Cannot create the folder {path}: {error.strerror}. Choose another path.") from None
    try:
        yield
    finally:
        for folder in made:
            with contextlib.suppress(OSError):
                folder.rmdir()


@contextlib.contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a path on disk for a file, which takes the place of `path` once it is whole."""
    if isinstance(path, Remote):
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX) as folder:
            yield Path(folder) / "staged"
            path.write_bytes(Path(folder) / "staged")
        return
    path = path.resolve()
    staged = path.with_name(temporary_name())
    with making_folder(path.parent):
        try:
            yield staged
            flush(staged)
            staged.replace(path)
            flush(path.parent)
        finally:
            remove(staged)


def write_whole(path: Location, content: bytes) -> None:
    with replacing(path) as staged:
        staged.write_bytes(content)


def remove(path: Location) -> None:
    if isinstance(path, Remote):
        path.delete()
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
