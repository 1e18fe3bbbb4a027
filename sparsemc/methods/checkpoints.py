"""What a long job writes down, so that the same job can go on after it is killed."""

import contextlib
import json
import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from sparsemc.errors import DamagedError
from sparsemc.figures import Figures
from sparsemc.model.parts import read_parts, write_parts
from sparsemc.store.arrays import group_metadata, read_attributes
from sparsemc.store.files import members, remove, write_whole
from sparsemc.store.locations import Location
from sparsemc.store.versions import current_version, new_version

log = logging.getLogger(__name__)

Tree = TypeVar("Tree")

LEAST_SECONDS = 1.0
# Saving takes at most one part in this many of the time.
_RARITY = 15


class Checkpoints:
    """Without a folder, it keeps nothing."""

    def __init__(self, folder: Location | None = None) -> None:
        self._folder = folder
        self._due = time.monotonic() + LEAST_SECONDS

    @staticmethod
    def of_job(folder: Location, job: str) -> "Checkpoints":
        """Return those of the job with this fingerprint. Another job's are thrown away."""
        if members(folder) and not members(folder / job):
            log.warning(
                "The data or options have changed since the interrupted run, so the fit starts afresh."
            )
            remove(folder)
        return Checkpoints(folder / job)

    def part(self, name: str) -> "Checkpoints":
        return Checkpoints(self._folder and self._folder / name)

    def remember(self, name: str, work: Callable[[], Any]) -> Any:
        """Return what `work` returned before, or do it now. JSON must be able to hold its result."""
        if self._folder is None:
            return work()
        with contextlib.suppress(DamagedError):
            return json.loads(read_attributes(self._folder / name)["result"], object_hook=Figures)
        result = work()
        write_whole(self._folder / name / "zarr.json", group_metadata({"result": json.dumps(result)}))
        return result

    def state(self, kind: type[Tree]) -> Tree | None:
        with contextlib.suppress(DamagedError):
            return read_parts(current_version(self._folder / "state"), kind) if self._folder else None
        return None

    def offer(self, state: Any) -> None:
        """Save the state, if it is time to."""
        if self._folder and (started := time.monotonic()) >= self._due:
            with new_version(self._folder / "state", {}) as version:
                write_parts(version, state)
            now = time.monotonic()
            self._due = now + (max(LEAST_SECONDS, _RARITY * (now - started)) if LEAST_SECONDS else 0)
