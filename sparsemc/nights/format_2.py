"""The migration of a ledger of format 2, in which a part's lines were just those of its own segments."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sparsemc.nights.lines.sets import as_text, first_lines, union
from sparsemc.nights.paths import dataset_key, member_key, partition_key, path_key, table_keys
from sparsemc.nights.redaction import without_quotes
from sparsemc.store.snapshots import Snapshot

Fields = dict[str, Any]

_SAME_FIELDS = (
    *("name", "path", "digest", "start", "stop", "sequence", "order", "status", "ends_mid_line", "accepted"),
    *("reason", "copy", "lines", "run", "reading", "known_cols", "is_swapped"),
)


def migrated(ledger: Fields, snapshot: Snapshot) -> tuple[Fields, Snapshot]:
    """Return the ledger in format 3, and the snapshot with its segments numbered."""
    parts, numbers = {part["name"]: part for part in ledger["parts"]}, defaultdict(list)
    retired_in, segments = _retirements(ledger), []
    for number, segment in enumerate(snapshot.segments):
        numbers[segment.part].append(number)
        order, is_dropped = parts[segment.part]["order"], segment.part in retired_in
        segments.append(
            dataclasses.replace(segment, source="", number=number, order=order, is_dropped=is_dropped)
        )

    def lines_of(names: Iterable[str]) -> str:
        return as_text(union(first_lines(k, segments[k].lines) for name in names for k in numbers[name]))

    def run_in_format_3(run: Fields) -> Fields:
        new = {name: one for name, one in run.items() if name not in ("basis", "quotes_input")}
        new["reasons"] = list(map(without_quotes, run["reasons"])) if run["quotes_input"] else run["reasons"]
        if run["status"] == "published" and run["folder"]:
            had = [name for name, part in parts.items() if part["run"] and part["run"] <= run["number"]]
            held = [name for name in had if retired_in.get(name, run["number"] + 1) > run["number"]]
            new["holdings"], new["event_weights"] = {"held": lines_of(held)}, snapshot.event_weights
            new["next_segment"] = max((k for name in had for k in numbers[name]), default=-1) + 1
        return new

    tables = {stamp.rpartition(" ")[0] for stamp, _ in ledger["files"].values() if " " in stamp}
    last_paths = {part["origin"]: part["path"] for part in parts.values() if part["status"] == "taken"}
    # A part without bytes stood for a table's removals.
    new_parts = [
        _part(part, ledger["files"], tables, last_paths)
        | {"holds": lines_of([name]), "retired_in": retired_in.get(name)}
        for name, part in parts.items()
        if part["stop"] or part["status"] == "unreadable"
    ]
    return {
        "parts": new_parts,
        "runs": list(map(run_in_format_3, ledger["runs"])),
        "stamps": _stamps(ledger["files"], new_parts),
        "tables": {path_key(table): table_keys(table, "") for table in tables},
        "holdings": {"held": lines_of(parts.keys() - retired_in.keys())},
        "stored": lines_of(parts),
        "next_part": max(part["sequence"] for part in parts.values()) + 1,
        "next_segment": len(segments),
        "may_quote_ids": True,
        **{name: ledger[name] for name in ("keep", "forgotten", "garbage")},
    }, dataclasses.replace(snapshot, segments=tuple(segments))


def _retirements(ledger: Fields) -> dict[str, int]:
    """Return the parts that were corrected or replaced, each with the first run that was made without it."""
    taken = [part for part in ledger["parts"] if part["status"] == "taken"]
    by_origin, found = defaultdict[str, list[str]](list), dict[str, int]()
    for part in sorted(taken, key=lambda part: part["sequence"]):
        for name in (*part.get("replaces", ()), *by_origin[part["origin"]] * part["corrects"]):
            run = part["run"] or len(ledger["runs"]) + 1
            found[name] = min(found.get(name, run), run)
        by_origin[part["origin"]].append(part["name"])
    return found


def _part(old: Fields, files: Fields, tables: set[str], last_paths: dict[str, str]) -> Fields:
    new, is_taken = {name: old[name] for name in _SAME_FIELDS if name in old}, old["status"] == "taken"
    new["path"] = path = last_paths[old["origin"]] if is_taken else old["path"]
    if table := next((table for table in tables if path.startswith(f"{table}/")), None):
        dataset = path_key(table)
        file = member_key(dataset, path.removeprefix(table))
    elif is_taken and files[path][1] != old["origin"]:
        # Its path has gone on to other lines, so it is as a file that was deleted.
        file = dataset = old["origin"]
    else:
        file, dataset = path_key(path), dataset_key(path)
    if old["status"] == "unreadable":
        new["reason"] = without_quotes(old["reason"])
    return new | {
        "file": file,
        "dataset": dataset,
        "in_table": bool(table),
        "may_replace": bool(old.get("replaces") or old["corrects"]) and not is_taken,
        "partition": partition_key(path),
        "version": old["origin"] if is_taken or old["start"] else old["name"],
        "batch": old["sequence"],
        "replaces": [file] if old["corrects"] else [],
        "size": old["lines"] * is_taken,
        "drops": bool(old["corrects"] or old.get("replaces")),
        "holds_some": is_taken and not table and old["newest"] is not None,
        "times": [] if old["newest"] is None else [old["newest"]] * 2,
    }


def _stamps(files: Fields, parts: list[Fields]) -> dict[str, str]:
    """Leave out the files that must be looked at again: copies, and a table's that were not taken."""
    return {
        part["file"]: part["digest"] if part["in_table"] else files[part["path"]][0]
        for part in parts
        if part["retired_in"] is None and (not part["in_table"] or part["status"] in ("taken", "unreadable"))
    }
