"""The formats that sparsemc writes, and how a folder says which it holds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sparsemc.errors import InputError
from sparsemc.store.arrays import read_attributes


@dataclass(frozen=True)
class Format:
    noun: str
    version: int
    members: tuple[str, ...]

    @property
    def tag(self) -> dict[str, Any]:
        return {"format": f"sparsemc-{self.noun}", "version": self.version}

    def is_at(self, path: Path) -> bool:
        """Say whether `path` holds this format, even with a damaged root."""
        try:
            return bool(
                json.loads((path / "zarr.json").read_bytes())["attributes"]["format"] == self.tag["format"]
            )
        except (OSError, ValueError, KeyError, TypeError):
            return all((path / member / "zarr.json").is_file() for member in self.members)

    def read_root(self, path: Path) -> dict[str, Any]:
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


STORE = Format("store", 1, ("segments", "blocks", "snapshots"))
MODEL = Format("model", 1, ("row_ids", "col_ids", "estimate"))
