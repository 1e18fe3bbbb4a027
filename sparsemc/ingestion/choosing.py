"""The rule for which column is which. It guesses only what a table shows beyond doubt."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

import numpy as np

from sparsemc.ingestion.cells import are_alike, are_measures, filled, is_fixed_by, mostly_numbers
from sparsemc.ingestion.events import MOST_TYPES, are_usual_types
from sparsemc.ingestion.names import is_index_name, parsed
from sparsemc.ingestion.roles import ROLES, Roles, label
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.times import are_dates, are_epochs, are_recent_epochs, readable_seconds

# For each role that is settled: a position, False for none, or True for "there is one, so find it".
Told: TypeAlias = dict[str, int | bool]

_LINES_FOR_TYPES = 300
_MOST_LEVELS = 21
_DAY = 86400


class DoubtError(Exception):
    """Each of `answers` would settle it. `so_far` is what had been chosen."""

    def __init__(self, reason: str, answers: Sequence[Told], so_far: dict[str, int]) -> None:
        super().__init__(reason)
        self.reason = reason
        self.answers = answers
        self.so_far = so_far


def choose_roles(table: Table, told: Told, spent: Collection[int] = ()) -> Roles:
    """Choose by what is told, then by names, then by types, then by position. `spent` columns get no role."""
    choice = _Choice(table, told, spent)
    for role in ("row", "col"):
        choice.take_named_id(role)
    values = choice.put_aside(choice.is_named_value)
    times = choice.put_times_aside()
    choice.take_event()
    choice.take_other_ids(times, values)
    choice.take_time(times)
    choice.take_value(values)
    positions = {role: choice.chosen[role] for role in ROLES if role in choice.chosen}
    return Roles(
        {role: k for role, k in positions.items() if told.get(role) is not False},
        list(table.names),
        table.has_header,
    )


def _preferring(columns: list[int], *tests: Callable[[int], object]) -> list[int]:
    """Keep the columns that pass each test in turn, unless none does."""
    for passes in tests:
        if len(columns) > 1:
            columns = [k for k in columns if passes(k)] or columns
    return columns


class _Choice:
    """`free` columns have no role yet, and are not put aside for one."""

    def __init__(self, table: Table, told: Told, spent: Collection[int]) -> None:
        self.table = table
        self.told = told
        self.names = [parsed(name) for name in table.names]
        self.chosen = {role: k for role, k in told.items() if not isinstance(k, bool)}
        self.free = [k for k in range(len(table.names)) if k not in self.chosen.values() and k not in spent]

    def take_named_id(self, role: str) -> None:
        named = sorted(
            (k for k in self.free if self.names[k].role == role), key=lambda k: self.names[k].preference
        )
        if role in self.chosen or not named:
            return
        best = named[0]
        rivals = [k for k in named[1:] if self._rivals(best, k)]
        is_graph = not any(name.role == "col" for name in self.names) and "col" not in self.chosen
        if role == "row" and is_graph and [self.names[k].word for k in rivals] == [self.names[best].word]:
            self._take("col", rivals.pop())
        if rivals:
            raise self._doubt(
                f"several columns could be the {role} ids", [{role: k} for k in [best, *rivals]]
            )
        self._take(role, best)

    def _rivals(self, best: int, other: int) -> bool:
        first, second = self.names[best], self.names[other]
        if first.preference[0] and second.preference[0]:
            return False  # a session or an order: either will do
        is_peer = (
            first.preference == second.preference
            if first.word == second.word
            else first.group == second.group
        )
        return is_peer and not are_alike(self.table.sample[best], self.table.sample[other])

    def is_named_value(self, k: int) -> bool:
        return self.names[k].role == "value"

    def put_aside(self, is_wanted: Callable[[int], bool]) -> list[int]:
        aside = [k for k in self.free if is_wanted(k)]
        self.free = [k for k in self.free if k not in aside]
        return aside

    def put_times_aside(self) -> list[int]:
        times = self.put_aside(self._is_plainly_time)
        # Ten digits may be an id as well as a time, so where an id should stand they need more evidence.
        id_places = self._id_candidates()[: self._ids_wanted]
        epochs = [k for k in self.free if not self.names[k].is_id and are_epochs(self._first(k))]
        times += self.put_aside(lambda k: k in epochs and k not in id_places)
        early = [k for k in id_places if k in epochs and are_recent_epochs(self._first(k))]
        if times or not early or "time" in self.told or len(self.free) <= self._ids_wanted:
            return times
        others = [k for k in self.free if k != early[0]]
        cells, last = self._first(early[0]), self._first(others[self._ids_wanted - 1])
        could_be_value = len(others) == self._ids_wanted and mostly_numbers(last)
        mostly_distinct = len(set(cells)) > 0.8 * len(cells)
        if mostly_numbers(last) and (
            not mostly_distinct or (could_be_value and len(set(last)) <= _MOST_LEVELS)
        ):
            role = self._open_ids[id_places.index(early[0])]
            raise self._doubt(
                f"{self._label(early[0])} may hold times or ids", [{"time": early[0]}, {role: early[0]}]
            )
        return self.put_aside(early[0].__eq__)

    def _is_plainly_time(self, k: int) -> bool:
        name = self.names[k]
        if name.role == "time" and not name.is_duration:
            return True
        return not name.is_id and are_dates(self._first(k))

    def take_event(self) -> None:
        found = [k for k in self.free if self._holds_types(k)]
        if "event" in self.chosen or not found or len(self.free) <= self._ids_wanted:
            return
        self.free = [k for k in self.free if k not in found]
        found = _preferring(found, lambda k: are_usual_types(self._first(k)))
        if len(found) > 1 and self.told.get("event") is not False:
            answers: list[Told] = [*({"event": k} for k in found), {"event": False}]
            raise self._doubt("several columns could be the type of event", answers)
        self.chosen["event"] = found[0]

    def _holds_types(self, k: int) -> bool:
        name, cells = self.names[k], filled(self._first(k))
        if name.role != "event":
            return (name.suffix == "type" or not name.is_id) and are_usual_types(cells)
        if mostly_numbers(cells):
            return (name.suffix == "type" or name.word in ("event", "action")) and len(
                set(cells)
            ) < _MOST_LEVELS
        return 0 < len(set(cells)) <= MOST_TYPES

    def take_other_ids(self, times: list[int], values: list[int]) -> None:
        roles, candidates = self._open_ids, self._id_candidates()
        if not roles:
            return
        if len(candidates) < len(roles):
            raise self._doubt(
                "it needs a column of row ids and one of column ids, and lacks the "
                f"{roles[len(candidates)]} ids. Check --sep",
                [{roles[-1]: k} for k in (times + values) if len(candidates) + 1 == len(roles)],
            )
        if len(roles) == 1:
            candidates = self._partners(roles[0], candidates)
        ids = dict(zip(roles, self._in_order(candidates, len(roles)), strict=False))
        self._check_ids(ids, times)
        for role, k in ids.items():
            self._take(role, k)

    def _id_candidates(self) -> list[int]:
        """Return the free columns, less those that only number the lines, if enough are left without them."""
        candidates = list(self.free)
        for k in self.free if self.table.has_header else ():
            numbers_lines = is_index_name(self.table.names[k]) or self.names[k].is_line_id
            if numbers_lines and len(candidates) > self._ids_wanted and not self._repeats_as_id(k):
                candidates.remove(k)
        return candidates

    def _repeats_as_id(self, k: int) -> bool:
        name, cells = self.names[k], self.table.sample[k]
        return name.is_line_id and name.role is None and len(set(cells)) < len(cells)

    def _partners(self, role: str, candidates: list[int]) -> list[int]:
        """Beside one known id, prefer a column that is named as an id, and that is no mere trait of the known one."""
        known = self.table.sample[self.chosen["col" if role == "row" else "row"]]
        lines = [str(k) for k in range(len(known))]
        candidates = _preferring(
            candidates,
            lambda k: not self.names[k].is_circumstance and not are_measures(self._first(k)),
            lambda k: not is_fixed_by(self.table.sample[k], known, lines),
            lambda k: self.names[k].is_id and self.names[k].suffix not in ("name", "type"),
        )
        first, *rest = candidates
        has_value = "value" in self.chosen or any(name.role == "value" for name in self.names)
        are_numbers = all(not self.names[k].is_id and mostly_numbers(self._first(k)) for k in rest)
        if rest and not (are_numbers and not (has_value and mostly_numbers(self._first(first)))):
            raise self._doubt(f"several columns could be the {role} ids", [{role: k} for k in candidates])
        return [first]

    def _in_order(self, candidates: list[int], wanted: int) -> list[int]:
        """A folder's name serves as an id only where the files have too few columns, and then comes first."""
        own = [k for k in candidates if k < self.table.own_columns]
        outside = [k for k in candidates if k not in own and not self.names[k].is_circumstance]
        return (
            own[:wanted]
            if len(own) >= wanted
            else [*(outside or candidates[len(own) :])[: wanted - len(own)], *own]
        )

    def _check_ids(self, ids: dict[str, int], times: list[int]) -> None:
        """Stop where the last of the ids that were found by position may be the value."""
        role, last = list(ids.items())[-1]
        cells = self._first(last)
        if self.names[last].is_id or not mostly_numbers(cells):
            return
        later = [k for k in self.free if last < k < self.table.own_columns]
        days = [k for k in times if k < last and self._holds_few_days(k)]
        folders = [k for k in self.free if k >= self.table.own_columns and k not in ids.values()]
        folders = [k for k in folders if not self.names[k].is_circumstance]
        others: list[Told] = [{role: k, "value": last} for k in days]
        others += [{"row": k, "col": ids["row"], "value": last} for k in folders if len(ids) == 2]
        if "value" in self.chosen or later or any(name.role == "value" for name in self.names):
            others = []
        if are_measures(cells):
            others += [{"wide": True}] * bool(later and not times)
            others += [{role: k} for k in later if not are_measures(self._first(k))][:3]
        elif not others:
            return
        raise self._doubt(f"{self._label(last)} may hold values, and not ids", [*others, dict(ids)])

    def _holds_few_days(self, k: int) -> bool:
        seconds = readable_seconds(self._first(k))
        return bool(np.all(seconds % _DAY == 0)) and 2 * len(set(seconds)) <= len(seconds)

    def take_time(self, times: list[int]) -> None:
        times = [k for k in times if not self.names[k].is_other_date]
        if "time" in self.chosen or self.told.get("time") is False or not times:
            return
        seconds = {k: readable_seconds(self._first(k)) for k in times}
        times = _preferring(
            times,
            lambda k: np.isfinite(seconds[k]).mean() > 0.5,
            lambda k: k < self.table.own_columns,
            lambda k: self.names[k].role == "time" and not self.names[k].qualifiers,
            lambda k: not self._is_fixed(k),
        )
        finest = max(
            times,
            key=lambda k: (self.names[k].role == "time" and not self.names[k].group, len(set(seconds[k]))),
        )
        if any(np.mean(np.abs(seconds[k] - seconds[finest]) > 2 * _DAY) > 0.1 for k in times):
            raise self._doubt(
                "several columns could be the time", [*({"time": k} for k in times), {"time": False}]
            )
        self.chosen["time"] = finest

    def take_value(self, named: list[int]) -> None:
        has_event = "event" in self.chosen
        if "value" not in self.chosen and self.told.get("value") is not False:
            found = self._named_value(named)
            if found is None and (not has_event or self.told.get("value")):
                found = self._only_value()
            if found is not None:
                self.chosen["value"] = found
        if has_event and "value" in self.chosen and "event" not in self.told:
            self._settle_event_and_value()

    def _named_value(self, named: list[int]) -> int | None:
        texts = [k for k in named if filled(self._first(k)) and not mostly_numbers(filled(self._first(k)))]
        numeric = [
            k for k in named if k not in texts and not (self.names[k].qualifiers and self._is_fixed(k))
        ]
        if "event" in self.chosen and self.told.get("event") is not False:
            # Events of some types alone have one, or the user has asked for events.
            numeric = [k for k in numeric if len(filled(self._first(k))) == len(self._first(k))]
            numeric = [k for k in numeric if self.names[k].is_count or "event" not in self.told]
        elif not numeric and (bare := [k for k in texts if not self.names[k].qualifiers]):
            raise self._not_numbers(bare[0])
        if not numeric:
            return None
        best = min(self.names[k].preference[:-1] for k in numeric)
        numeric = [k for k in numeric if self.names[k].preference[:-1] == best]
        numeric = _preferring(numeric, lambda k: not self._is_fixed(k))
        if len(numeric) > 1:
            raise self._several_values(numeric)
        return numeric[0]

    def _only_value(self) -> int | None:
        left = [k for k in self.free if k < self.table.own_columns and filled(self._first(k))]
        if self.table.has_header:
            left = [k for k in left if not (self.names[k].is_id or is_index_name(self.table.names[k]))]
        numeric = [k for k in left if mostly_numbers(filled(self._first(k)))]
        if self.told.get("value") and len(numeric) == 1:
            return numeric[0]
        left = [k for k in left if not self.names[k].is_circumstance]
        varying = (k for k in left if (k in numeric or not self.table.has_header) and not self._is_fixed(k))
        left = list(itertools.islice(varying, 6))
        numeric = [k for k in left if k in numeric]
        if left[:1] != numeric[:1]:
            raise self._not_numbers(left[0], *numeric)
        if len(numeric) > 1:
            raise self._several_values(numeric)
        if not numeric:
            return None
        cells = self.table.sample[numeric[0]]
        is_zero = set(cells) <= {"0", "0.0"}
        if is_zero and self.table.sample.is_whole:
            return None
        if is_zero or self.names[numeric[0]].is_price or 2 * len(filled(cells)) < len(cells):
            raise self._doubt(
                f"{self._label(numeric[0])} may or may not be the value",
                [{"value": False}, {"value": numeric[0]}],
            )
        return numeric[0]

    def _settle_event_and_value(self) -> None:
        """A count multiplies an event's weight. Any other value leaves no use for the types."""
        value = self.chosen["value"]
        if self.names[value].is_count:
            return
        if self.names[value].is_rating or "value" in self.told:
            del self.chosen["event"]
            return
        raise self._doubt(
            "its lines may be events, or values to predict",
            [{"value": False}, {"value": value, "event": False}],
        )

    def _several_values(self, numeric: list[int]) -> DoubtError:
        answers: list[Told] = [{"value": k} for k in numeric]
        if not self.table.has_header and len(numeric) == 2 and "time" not in self.chosen:
            answers.insert(0, {"value": numeric[0], "time": numeric[1]})
        if not any(name.role == "col" for name in self.names) and "col" not in self.told:
            answers.insert(0 if len(numeric) > 2 else len(answers), {"wide": True})
        return self._doubt("several columns could be the value", [*answers, {"value": False}])

    def _not_numbers(self, text: int, *numeric: int) -> DoubtError:
        answers: list[Told] = [{"value": k} for k in numeric]
        if len(set(self._first(text))) < _MOST_LEVELS:
            answers.append({"event": text, "value": False})
        return self._doubt(f"{self._label(text)} does not hold numbers", [*answers, {"value": False}])

    def _is_fixed(self, k: int) -> bool:
        rows, cols = (self.table.sample[self.chosen[role]] for role in ("row", "col"))
        return is_fixed_by(self.table.sample[k], rows, cols) or is_fixed_by(self.table.sample[k], cols, rows)

    @property
    def _open_ids(self) -> list[str]:
        return [role for role in ("row", "col") if role not in self.chosen]

    @property
    def _ids_wanted(self) -> int:
        return len(self._open_ids)

    def _first(self, k: int) -> Sequence[str]:
        return self.table.sample[k][:_LINES_FOR_TYPES]

    def _label(self, k: int) -> str:
        return label(k, self.table.names)

    def _take(self, role: str, k: int) -> None:
        self.chosen[role] = k
        self.free.remove(k)

    def _doubt(self, reason: str, answers: Sequence[Told]) -> DoubtError:
        return DoubtError(reason, answers, dict(self.chosen))
