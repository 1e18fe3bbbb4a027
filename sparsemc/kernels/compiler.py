"""The compiler settings that all kernels share."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from sparsemc.kernels.disk_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices edits to a kernel's own file only, so the files that kernels
# inline are hashed into each kernel's name.
_INLINED = ("compiler.py", "heaps.py", "lanes.py", "spreading.py", "words.py")
_STAMP = hashlib.sha256(b"".join(Path(__file__).with_name(f).read_bytes() for f in _INLINED)).hexdigest()[:8]


def compiled(function: Function) -> Function:
    """Compile on first use, serial and without the GIL, and keep the result on disk."""
    function.__qualname__ += f"_{_STAMP}"
    kernel = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel._cache = KernelCache(function)
    return cast(Function, kernel)


def subroutine(function: Function) -> Function:
    """Mark a piece of several kernels, which is compiled once. It counts no references, so it cannot make arrays."""
    internal = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", _nrt=False, **internal))


def inlined(function: Function) -> Function:
    """Mark a piece of a kernel that is too small, or too near its registers, to be called."""
    return cast(Function, numba.njit(function, error_model="numpy", inline="always"))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function by the LLVM instructions that it emits."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))
