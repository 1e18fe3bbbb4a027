"""The stop for a table that leaves its columns in doubt: its first lines, and the flags of each likely reading."""

import itertools
from collections.abc import Iterator

from sparsemc.errors import InputError
from sparsemc.ingestion.choosing import DoubtError, Told, choose_roles
from sparsemc.ingestion.roles import flag, label
from sparsemc.ingestion.tables import Table

_LINES, _COLUMNS, _CHARACTERS, _READINGS = 3, 10, 24, 8


def stop_for(table: Table, told: Told, doubt: DoubtError) -> InputError:
    lines = [f"{table.source}: {doubt.reason}. Its first lines are:", *_first_lines(table, doubt)]
    readings = [
        " ".join(flag(role, choice, table.names) for role, choice in answer.items())
        for answer in itertools.islice(_whole_answers(table, told, doubt), _READINGS)
    ]
    if readings:
        lines += ["Pass one of these:", *(f"  {reading}" for reading in dict.fromkeys(readings))]
    return InputError("\n".join(lines))


def _whole_answers(table: Table, told: Told, doubt: DoubtError) -> Iterator[Told]:
    """Yield the answers, each with whatever else it takes to get past any further doubt."""
    for answer in doubt.answers:
        try:
            if "wide" not in answer:
                choose_roles(table, told | answer)
            yield answer
        except DoubtError as further:
            for rest in itertools.islice(_whole_answers(table, told | answer, further), 3):
                if "wide" not in rest:
                    yield answer | rest


def _first_lines(table: Table, doubt: DoubtError) -> list[str]:
    roles = {k: role for role, k in doubt.so_far.items()}
    for answer in doubt.answers:
        for role, k in answer.items():
            if not isinstance(k, bool):
                roles.setdefault(k, f"{role}?")
    shown = sorted(sorted(range(len(table.names)), key=lambda k: k not in roles)[:_COLUMNS])
    columns = [
        # Quoted, so that forgetting finds any id in a home's old messages.
        [
            roles.get(k, ""),
            label(k, table.names),
            *(repr(cell[:_CHARACTERS]) for cell in table.sample[k][:_LINES]),
        ]
        for k in shown
    ]
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join(["", *map(str.ljust, cells, widths)]).rstrip()
        for cells in itertools.zip_longest(*columns, fillvalue="")
    ]
