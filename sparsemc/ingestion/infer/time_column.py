"""Choosing the column of times, wherever it stands."""

import numpy as np

from sparsemc.ingestion.infer import id_columns
from sparsemc.ingestion.infer.choice import MOST_LEVELS, Choice, Column, preferring
from sparsemc.ingestion.times import are_dates, are_epochs, are_recent_epochs, readable_seconds

_DAY = 86400


def put_aside(choice: Choice) -> list[Column]:
    """Return the columns of times, which are then no ids or values."""
    times = choice.put_aside(_is_plainly_time)
    # Ten digits may be an id as well as a time, so where an id should stand they need more evidence.
    id_places = id_columns.candidates(choice)[: len(choice.open_ids)]
    epochs = [column for column in choice.free if not column.name.is_id and are_epochs(column.cells)]
    times += choice.put_aside(lambda column: column in epochs and column not in id_places)
    early = next((c for c in id_places if c in epochs and are_recent_epochs(c.cells)), None)
    if times or early is None or "time" in choice.told or len(choice.free) <= len(choice.open_ids):
        return times
    if _may_be_ids(choice, early):
        role = choice.open_ids[id_places.index(early)]
        raise choice.doubt(
            f"{early.label} may hold times or ids", [{"time": early.position}, {role: early.position}]
        )
    return choice.put_aside(lambda column: column is early)


def _is_plainly_time(column: Column) -> bool:
    if column.name.role != "time":
        return not column.name.is_id and are_dates(column.cells)
    # Small numbers under a name like watch_time are durations, or times of day.
    return not (column.name.may_be_duration and column.is_numeric and not are_epochs(column.cells))


def _may_be_ids(choice: Choice, early: Column) -> bool:
    """Say whether the column that would become an id in its stead could as well be the value."""
    others = [column for column in choice.free if column is not early]
    stand_in = others[len(choice.open_ids) - 1]
    is_like_ratings = stand_in is others[-1] and stand_in.levels <= MOST_LEVELS
    return stand_in.is_numeric and (is_like_ratings or early.levels <= 0.8 * len(early.sample))


def take(choice: Choice, times: list[Column]) -> None:
    times = [column for column in times if not column.name.is_other_date]
    if not (choice.is_open("time") and times):
        return
    seconds = {column: readable_seconds(column.cells) for column in times}
    times = preferring(
        times,
        lambda column: np.isfinite(seconds[column]).mean() > 0.5,
        lambda column: column.is_in_file,
        lambda column: column.name.role == "time" and not column.name.qualifiers,
        lambda column: not choice.is_fixed(column),
    )
    stamps = preferring(times, lambda column: column.name.role == "time" and column.name.group == 0)
    finest = max(stamps, key=lambda column: len(set(column.cells)))
    if any(np.mean(np.abs(seconds[column] - seconds[finest]) > 2 * _DAY) > 0.1 for column in times):
        raise choice.doubt_among("time", "time", times, {"time": False})
    choice.take("time", finest)
