"""Which column of a table is the row, the column, the value and the time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sparsemc.errors import InputError
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.times import looks_like_times

_COUNT_WORDS = (
    "count counts plays playcount clicks views listens purchases visits quantity qty frequency freq"
)
# Within a role, an earlier word is preferred.
_WORDS = {
    role: words.split()
    for role, words in {
        "row": "user uid customer row reader listener reviewer member visitor person student respondent voter "
        "player account client subject participant session",
        "col": "item iid movie mid product col column song track book isbn sku asin article artist game question "
        "video film anime joke business recipe page title",
        "value": f"rating ratings value val stars score rate overall grade response vote {_COUNT_WORDS} weight",
        "time": "timestamp time datetime date ts at tstamp epoch",
    }.items()
}
_ID_WORDS = ("id", "ids", "idx", "index", "key", "no", "number", "name")
_INDEX_NAME = re.compile(r"|unnamed: \d+|index|__index_level_\d+__|#", re.IGNORECASE)
_NUMBER = re.compile(r"[+−-]?(\d+([ \u00a0\u202f'’]\d{3})*([.,]\d+)*\.?|[.,]\d+)([eE][+-]?\d+)?")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in ("true", "false")


def mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(map(is_number, filled)) >= max(len(filled), 1)


def _head_word(name: str) -> tuple[str, str]:
    """Return the word that says what a column holds, and any suffix such as "id"."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)] or [""]
    if len(words) > 1 and words[-1] in _ID_WORDS:
        return words[-2], words[-1]
    if words[-1].endswith("id") and words[-1][:-2] in _WORDS["row"] + _WORDS["col"]:
        return words[-1][:-2], "id"
    if words[-1] == "username":
        return "user", "name"
    if len(words) > 1 and words[-1] in ("ms", "utc", "s") and words[-2] in _WORDS["time"]:
        return words[-2], ""
    return words[-1], ""


def known_role(name: str) -> str | None:
    word, suffix = _head_word(name)
    roles = ("row", "col") if suffix else _WORDS
    return next(
        (role for role in roles if word in _WORDS[role] or word.removesuffix("s") in _WORDS[role]), None
    )


def is_label_name(name: str) -> bool:
    """Say whether a wide table's column of this name holds its rows' labels."""
    word, suffix = _head_word(name)
    return is_index_name(name) or word in ("id", "name", "key") or suffix == "id" or word in _WORDS["row"]


def is_index_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name))


@dataclass(frozen=True)
class Roles:
    """The position of each role's column, from 0."""

    positions: dict[str, int]
    names: Sequence[str] | None

    @property
    def holds_counts(self) -> bool:
        named = self.names is not None and "value" in self.positions
        words = re.findall("[a-z]+", self._label("value").lower()) if named else []
        return named and not {_head_word(self._label("value"))[0], *words[-1:]}.isdisjoint(
            _COUNT_WORDS.split()
        )

    @property
    def holds_dates(self) -> bool:
        return "time" in self.positions and _head_word(self._label("time"))[0] in ("date", "datetime", "at")

    def _label(self, role: str) -> str:
        position = self.positions[role]
        return self.names[position] if self.names and self.names[position] else f"column {position + 1}"

    def __str__(self) -> str:
        parts = [
            f"{role} = {self._label(role)}" if role in self.positions else f"no {role}" for role in _WORDS
        ]
        return ", ".join(parts)


def choose_roles(
    source: str, names: Sequence[str] | None, sample: Sequence[Sequence[str]], reading: Reading
) -> Roles:
    """Choose by what the user said, then by known names, then by position. `sample` is by column."""
    told = {role: getattr(reading, role) for role in _WORDS}
    chosen = {
        role: find_column(source, role, choice, names, len(sample))
        for role, choice in told.items()
        if choice is not None and not isinstance(choice, bool)
    }
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{source}: one column cannot serve as two of --row, --col, --value and --time.")
    free = [k for k in range(len(sample)) if k not in chosen.values()]
    if names:
        _choose_by_name(names, free, chosen)
    for role in ("row", "col"):
        if role not in chosen:
            if not free:
                raise InputError(
                    f"{source} needs a column of row ids and one of column ids, and lacks the {role} ids. "
                    "Check --sep, --row and --col."
                )
            chosen[role] = free.pop(0)
    _choose_value_and_time(source, names, sample, free, chosen, wants_value=told["value"] is not False)
    return Roles({role: chosen[role] for role in _WORDS if role in chosen and told[role] is not False}, names)


def find_column(source: str, role: str, choice: str | int, names: Sequence[str] | None, width: int) -> int:
    for same in (str, str.casefold):
        matches = [
            k for k, name in enumerate(names or ()) if isinstance(choice, str) and same(name) == same(choice)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{source} has {len(matches)} columns named {choice!r}. Give --{role} a position."
            )
        if matches:
            return matches[0]
    if str(choice).isdecimal() and 1 <= int(choice) <= width:
        return int(choice) - 1
    columns = ", ".join(map(repr, names[:20])) if names else f"numbered 1 to {width}"
    raise InputError(f"{source} has no column {choice!r} for --{role}. Its columns are {columns}.")


def _choose_by_name(names: Sequence[str], free: list[int], chosen: dict[str, int]) -> None:
    for role, words in _WORDS.items():

        def preference(k: int, words: list[str] = words) -> tuple[bool, int, int]:
            word, suffix = _head_word(names[k])
            return suffix == "name", words.index(word if word in words else word[:-1]), len(names[k])

        if role not in chosen and (matches := [k for k in free if known_role(names[k]) == role]):
            chosen[role] = min(matches, key=preference)
            free.remove(chosen[role])
    wanted = sum(role not in chosen for role in ("row", "col"))
    if len(free) > wanted and is_index_name(names[free[0]]):
        del free[0]


def _choose_value_and_time(
    source: str,
    names: Sequence[str] | None,
    sample: Sequence[Sequence[str]],
    free: list[int],
    chosen: dict[str, int],
    wants_value: bool,
) -> None:
    if names:
        free = [k for k in free if _head_word(names[k])[0] != "id" and not _head_word(names[k])[1]]
        free = [k for k in free if not is_index_name(names[k]) and known_role(names[k]) in (None, "value")]
    timelike = [k for k in free if looks_like_times(sample[k])]
    others = [k for k in free if k not in timelike and any(sample[k])]
    if "value" not in chosen:
        numeric = [k for k in others if mostly_numbers(sample[k])]
        if numeric and (names or numeric[0] == others[0]):
            chosen["value"] = numeric[0]
            others.remove(numeric[0])
        elif others and not names and wants_value:
            raise InputError(
                f"{source}: column {others[0] + 1} does not hold numbers. Choose the values with --value, "
                "or pass --no-value."
            )
    if "time" not in chosen:
        if timelike:
            chosen["time"] = timelike[0]
        elif not names and others[:1] == [3] and mostly_numbers(sample[3]):
            chosen["time"] = 3
