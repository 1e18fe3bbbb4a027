"""Numba's disk cache, made safe for processes that compile at once.

Numba numbers a kernel's compiled versions in an index, with no lock. Two processes can give one number to two
signatures, or to two CPUs, and from then on the wrong machine code is loaded. Here each version has a file
that is named for what it holds, and there is no index.
"""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


class _FileForEachKey(IndexDataCacheFile):  # type: ignore[misc]
    """A key holds the signature, the CPU with its features, and the kernel's bytecode."""

    def save(self, key: Any, compiled: Any) -> None:
        # On a full disk, the kernel is merely compiled again next time.
        with contextlib.suppress(OSError):
            self._save_data(self._name_of(key), (key, compiled))

    def load(self, key: Any) -> Any:
        try:
            saved_key, compiled = self._load_data(self._name_of(key))
        except (OSError, EOFError, pickle.UnpicklingError):  # absent, or cut short by a power cut
            return None
        return compiled if saved_key == key else None

    def holds(self, key: Any) -> bool:
        return Path(self._data_path(self._name_of(key))).is_file()

    def _name_of(self, key: Any) -> str:
        digest = hashlib.sha256(repr((self._version, self._source_stamp, key)).encode()).hexdigest()
        return str(self._data_name(int(digest[:15], 16)))


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Raises RuntimeError where no folder is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _FileForEachKey(self.cache_path, self._impl.filename_base, stamp)

    def holds(self, signature: Any, target_context: Any) -> bool:
        return bool(self._cache_file.holds(self._index_key(signature, target_context.codegen())))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that it could compile with, which takes longer than a request."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)
