"""A choice of columns as it is being made, and the doubt that stops it."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from sparsemc.ingestion.infer.cells import are_measures, filled, is_fixed_by, mostly_numbers
from sparsemc.ingestion.infer.names import parsed
from sparsemc.ingestion.infer.roles import label
from sparsemc.ingestion.tables import Table

# For each role that is settled: a position, False for none, or True for "there is one, so find it".
Told: TypeAlias = dict[str, int | bool]

# A rating scale, or a set of event types, has no more levels than this.
MOST_LEVELS = 21
_LINES_FOR_TYPES = 300
# Fewer lines say nothing by being all alike, or all different.
_TELLING_LINES = 50


class DoubtError(Exception):
    """Each of `answers` would settle it. `so_far` is what had been chosen."""

    def __init__(self, reason: str, answers: Sequence[Told], so_far: dict[str, int]) -> None:
        super().__init__(reason)
        self.reason = reason
        self.answers = answers
        self.so_far = so_far


class Column:
    """What a column's name and first cells show. Its cells are read only if they are asked for."""

    def __init__(self, table: Table, position: int) -> None:
        self._table = table
        self.position = position
        self.name = parsed(table.names[position])
        self.label = label(position, table.names)
        self.is_in_file = position < table.own_columns

    @property
    def sample(self) -> Sequence[str]:
        return self._table.sample[self.position]

    @property
    def cells(self) -> Sequence[str]:
        return self.sample[:_LINES_FOR_TYPES]

    @functools.cached_property
    def filled(self) -> list[str]:
        return filled(self.cells)

    @functools.cached_property
    def is_numeric(self) -> bool:
        return mostly_numbers(self.filled)

    @functools.cached_property
    def is_measure(self) -> bool:
        return not self.name.is_id and are_measures(self.cells)

    @functools.cached_property
    def levels(self) -> int:
        return len(set(self.sample))

    @property
    def never_repeats(self) -> bool:
        return self.levels == len(self.sample) >= _TELLING_LINES

    @property
    def counts_lines(self) -> bool:
        if not (self.position == 0 and self.never_repeats and self.cells[0].isdecimal()):
            return False
        return list(self.cells) == [str(int(self.cells[0]) + line) for line in range(len(self.cells))]

    @property
    def is_constant(self) -> bool:
        return self.levels == 1 and len(self.sample) >= _TELLING_LINES

    @property
    def could_be_ids(self) -> bool:
        """Whether it is worth offering as ids, where no name says so."""
        is_flag = self.levels <= 2 and len(self.sample) >= _TELLING_LINES and self.is_in_file
        return not (is_flag or self.is_measure or self.name.is_circumstance or self.is_mostly_blank)

    @property
    def is_mostly_blank(self) -> bool:
        return 2 * len(filled(self.sample)) < len(self.sample)


class Choice:
    """`free` columns have no role yet, and are not put aside for one."""

    def __init__(self, table: Table, told: Told, spent: Collection[int]) -> None:
        self.table = table
        self.told = told
        self.columns = [Column(table, k) for k in range(len(table.names))]
        self.chosen = {role: self.columns[k] for role, k in told.items() if not isinstance(k, bool)}
        self.free = [c for c in self.columns if c not in self.chosen.values() and c.position not in spent]

    @property
    def open_ids(self) -> list[str]:
        return [role for role in ("row", "col") if role not in self.chosen]

    @property
    def positions(self) -> dict[str, int]:
        return {role: column.position for role, column in self.chosen.items()}

    def is_open(self, role: str) -> bool:
        return role not in self.chosen and self.told.get(role) is not False

    def has_name_for(self, role: str) -> bool:
        return role in self.chosen or any(column.name.role == role for column in self.columns)

    def take(self, role: str, column: Column) -> None:
        self.chosen[role] = column
        self.free = [other for other in self.free if other is not column]

    def put_aside(self, is_wanted: Callable[[Column], bool]) -> list[Column]:
        aside = [column for column in self.free if is_wanted(column)]
        self.free = [column for column in self.free if column not in aside]
        return aside

    def is_fixed(self, column: Column) -> bool:
        """Say whether the row or the column settles it, as with a price or an age."""
        rows, cols = self.chosen["row"].sample, self.chosen["col"].sample
        return is_fixed_by(column.sample, rows, cols) or is_fixed_by(column.sample, cols, rows)

    def doubt(self, reason: str, answers: Sequence[Told]) -> DoubtError:
        return DoubtError(reason, answers, self.positions)

    def doubt_among(self, role: str, noun: str, columns: Sequence[Column], *more: Told) -> DoubtError:
        answers: list[Told] = [{role: column.position} for column in columns]
        return self.doubt(f"several columns could be the {noun}", [*answers, *more])


def preferring(columns: list[Column], *tests: Callable[[Column], object]) -> list[Column]:
    """Keep the columns that pass each test in turn, unless none does."""
    for passes in tests:
        if len(columns) > 1:
            columns = [column for column in columns if passes(column)] or columns
    return columns
