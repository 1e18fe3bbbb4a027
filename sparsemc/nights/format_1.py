"""The migration of a ledger of format 1. Nothing else knows of that format."""

import hashlib
from typing import Any

from sparsemc.fingerprints import fingerprint


def migrated(ledger: dict[str, Any]) -> dict[str, Any]:
    parts = [
        _renamed(part, met="sequence", turn="order") | {"is_swapped": "swapped" in part["reason"]}
        for part in ledger["parts"]
    ]
    runs = [
        run
        | {"quotes_input": not {"'", '"'}.isdisjoint("".join(run["reasons"])), "basis": _basis(run, parts)}
        for run in ledger["runs"]
    ]
    return _renamed(ledger, doomed="garbage") | {"parts": parts, "runs": runs, "version": 2}


def _basis(run: dict[str, Any], parts: list[dict[str, Any]]) -> str:
    """The old basis was a hash of the parts and the choices. If it is of those taken by that run, restate it."""
    taken = [part for part in parts if part["status"] == "taken" and (part["run"] or 0) <= run["number"]]
    corrections = sorted((part["sequence"], part["origin"]) for part in taken if part["corrects"])
    corrected_at = {origin: sequence for sequence, origin in corrections}
    active = [part for part in taken if part["sequence"] >= corrected_at.get(part["origin"], 0)]
    names = [part["name"] for part in active if part["lines"]]
    choices = run["choices"]
    fitting = [list(option) for option in sorted(choices["fitting"].items())]
    text = repr((None, [names, ("Choices", [fitting, choices["top"], choices["window"], choices["deny"]])]))
    is_of_those = run["basis"] == hashlib.sha256(text.encode()).hexdigest()[:16]
    return fingerprint(names, [], lasting=True) if is_of_those else ""


def _renamed(fields: dict[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in fields.items()}
