"""Compiling the usual job's kernels on a second core, the first time that they are needed.

Numba compiles on one thread. So another process begins at the other end of the list in usual.json, which
`make reference` writes, and the two meet in the disk cache.
"""

import atexit
import functools
import gc
import json
import logging
import pkgutil
import subprocess
import sys
from importlib import resources
from typing import Any

from numba.core import types
from numba.core.types.containers import BaseNamedTuple, BaseTuple

log = logging.getLogger(__name__)


def described(kind: Any) -> Any:
    """Return one of Numba's types as JSON."""
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout} {'writable' if kind.mutable else 'read-only'}"
    if isinstance(kind, BaseNamedTuple):
        return {
            f"{kind.instance_class.__module__}:{kind.instance_class.__name__}": list(map(described, kind))
        }
    return list(map(described, kind)) if isinstance(kind, BaseTuple) else str(kind)


def _type_of(description: Any) -> Any:
    if isinstance(description, dict):
        ((name, members),) = description.items()
        return BaseTuple.from_types(list(map(_type_of, members)), pkgutil.resolve_name(name))
    if isinstance(description, list):
        return BaseTuple.from_types(list(map(_type_of, description)))
    if " " not in description:
        return getattr(types, description)
    dtype, dimensions, layout, access = description.split()
    return types.Array(getattr(types, dtype), int(dimensions), layout, readonly=access == "read-only")


def usual_kernels() -> list[tuple[Any, tuple[Any, ...]]]:
    """Return each with its arguments' types, in the order in which a job needs them."""
    listed = json.loads(resources.files(__package__).joinpath("usual.json").read_bytes())
    return [(pkgutil.resolve_name(name), tuple(map(_type_of, arguments))) for name, *arguments in listed]


@functools.cache
def compile_ahead() -> None:
    """Start the other process, unless it has run before. It ends with this one."""
    kernel, signature = usual_kernels()[-1]
    if hasattr(kernel._cache, "holds") and not kernel._cache.holds(signature, kernel.targetctx):
        log.info("The first fit on this machine compiles for its processor, which takes 10 to 15 seconds.")
        quiet = subprocess.DEVNULL
        helper = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet
        )
        atexit.register(helper.wait)
        atexit.register(helper.terminate)


if __name__ == "__main__":
    gc.disable()
    for kernel, signature in reversed(usual_kernels()):
        kernel.compile(signature)
