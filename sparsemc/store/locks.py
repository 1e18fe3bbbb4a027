"""Advisory locks, which say that a process is alive and using something. They end with it.

NFS shares locks between hosts only on regular files, and an exclusive one only on a file opened for writing.
So a folder is locked through a file inside it, which is there only while someone holds it.
"""

import contextlib
import errno
import fcntl
import os
import weakref
from pathlib import Path

from sparsemc.store.files import LOCK_NAME
from sparsemc.store.locations import Location


class Lock:
    """`taken` is false if another holds it. Where there are no locks, as on S3, it is true and protects nothing."""

    def __init__(self, path: Location, *, exclusive: bool = False, wait: bool = True) -> None:
        self.taken = True
        self.protects = False
        self._release = contextlib.ExitStack()
        weakref.finalize(self, self._release.close)
        if not isinstance(path, Path):
            return
        operation = (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB)
        file = path / LOCK_NAME if path.is_dir() else path
        try:
            descriptor = _locked(file, operation)
        except OSError as error:
            # With EBADF, NFS has locks but denies us this one, so another may well hold it.
            self.taken = error.errno not in (errno.EWOULDBLOCK, errno.EBADF)
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP) and file != path:
                with contextlib.suppress(OSError):
                    file.unlink()
            return
        self.protects = True
        if file != path:
            self._release.callback(_remove_unless_held, file)
        self._release.callback(os.close, descriptor)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *failure: object) -> None:
        self._release.close()


def _locked(file: Path, operation: int) -> int:
    """Return a descriptor that holds the lock. A file that its last holder has removed meanwhile locks nothing."""
    while True:
        with contextlib.ExitStack() as unless_held:
            descriptor = _opened(file, for_writing=bool(operation & fcntl.LOCK_EX))
            unless_held.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, operation)
                # Opened again, as NFS may answer `stat` from its cache.
                with file.open("rb") as named:
                    if os.path.sameopenfile(descriptor, named.fileno()):
                        unless_held.pop_all()
                        return descriptor
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise


def _opened(file: Path, for_writing: bool) -> int:
    is_ours = file.name == LOCK_NAME
    access = os.O_RDWR if for_writing else os.O_RDONLY
    try:
        descriptor = os.open(file, access | (os.O_CREAT | os.O_NOFOLLOW if is_ours else 0), 0o666)
    except OSError:  # a local disk locks a read-only file too
        return os.open(file, os.O_RDONLY)
    if is_ours:
        # Whoever may write in the folder may lock it, whatever our umask.
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, file.parent.stat().st_mode & 0o666)
    return descriptor


def _remove_unless_held(file: Path) -> None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, _locked(file, fcntl.LOCK_EX | fcntl.LOCK_NB))
        file.unlink()
