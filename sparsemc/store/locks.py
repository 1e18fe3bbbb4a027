"""Advisory locks, which say that a process is alive and using something. They end with it."""

import contextlib
import fcntl
import os
import weakref
from pathlib import Path

from sparsemc.store.locations import Location


class Lock:
    """`taken` is false if another holds it. Where there are no locks, as on S3, it is true and protects nothing."""

    def __init__(self, path: Location, *, exclusive: bool = False, wait: bool = True) -> None:
        self.taken, self.protects = True, False
        self._close = contextlib.ExitStack()
        weakref.finalize(self, self._close.close)
        try:
            if isinstance(path, Path):
                descriptor = os.open(path, os.O_RDONLY)
                self._close.callback(os.close, descriptor)
                fcntl.flock(
                    descriptor,
                    (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (0 if wait else fcntl.LOCK_NB),
                )
                self.protects = True
        except BlockingIOError:
            self.taken = False
        except OSError:  # some network file systems have none
            pass

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *failure: object) -> None:
        self._close.close()
