"""A folder whose whole content is replaced in one step, on a disk or an object store.

The content is in a subfolder, and the root's attributes name the current one.
"""

import contextlib
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from sparsemc.errors import DamagedError
from sparsemc.store.arrays import group_metadata, read_attributes
from sparsemc.store.files import VERSION_NAME, flush_tree, making_folder, members, remove, write_whole
from sparsemc.store.locations import Location
from sparsemc.store.locks import Lock


def current_version(root: Location) -> Location:
    return root / str(read_attributes(root)["current"])


def _current_name(root: Location) -> str | None:
    with contextlib.suppress(DamagedError):
        return current_version(root).name
    return None


@contextlib.contextmanager
def new_version(root: Location, attributes: Mapping[str, Any]) -> Iterator[Location]:
    """Yield a folder to fill. It then becomes the current one, and the one before is removed."""
    with making_folder(root), Lock(root, exclusive=True) as lock:
        version = root / f"version-{uuid.uuid4().hex[:16]}"
        try:
            yield version
            flush_tree(version)
            before = _current_name(root)
            write_whole(root / "zarr.json", group_metadata({**attributes, "current": version.name}))
        except BaseException:
            if _current_name(root) != version.name:
                remove(version)
            raise
        # Without a lock, any other version may be another writer's.
        for old in members(root):
            if old != version and VERSION_NAME.fullmatch(old.name) and (lock.protects or old.name == before):
                remove(old)
