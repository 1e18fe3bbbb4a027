"""Choosing the columns of row ids and of column ids."""

import itertools

import numpy as np

from sparsemc.ingestion.infer.cells import are_alike, are_lists, filled, is_fixed_by
from sparsemc.ingestion.infer.choice import Choice, Column, Told, preferring
from sparsemc.ingestion.infer.names import is_index_name
from sparsemc.ingestion.times import readable_seconds

_DAY = 86400


def take_named(choice: Choice, role: str) -> None:
    named = sorted((c for c in choice.free if c.name.role == role), key=lambda c: c.name.preference)
    if role in choice.chosen or not named:
        return
    best = named[0]
    rivals = [other for other in named[1:] if _are_rivals(best, other)]
    # Such as from_user and to_user.
    if role == "row" and not choice.has_name_for("col") and [c.name.word for c in rivals] == [best.name.word]:
        choice.take("col", rivals.pop())
    if rivals:
        raise choice.doubt_among(role, f"{role} ids", [best, *rivals])
    choice.take(role, best)


def _are_rivals(best: Column, other: Column) -> bool:
    if best.name.is_transaction:
        return False  # a session or an order: either will do
    if best.name.word == other.name.word:
        is_peer = best.name.preference == other.name.preference
    else:
        is_peer = best.name.group == other.name.group
    return is_peer and not are_alike(best.sample, other.sample)


def take_event_id(choice: Choice) -> None:
    """Take a column named `event_id`, unless its first cells show that it is none: blank, or shared by two cells."""
    named = [
        c
        for c in choice.free
        if (c.name.word, c.name.qualifiers) == ("event", ()) and c.name.suffix in ("id", "uuid")
    ]
    if choice.is_open("event_id") and named:
        ids, rows, cols = (column.sample for column in (named[0], choice.chosen["row"], choice.chosen["col"]))
        if len(filled(ids)) == len(ids) and len(set(zip(ids, rows, cols, strict=False))) == len(set(ids)):
            choice.take("event_id", named[0])


def candidates(choice: Choice) -> list[Column]:
    """Return the free columns, less those named as the lines' numbers, while enough are left without them."""
    left = list(choice.free)
    for column in choice.free if choice.table.has_header else ():
        is_unique = column.name.role is not None or column.levels == len(column.sample)
        numbers_lines = is_index_name(choice.table.names[column.position]) or (
            column.name.is_line_id and is_unique
        )
        if numbers_lines and len(left) > len(choice.open_ids):
            left.remove(column)
    return left


def take_others(choice: Choice, times: list[Column], values: list[Column]) -> None:
    roles, left = choice.open_ids, candidates(choice)
    if not roles:
        return
    if len(left) < len(roles):
        spare = times + values if len(left) + 1 == len(roles) else []
        raise choice.doubt(
            f"it needs a column of row ids and one of column ids, and lacks the {roles[len(left)]} ids. Check --sep",
            [{roles[-1]: column.position} for column in spare],
        )
    ids = [_partner(choice, roles[0], left)] if len(roles) == 1 else _first_two(choice, left)
    by_role = dict(zip(roles, ids, strict=True))
    _check_not_values(choice, by_role, times)
    for role, column in by_role.items():
        _check_not_lists(choice, column)
        choice.take(role, column)


def _partner(choice: Choice, role: str, left: list[Column]) -> Column:
    """Beside one known id, prefer a column that is named as an id, and that is no mere trait of the known one."""
    other_role = "col" if role == "row" else "row"
    known = choice.chosen[other_role]
    first, *rest = left = preferring(
        left,
        lambda column: not _is_trait(column, known),
        lambda column: column.could_be_ids,
        lambda column: not column.never_repeats,
        lambda column: column.name.is_id and column.name.suffix not in ("name", "type"),
    )
    # Numbers after it are left to be the value, unless a name has settled that.
    rest_are_values = all(column.is_numeric and not column.name.is_id for column in rest)
    if rest and not (rest_are_values and not (choice.has_name_for("value") and first.is_numeric)):
        raise choice.doubt_among(role, f"{role} ids", left)
    if _is_trait(first, known) and first.name.role == other_role:
        raise choice.doubt(
            f"{first.label} only describes {known.label}, and no column has the {role} ids", []
        )
    return first


def _is_trait(column: Column, of: Column) -> bool:
    return is_fixed_by(column.sample, of.sample, [str(line) for line in range(len(of.sample))])


def _first_two(choice: Choice, left: list[Column]) -> list[Column]:
    own = [column for column in left if column.is_in_file]
    if len(own) < 2:
        # A folder's name is the wider of the two, so it comes first.
        folders = preferring(left[len(own) :], lambda column: column.could_be_ids)
        return [*folders, *left[len(own) :]][: 2 - len(own)] + own
    named = [column for column in own if column.name.is_id and column.could_be_ids]
    if len(named) > 2:
        pairs = [pair for pair in itertools.combinations(named[:5], 2) if not _is_trait(pair[1], pair[0])]
        raise choice.doubt("several columns could be the ids", [_as_ids(*pair) for pair in pairs])
    if len(own) > 3 and not choice.table.has_header and own[0].counts_lines:
        _check_not_lists(choice, own[2])
        answers = [_as_ids(own[1], own[2]), _as_ids(own[0], own[1])]
        if all(column.is_numeric for column in own):
            answers.append({"wide": True})
        raise choice.doubt(f"{own[0].label} may only number the lines", answers)
    return named if len(named) == 2 else own[:2]


def _as_ids(row: Column, col: Column) -> Told:
    return {"row": row.position, "col": col.position}


def _check_not_lists(choice: Choice, column: Column) -> None:
    if are_lists(column.cells):
        raise choice.doubt(f"{column.label} holds lists of ids. Save a line for each of them", [])


def _check_not_values(choice: Choice, ids: dict[str, Column], times: list[Column]) -> None:
    """Stop where the last of the ids that were found by position may be the value."""
    role, last = list(ids.items())[-1]
    if last.name.is_id or not last.is_numeric:
        return
    later = [column for column in choice.free if column.is_in_file and column.position > last.position]
    others: list[Told] = []
    if not (later or choice.has_name_for("value")):
        days = [column for column in times if column.position < last.position and _holds_few_days(column)]
        others += [{role: column.position, "value": last.position} for column in days]
        folders = [c for c in choice.free if not c.is_in_file and c.could_be_ids and c not in ids.values()]
        others += [_as_ids(c, ids["row"]) | {"value": last.position} for c in folders if len(ids) == 2]
    if last.is_measure:
        if later and not times:
            others.append({"wide": True})
        others += [{role: column.position} for column in later if column.could_be_ids][:3]
    if others or last.is_measure:
        as_found: Told = {role: column.position for role, column in ids.items()}
        raise choice.doubt(f"{last.label} may hold values, and not ids", [*others, as_found])


def _holds_few_days(column: Column) -> bool:
    seconds = readable_seconds(column.cells)
    return bool(np.all(seconds % _DAY == 0)) and 2 * len(set(seconds)) <= len(seconds)
