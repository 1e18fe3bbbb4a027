"""How much of the machine a job may use."""

import contextlib
import functools
import os
import re
import resource
import sys
import threading
from collections.abc import Iterator
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController

from sparsemc.errors import InputError
from sparsemc.execution import cgroups


def parse_size(size: int | str) -> int:
    """Return the bytes in a size such as 2GB or 512MiB."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])(i)?)?b?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"--memory {size} is not a size. Write it like 2GB or 512MiB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def allowed_memory() -> int:
    return min([psutil.virtual_memory().total, *cgroups.limits().memory])


def peak_memory() -> int:
    """Return the most that this process has had resident."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def allowed_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cgroups.limits().cores])


@functools.cache
def _blas(_with_scipy: bool) -> Any:
    """SciPy has a BLAS of its own, which is loaded with `scipy.linalg`."""
    return ThreadpoolController()


class _SerialBlas:
    """Holds BLAS to one thread while any job runs: its idle threads spin on the kernels' cores."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = _blas("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()
