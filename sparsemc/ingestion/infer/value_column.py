"""Choosing the column of values, and the one with the types of event."""

import itertools

from sparsemc.ingestion.events import MOST_TYPES, are_usual_types
from sparsemc.ingestion.infer.cells import are_positions
from sparsemc.ingestion.infer.choice import MOST_LEVELS, Choice, Column, DoubtError, Told, preferring
from sparsemc.ingestion.infer.names import is_index_name

_MOST_OFFERED = 12


def take_event(choice: Choice) -> None:
    """The column is found even under --no-event, so that it is not taken for anything else."""
    if "event" in choice.chosen or len(choice.free) <= len(choice.open_ids):
        return
    found = preferring(choice.put_aside(_holds_types), lambda column: are_usual_types(column.filled))
    if len(found) > 1 and choice.is_open("event"):
        raise choice.doubt_among("event", "type of event", found, {"event": False})
    if found:
        choice.take("event", found[0])


def _holds_types(column: Column) -> bool:
    name = column.name
    if name.role != "event":
        return (name.suffix == "type" or not name.is_id) and are_usual_types(column.filled)
    if column.is_numeric:
        return (name.suffix == "type" or name.word in ("event", "action")) and column.levels <= MOST_LEVELS
    return bool(column.filled) and column.levels <= MOST_TYPES


def take(choice: Choice, named: list[Column]) -> None:
    has_event = "event" in choice.chosen
    if choice.is_open("value"):
        found = _by_name(choice, named)
        if found is None and (not has_event or choice.told.get("value")):
            found = _only_one_left(choice)
        if found is not None:
            choice.take("value", found)
    if has_event and "value" in choice.chosen and "event" not in choice.told:
        _settle_event_and_value(choice)


def _by_name(choice: Choice, named: list[Column]) -> Column | None:
    texts = [column for column in named if column.filled and not column.is_numeric]
    numeric = [c for c in named if c not in texts and not (c.name.qualifiers and choice.is_fixed(c))]
    if "event" in choice.chosen and choice.told.get("event") is not False:
        # Not one that only some types of event have. And if events were asked for, only a count.
        numeric = [column for column in numeric if len(column.filled) == len(column.cells)]
        numeric = [column for column in numeric if column.name.is_count or "event" not in choice.told]
    elif not numeric and (bare := [column for column in texts if not column.name.qualifiers]):
        raise _no_numbers(choice, bare[0], [])
    numeric = preferring(
        numeric,
        lambda column: column.name.is_rating,
        lambda column: column.name.group == 0 and not column.name.qualifiers,
        lambda column: not choice.is_fixed(column),
        lambda column: column.name.word != "n",
    )
    if len(numeric) > 1:
        raise _several(choice, numeric)
    return numeric[0] if numeric else None


def _only_one_left(choice: Choice) -> Column | None:
    left = [
        column for column in choice.free if column.is_in_file and column.filled and not column.counts_lines
    ]
    if choice.table.has_header:
        names = choice.table.names
        left = [c for c in left if c.is_numeric and not (c.name.is_id or is_index_name(names[c.position]))]
    numbers = [column for column in left if column.is_numeric]
    if choice.told.get("value") and len(numbers) == 1:
        return numbers[0]
    varying = (column for column in left if not (column.name.is_circumstance or choice.is_fixed(column)))
    left = list(itertools.islice(varying, _MOST_OFFERED))
    numeric = [column for column in left if column.is_numeric]
    if left and not left[0].is_numeric:
        raise _no_numbers(choice, left[0], numeric)
    if len(numeric) > 1:
        raise _several(choice, numeric)
    if not numeric or (set(numeric[0].sample) <= {"0", "0.0"} and choice.table.sample.is_whole):
        return None
    # Among several numbers without names, one that merely varies is little to go by.
    if _is_doubtful(choice, numeric[0]) or (not choice.table.has_header and len(numbers) > 1):
        answers: list[Told] = [{"value": False}, {"value": numeric[0].position}]
        if numeric[0].name.role == "time" and choice.is_open("time"):
            answers.append({"time": numeric[0].position, "value": False})
        raise choice.doubt(f"{numeric[0].label} may or may not be the value", answers)
    return numeric[0]


def _is_doubtful(choice: Choice, column: Column) -> bool:
    is_mostly_zero = sum(cell in ("0", "0.0") for cell in column.sample) > 0.9 * len(column.sample)
    is_position = column.name.is_position or are_positions(column.sample, choice.chosen["row"].sample)
    is_other_number = is_position or column.name.is_price or column.name.role == "time"
    return is_mostly_zero or column.is_mostly_blank or is_other_number


def _settle_event_and_value(choice: Choice) -> None:
    """A count multiplies an event's weight. Any other value leaves no use for the types."""
    value = choice.chosen["value"]
    if value.name.is_count:
        return
    if not (value.name.is_rating or "value" in choice.told):
        answers: list[Told] = [{"value": False}, {"value": value.position, "event": False}]
        raise choice.doubt("its lines may be events, or values to predict", answers)
    del choice.chosen["event"]


def _several(choice: Choice, numeric: list[Column]) -> DoubtError:
    answers: list[Told] = [{"value": c.position} for c in preferring(numeric, lambda c: not c.is_constant)]
    if not choice.table.has_header:
        if len(numeric) == 2 and choice.is_open("time"):
            answers.insert(0, {"value": numeric[0].position, "time": numeric[1].position})
        answers += _other_col_ids(choice, numeric)
    rows = choice.chosen["row"]
    if rows.levels == len(rows.sample) and "col" not in choice.told:
        answers.insert(0, {"wide": True})
    return choice.doubt("several columns could be the value", [*answers, {"value": False}])


def _no_numbers(choice: Choice, text: Column, numeric: list[Column]) -> DoubtError:
    answers: list[Told] = [{"value": column.position} for column in numeric]
    if text.levels <= MOST_LEVELS:
        answers.append({"event": text.position, "value": False})
    if not choice.table.has_header:
        answers += _other_col_ids(choice, [text])
    return choice.doubt(f"{text.label} does not hold numbers", [*answers, {"value": False}])


def _other_col_ids(choice: Choice, columns: list[Column]) -> list[Told]:
    many = [column for column in columns if column.could_be_ids and column.levels > MOST_LEVELS]
    if "col" in choice.told:
        return []
    return [{"row": choice.positions["row"], "col": column.position, "value": False} for column in many]
