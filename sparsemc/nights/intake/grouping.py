"""Gathering a night's arrivals by file, folder or table, each with the files that they take the place of."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection

from sparsemc.ingestion.lakes.tables import appended
from sparsemc.nights.intake.listing import InputFile
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.paths import is_of_dataset, path_key
from sparsemc.nights.updates import Arrival, Update
from sparsemc.store.files import members


def grouped(
    arrivals: list[Arrival], listed: dict[str, InputFile], changed: Collection[str], ledger: Ledger
) -> tuple[Ledger, list[Update]]:
    """Group the arrivals into one update for each file, folder or table, and return the ledger with those.

    In that ledger, a file deleted from a folder that was not overwritten no longer belongs to the folder.
    """
    tables = {one.dataset for one in listed.values() if one.file.member}
    new, latest = defaultdict[str, list[Arrival]](list), defaultdict[str, dict[str, Part]](dict)
    for arrival in arrivals:
        new[arrival.part.dataset].append(arrival)
    for part in sorted(ledger.parts, key=lambda part: part.sequence):
        if part.retired_in is None:
            latest[part.dataset][part.file] = part
    known, deleted, updates = {part.file for part in ledger.parts}, set[str](), []
    stamps, holding = dict(ledger.stamps), {part.file for part in ledger.active}
    for dataset in dict.fromkeys([*new, *sorted(tables)]):
        own, unlisted = new[dataset], latest[dataset].keys() - listed.keys()
        arrived = {arrival.part.file for arrival in own}
        others = {key: part for key, part in latest[dataset].items() if key in listed and key not in arrived}
        refused = [Arrival(part, listed[key].file) for key, part in others.items() if part.status != "taken"]
        replaces = {arrival.part.file for arrival in own if not arrival.part.start} & known
        if dataset in tables:
            # A folder of Parquet files may have been made a table.
            replaces |= unlisted | ({path_key(arrival.file.name) for arrival in own} & known)
            refused = [one for one in refused if one.part.status == "unreadable"]
            if replaces:
                # Rewritten files have the first claim to the removed ones' lines.
                appends = appended([arrival.file for arrival in own])
                own = sorted(own, key=lambda arrival: arrival.file.path in appends)
        elif is_of_dataset(own[0].file.name):
            gone = (
                unlisted - {path_key(str(file)) for file in members(own[0].file.path.parent)}
                if unlisted
                else set()
            )
            is_untouched = any(key not in changed and part.status == "taken" for key, part in others.items())
            if gone == unlisted and not is_untouched and not all(arrival.part.start for arrival in own):
                replaces |= gone | {one.part.file for one in refused if one.part.file in holding}
                # Should the folder have to wait, a part that was written again as it was must still count as new.
                for key in (key for key, part in others.items() if gone and part.status == "taken"):
                    stamps.pop(key, None)
            else:
                deleted |= gone
            # What a refused file had before may have moved to the others.
            replaces |= {one.part.file for one in refused if replaces}
        if own or replaces:
            updates.append(Update(dataset, own, frozenset(replaces), dataset in tables, refused))
    detached = (dataclasses.replace(p, dataset=p.file) for p in ledger.active if p.file in deleted)
    return dataclasses.replace(ledger.with_parts(detached), stamps=stamps), updates
