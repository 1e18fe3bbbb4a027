"""The formats that sparsemc writes, and how a folder says which it holds."""

import json
from dataclasses import dataclass
from typing import Any

from sparsemc.errors import InputError
from sparsemc.store.arrays import read_attributes
from sparsemc.store.files import VERSION_NAME, members
from sparsemc.store.locations import Location


@dataclass(frozen=True)
class Format:
    noun: str
    version: int
    members: tuple[str, ...]

    @property
    def tag(self) -> dict[str, Any]:
        return {"format": f"sparsemc-{self.noun}", "version": self.version}

    def is_at(self, path: Location) -> bool:
        """Say whether `path` holds this format, even with a damaged root."""
        try:
            return bool(
                json.loads((path / "zarr.json").read_bytes())["attributes"]["format"] == self.tag["format"]
            )
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            if self.members:
                return all((path / member / "zarr.json").is_file() for member in self.members)
            # Without its root, a model was never finished, and holds nothing.
            return (path / "zarr.json").is_file() and any(
                VERSION_NAME.fullmatch(one.name) for one in members(path)
            )

    def read_root(self, path: Location) -> dict[str, Any]:
        if not self.is_at(path):
            problem = f"is not a sparsemc {self.noun}" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}.")
        root = read_attributes(path)
        if root["version"] > self.version:
            raise InputError(
                f"{path} has {self.noun} format {root['version']}, and this sparsemc reads up to "
                f"{self.version}. Upgrade sparsemc."
            )
        return root


STORE = Format("store", 3, ("segments", "blocks", "snapshots"))
MODEL = Format("model", 2, ())
HOME = Format("home", 1, ("store",))
