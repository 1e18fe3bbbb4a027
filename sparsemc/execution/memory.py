"""How a job's memory is shared out: working space first, then state, then cached blocks."""

import contextlib
import ctypes
import functools
import os
import time
import weakref
from collections.abc import Iterator
from contextvars import ContextVar

import psutil

from sparsemc.errors import InputError

# The interpreter and its libraries, with the kernels loaded.
BASE = 300_000_000
# The rest is for the allocator's slack.
_USABLE = 0.9
_STATE_SHARE = 0.7
_OUTPUT_SHARE = 1 / 16
_TABLE_SHARE, _LEAST_TABLE = 0.28, 1 << 24
# In seconds. Looking at the resident memory takes longer than a small pass.
_LOOKING_INTERVAL = 0.02
# Ids are held as text and in a hash table, and either may be copied as it is put together.
ID_COPIES = 3


_reserved: ContextVar[int | None] = ContextVar("sparsemc_reserved", default=None)


@contextlib.contextmanager
def reserving(working: int) -> Iterator[None]:
    """Keep this many bytes free of caches and state."""
    token = _reserved.set(working)
    try:
        yield
    finally:
        _reserved.reset(token)


def reserved() -> int:
    return _reserved.get() or 0


def usable(memory: int) -> int:
    return int(_USABLE * memory) - BASE


def spare(memory: int) -> int:
    """Return what is left for state and the cache. Work without a plan is given half.

    A sixteenth is kept back, because a full cache leaves the heap in fragments.
    """
    working = _reserved.get()
    return max(usable(memory) - working - memory // 16 if working is not None else usable(memory) // 2, 0)


class Holding:
    """Counts bytes of state as being in memory, for as long as it lives."""

    def __init__(self, size: int) -> None:
        _holdings[id(self)] = size
        weakref.finalize(self, _holdings.pop, id(self))


_holdings: dict[int, int] = {}


def held() -> int:
    return sum(_holdings.copy().values())


def room_for_state(memory: int) -> int:
    return int(_STATE_SHARE * spare(memory)) - held()


def table_room(memory: int) -> int:
    """Return the room for one stripe: for its state as one table, or for its entries as they are transposed."""
    return max(int(_TABLE_SHARE * usable(memory)), _LEAST_TABLE)


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def output_bytes(memory: int) -> int:
    """Return the room for results on their way to a file."""
    return min(int(_OUTPUT_SHARE * memory), 1 << 28)


def needed_memory(working: int) -> int:
    """Return how much memory would do. The room for results grows with it, so that is allowed for."""
    return -(-int((working + BASE) / (_USABLE - _OUTPUT_SHARE)) // 10**8) * 10**8


def shortage(working: int, memory: int, what: str, remedies: str = "") -> str:
    needed = needed_memory(working)
    return f"{what} needs {size_text(needed)} of memory, and may use {size_text(memory)}. Raise --memory{remedies}."


def require(working: int, memory: int, what: str, remedies: str = "") -> None:
    """Refuse work that would not fit."""
    if working > usable(memory):
        raise InputError(shortage(working, memory, what, remedies))


_process = functools.cache(psutil.Process)
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def return_freed_memory() -> None:
    """glibc keeps what each thread has freed, and that counts as resident."""
    if _trim:
        _trim(0)


def keep_within(memory: int) -> None:
    """Return freed memory once half the limit is resident. Below that, faulting it in again would only cost time."""
    _keep_within(memory, int(time.monotonic() / _LOOKING_INTERVAL))


@functools.lru_cache(1)
def _keep_within(memory: int, _moment: int) -> None:
    if 2 * _process(os.getpid()).memory_info().rss > memory:
        return_freed_memory()
