"""`current.json`: the one file by which any program finds a nightly home's current run."""

import json
from typing import Any

from sparsemc.errors import DamagedError, InputError
from sparsemc.store.files import write_whole
from sparsemc.store.locations import Location

_NAME = "current.json"
_MEMBERS = {"top": "top.parquet", "model": "model", "report": "report.html", "summary": "summary.json"}


def point_at(home: Location, run: int, folder: str) -> None:
    paths = {key: f"runs/{folder}/{name}" for key, name in _MEMBERS.items()}
    if (home / "runs" / folder / "similar.parquet").is_file():
        paths["similar"] = f"runs/{folder}/similar.parquet"
    content = (json.dumps({"run": run, **paths}, indent=2) + "\n").encode()
    if not (home / _NAME).is_file() or (home / _NAME).read_bytes() != content:
        write_whole(home / _NAME, content)


def current_model(home: Location) -> Location:
    try:
        return _named(home)["model"]
    except FileNotFoundError:
        raise InputError(f"{home} has published no model yet. Run `sparsemc nightly`.") from None


def has_pointer(home: Location) -> bool:
    return (home / _NAME).is_file()


def check_pointer(home: Location) -> None:
    """Raise `DamagedError` unless the pointer is there, and all that it names."""
    try:
        named = _named(home)
    except FileNotFoundError:
        raise _damaged(home, "is missing") from None
    for path in named.values():
        if not path.exists():
            raise _damaged(home, f"names {path}, which is missing")


def _named(home: Location) -> dict[str, Location]:
    try:
        pointer: dict[str, Any] = json.loads((home / _NAME).read_bytes())
        return {key: home / str(pointer[key]) for key in _MEMBERS}
    except (ValueError, KeyError, TypeError):
        raise _damaged(home, "is damaged") from None


def _damaged(home: Location, problem: str) -> DamagedError:
    return DamagedError(f"{home / _NAME} {problem}. Run `sparsemc nightly`, which writes it again.")
