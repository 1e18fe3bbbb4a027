"""What a long job writes down, so that the same job can go on after it is killed."""

import contextlib
import dataclasses
import json
import logging
import time
import typing
from collections.abc import Callable
from typing import Any

from sparsemc.errors import DamagedError, InputError
from sparsemc.fingerprints import fingerprint
from sparsemc.fitting.recipe import Recipe
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.state import RowState
from sparsemc.matrix.trees import Group, read_tree, write_tree
from sparsemc.options import alternatives
from sparsemc.store.arrays import group_metadata, read_attributes
from sparsemc.store.files import members, remove, write_whole
from sparsemc.store.locations import Location
from sparsemc.store.versions import current_version, new_version
from sparsemc.summaries import Summary

log = logging.getLogger(__name__)

LEAST_SECONDS = 1.0
# Saving takes at most one part in this many of the time.
_RARITY = 15


class Checkpoints:
    """Without a folder, it keeps nothing."""

    def __init__(self, folder: Location | None = None) -> None:
        self._folder = folder
        self._due = time.monotonic() + LEAST_SECONDS

    @staticmethod
    def of_job(
        folder: Location, data: Matrix, recipe: Recipe, *options: Any, afresh: bool = False
    ) -> "Checkpoints":
        """Return those of a job on these very entries, of which the degrees tell a split from the whole.

        Another job's are thrown away. If it had other data, that is an error, unless this one may start `afresh`.
        """
        entries = fingerprint(data.snapshot, data.degrees, data.timed is None, data.period)
        features = [table and table.fingerprint for table in (data.row_features, data.col_features)]
        job = f"{entries}-{fingerprint(recipe.method.name, recipe, features, *options)}"
        if not afresh and any(not old.name.startswith(entries) for old in members(folder)):
            remove(folder)
            raise InputError(
                "The data have changed since the interrupted run, so it cannot be resumed, and its progress is "
                "discarded. Run this again to start afresh."
            )
        if members(folder) and not members(folder / job):
            log.warning(
                "The data or options have changed since the interrupted run, so the fit starts afresh."
            )
            remove(folder)
        return Checkpoints(folder / job)

    def part(self, name: str) -> "Checkpoints":
        return Checkpoints(self._folder and self._folder / name)

    def keep(self, name: str, result: Any) -> None:
        """JSON must be able to hold the result."""
        if self._folder:
            write_whole(self._folder / name / "zarr.json", group_metadata({"result": json.dumps(result)}))

    def recall(self, name: str) -> Any:
        if self._folder:
            with contextlib.suppress(DamagedError):
                return json.loads(read_attributes(self._folder / name)["result"], object_hook=Summary)
        return None

    def remember(self, name: str, work: Callable[[], Any]) -> Any:
        """Return what `work` returned before, or do it now."""
        if (result := self.recall(name)) is None:
            self.keep(name, result := work())
        return result

    def state(self, kind: type) -> Any:
        with contextlib.suppress(DamagedError):
            if not self._folder:
                return None
            return _from_group(read_tree(current_version(self._folder / "state")), kind)
        return None

    def offer(self, state: Any) -> None:
        """Save the state, if it is time to."""
        if self._folder and (started := time.monotonic()) >= self._due:
            with new_version(self._folder / "state", {}) as version:
                write_tree(version, _as_group(state))
            now = time.monotonic()
            self._due = now + (max(LEAST_SECONDS, _RARITY * (now - started)) if LEAST_SECONDS else 0)


def _as_group(state: Any) -> Any:
    """Only the version that wrote a checkpoint reads it, so the fields' own names will do."""
    if isinstance(state, tuple):
        return Group({str(number): part for number, part in enumerate(state)})
    if not dataclasses.is_dataclass(state):
        return state
    return Group({field.name: _as_group(getattr(state, field.name)) for field in dataclasses.fields(state)})


def _from_group(group: Any, hint: Any) -> Any:
    if isinstance(group, RowState):
        # The next checkpoint removes this one, and the solver or the model may still need the state.
        return group.copied()
    if not isinstance(group, Group):
        return group
    if typing.get_origin(hint) is tuple:
        return tuple(group[str(number)].copied() for number in range(len(group)))
    hints = typing.get_type_hints(kind := alternatives(hint)[0])
    return kind(**{name: _from_group(value, hints[name]) for name, value in group.items()})
