"""The migration of a ledger of format 1. Nothing else knows of that format."""

from typing import Any


def migrated(ledger: dict[str, Any]) -> dict[str, Any]:
    """Return it in format 2."""
    parts = [
        _renamed(part, met="sequence", turn="order") | {"is_swapped": "swapped" in part["reason"]}
        for part in ledger["parts"]
    ]
    runs = [
        run | {"quotes_input": not {"'", '"'}.isdisjoint("".join(run["reasons"]))} for run in ledger["runs"]
    ]
    return _renamed(ledger, doomed="garbage") | {"parts": parts, "runs": runs, "version": 2}


def _renamed(fields: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in fields.items()}
