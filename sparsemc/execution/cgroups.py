"""The limits that Linux control groups put on this process.

SLURM and systemd set theirs on a nested group, or on one above the process's own. Dask reads only the root's
memory limit, and only one group's CPU quota.
"""

import functools
import math
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

_MEMORY_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
_CPU_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


@dataclass(frozen=True)
class Limits:
    """One for each group that sets it. The least holds."""

    memory: list[int]  # bytes
    cores: list[int]


@functools.cache
def limits(root: Path = Path("/")) -> Limits:
    memory = [limit for group in _groups(root, "memory") for limit in _numbers(group, _MEMORY_FILES)]
    # A quota and its period. Without a quota, which reads "max" or -1, there is only the period.
    quotas = [_numbers(group, _CPU_FILES) for group in _groups(root, "cpu")]
    return Limits(memory, [math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2])


def _groups(root: Path, controller: str) -> list[Path]:
    """Return the folders of the process's group and of all above it. A container sees only some of them."""
    mount = root / "sys/fs/cgroup"
    folders = [mount, mount / controller]
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one tree, and names no controllers. Version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            tree = mount / controller if controllers else mount
            group = PurePosixPath(path.lstrip("/"))
            folders += [tree / level for level in (group, *group.parents)]
    return list(dict.fromkeys(folders))


def _numbers(group: Path, names: tuple[str, ...]) -> list[int]:
    return [int(word) for name in names for word in _text(group / name).split() if word.isdigit()]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
