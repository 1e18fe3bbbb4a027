"""The stop for a table that leaves its columns in doubt: its first lines, and the flags of each likely reading."""

import itertools

from sparsemc.errors import InputError
from sparsemc.ingestion.infer.choice import DoubtError, Told
from sparsemc.ingestion.infer.names import known_role
from sparsemc.ingestion.infer.roles import flag, label
from sparsemc.ingestion.infer.rule import choose_roles
from sparsemc.ingestion.tables import Table

_LINES, _COLUMNS, _CHARACTERS, _READINGS = 3, 10, 24, 16


def stop_for(table: Table, told: Told, doubt: DoubtError) -> InputError:
    lines = [f"{table.source}: {doubt.reason}. Its first lines are:", *_first_lines(table, doubt)]
    readings = [
        " ".join(flag(role, choice, table.names) for role, choice in answer.items())
        for answer in _whole_answers(table, told, doubt, _READINGS)
    ]
    if readings:
        lines += ["Pass one of these:", *(f"  `{reading}`" for reading in dict.fromkeys(readings))]
    if len(readings) >= _READINGS - 1:
        lines.append("Or name other columns with these flags.")
    return InputError("\n".join(lines))


def _whole_answers(table: Table, told: Told, doubt: DoubtError, room: int) -> list[Told]:
    """Return about `room` answers, each with all that it takes to get past any further doubt.

    The last answer is the plainest, such as no value at all, so it always stays.
    """
    answers = [*doubt.answers[:-1][: room - 1], *doubt.answers[-1:]]
    each = max(room // max(len(answers), 1), 2)
    return [whole for answer in answers for whole in _completed(table, told, answer, each)]


def _completed(table: Table, told: Told, answer: Told, room: int) -> list[Told]:
    if "wide" in answer:
        return [answer]
    try:
        roles = choose_roles(table, told | answer)
    except DoubtError as further:
        rests = _whole_answers(table, told | answer, further, room)
        return [answer | rest for rest in rests if "wide" not in rest]
    if "value" in roles.positions and "value" not in told | answer and not known_role(roles.name("value")):
        # In a table that is in doubt, nothing is taken for the value unseen.
        return [answer | {"value": roles.positions["value"]}, answer | {"value": False}]
    return [answer]


def _first_lines(table: Table, doubt: DoubtError) -> list[str]:
    roles = {k: role for role, k in doubt.so_far.items()}
    for answer in doubt.answers:
        for role, k in answer.items():
            if not isinstance(k, bool):
                roles.setdefault(k, f"{role}?")
    shown = sorted(sorted(range(len(table.names)), key=lambda k: k not in roles)[:_COLUMNS])
    cells = {k: [repr(cell[:_CHARACTERS]) for cell in table.sample[k][:_LINES]] for k in shown}
    columns = [[roles.get(k, ""), label(k, table.names), *cells[k]] for k in shown]
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join(["", *map(str.ljust, cells, widths)]).rstrip()
        for cells in itertools.zip_longest(*columns, fillvalue="")
    ]
