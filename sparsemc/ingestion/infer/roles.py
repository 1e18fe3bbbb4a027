"""Which column of a table is the row, the column, the value, the time and the type of event."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from sparsemc.errors import InputError
from sparsemc.ingestion.infer.names import parsed

ROLES = ("row", "col", "value", "time", "event", "event_id")
_MOST_LISTED = 30


@dataclass(frozen=True)
class Roles:
    """The position of each role's column, from 0. A column without a name has "" among `names`."""

    positions: dict[str, int]
    names: list[str]
    has_header: bool

    @property
    def holds_counts(self) -> bool:
        return "value" in self.positions and parsed(self.name("value")).is_count

    @property
    def holds_dates(self) -> bool:
        return "time" in self.positions and parsed(self.name("time")).word in ("date", "datetime", "at")

    @property
    def are_ids_named(self) -> bool:
        return any(parsed(self.name(role)).role == role for role in ("row", "col"))

    @property
    def unused(self) -> list[int]:
        return [k for k in range(len(self.names)) if k not in self.positions.values()]

    def name(self, role: str) -> str:
        return self.names[self.positions[role]]

    def is_named(self, role: str, choice: str | int) -> bool:
        """Say whether a flag's name or position is that of the column with a role."""
        return str(choice).casefold() in (self.name(role).casefold(), str(self.positions[role] + 1))

    def alternative(self, role: str) -> str | None:
        """Return the flag that gives a role to another column named for it."""
        others = [k for k in self.unused if parsed(self.names[k]).role == role]
        return flag(role, others[0], self.names) if others else None

    def __str__(self) -> str:
        parts = [
            f"{role} = {label(self.positions[role], self.names)}" if role in self.positions else f"no {role}"
            for role in ROLES
            if not role.startswith("event") or role in self.positions
        ]
        unused = [label(k, self.names) for k in self.unused]
        if len(unused) > _MOST_LISTED:
            unused[_MOST_LISTED:] = [f"and {len(unused) - _MOST_LISTED:,} more"]
        listed = f"; unused: {', '.join(unused)}" if unused else ""
        return ("" if self.has_header else "no header; ") + ", ".join(parts) + listed


def label(position: int, names: Sequence[str]) -> str:
    return names[position] or f"column {position + 1}"


def flag(role: str, choice: int | bool, names: Sequence[str]) -> str:
    """Spell a choice as it is typed in a shell."""
    role = role.replace("_", "-")
    if isinstance(choice, bool):
        return f"--{role}" if choice else f"--no-{role}"
    name = names[choice]
    is_usable = name and names.count(name) == 1 and name.isprintable() and not name.startswith("-")
    return f"--{role} {shlex.quote(name) if is_usable else choice + 1}"


def find_column(source: str, role: str, choice: str | int, names: Sequence[str]) -> int:
    role = role.replace("_", "-")
    for same in (str, str.casefold):
        matches = [
            k for k, name in enumerate(names) if isinstance(choice, str) and same(name) == same(choice)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{source} has {len(matches)} columns named {choice!r}. Give --{role} a position."
            )
        if matches:
            return matches[0]
    if str(choice).isdecimal() and 1 <= int(choice) <= len(names):
        return int(choice) - 1
    columns = ", ".join(map(repr, names[:20])) if any(names) else f"numbered 1 to {len(names)}"
    raise InputError(f"{source} has no column {choice!r} for --{role}. Its columns are {columns}.")
