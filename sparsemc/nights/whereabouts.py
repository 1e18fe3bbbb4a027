"""Which of the files that a home has met are still there."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath

from sparsemc.nights.ledger import GONE, Ledger, Part
from sparsemc.store.locations import locate


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def is_of_dataset(path: str) -> bool:
    """Say whether a file is one of those that Spark, Dask or Hive write together, and overwrite together."""
    name = PurePosixPath(path)
    return "=" in name.parent.name or bool(re.match(r"part[-._]|\d{6}_\d", name.name))


class Whereabouts:
    """Storage is asked only about files that are not `listed` tonight, and only when it matters."""

    def __init__(self, ledger: Ledger, listed: Collection[str]) -> None:
        self._exists = dict.fromkeys(listed, True)
        self._of_origin = defaultdict[str, list[str]](list)
        self._in_folder = defaultdict[str, list[str]](list)
        self._files = ledger.files
        for path, (stamp, origin) in ledger.files.items():
            if stamp != GONE:
                self._of_origin[origin].append(path)
                self._in_folder[folder_of(path)].append(path)

    def is_gone(self, part: Part) -> bool:
        return not any(map(self._is_there, self._of_origin[part.origin]))

    def emptied_origins(self, folder: str) -> set[str]:
        """Return the origins of a folder's earlier files, if all have gone since it last brought a new one."""
        paths = self._in_folder[folder]
        return set() if any(map(self._is_there, paths)) else {self._files[path][1] for path in paths}

    def departures(self, folders: Collection[str]) -> dict[str, list[str]]:
        """Return the ledger's notes for the files that have left these folders."""
        paths = (path for folder in folders for path in self._in_folder[folder])
        return {path: [GONE, self._files[path][1]] for path in paths if not self._is_there(path)}

    def _is_there(self, path: str) -> bool:
        if path not in self._exists:
            self._exists[path] = locate(path).is_file()
        return self._exists[path]
