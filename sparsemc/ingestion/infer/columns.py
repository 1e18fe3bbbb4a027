"""The choice of columns across all the parts of one source: made for the first, and held for the rest."""

import dataclasses
import logging

from sparsemc.errors import InputError
from sparsemc.ingestion.infer.advice import stop_for
from sparsemc.ingestion.infer.choice import DoubtError, Told
from sparsemc.ingestion.infer.names import known_role
from sparsemc.ingestion.infer.roles import ROLES, Roles, find_column
from sparsemc.ingestion.infer.rule import choose_roles
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.tables import Table

log = logging.getLogger(__name__)


class ColumnChoices:
    """`remembered` is the choice that a store was made with. Any change in the choice is logged."""

    def __init__(self, reading: Reading, remembered: Roles | None = None) -> None:
        self._reading = reading
        self._held = remembered
        self._first: Roles | None = None
        self._last: Roles | None = None

    def choose(self, table: Table) -> Roles:
        if not table.has_header:
            table = self._with_lent_names(table)
        held, spent = _held_choices(self._held, table) if self._held else ({}, set())
        flagged = self._flagged(table)
        taken = {k for k in flagged.values() if not isinstance(k, bool)}
        told = {role: k for role, k in held.items() if isinstance(k, bool) or k not in taken}
        told |= {
            role: k for role, k in flagged.items() if k is not True or isinstance(told.get(role, False), bool)
        }
        try:
            roles = choose_roles(table, told, () if taken or True in flagged.values() else spent)
        except DoubtError as doubt:
            raise stop_for(table, told, doubt) from None
        if told.get("event") is True and "event" not in roles.positions:
            raise InputError(f"{table.source} has no column of event types to weigh. Name it with --event.")
        if roles != self._last:
            log.info("%s: %s.", table.source, roles)
            self._warn_of_late_values(table.source, roles, told, spent)
            if self._held and "event" in self._held.positions.keys() - roles.positions.keys():
                log.warning(
                    "%s has no types of event, as earlier input has, so each line adds 1.", table.source
                )
        if self._first is None:
            self._first = self._held = roles
        self._last = roles
        return roles

    def _flagged(self, table: Table) -> Told:
        told: Told = {}
        for role in ROLES:
            if (choice := getattr(self._reading, role)) is not None:
                is_column = not isinstance(choice, bool)
                told[role] = find_column(table.source, role, choice, table.names) if is_column else choice
        positions = [k for k in told.values() if not isinstance(k, bool)]
        if len(set(positions)) < len(positions):
            raise InputError(
                f"{table.source}: one column cannot serve as two of --row, --col, --value, --time, --event "
                "and --event-id."
            )
        return told

    def _with_lent_names(self, table: Table) -> Table:
        """Of the parts of a split file, only the first has the header."""
        lender, first = self._last or self._held, self._first
        if not (lender and lender.has_header and len(lender.names) == len(table.names)):
            return table
        # A worker sees only the first file and the one before its own, so those must agree.
        if first and len(first.names) == len(table.names) and first.positions != lender.positions:
            raise InputError(
                f"{table.source} has no header, and the files before it have their columns in different orders. "
                "Give it a header, or ingest it with the file that has its header."
            )
        return dataclasses.replace(table, names=lender.names, has_header=True)

    def _warn_of_late_values(self, source: str, roles: Roles, told: Told, spent: set[int]) -> None:
        late = [
            k for k in roles.unused if k not in spent and known_role(roles.names[k]) in ("value", "event")
        ]
        if late and self._held and self._reading.value is not False and told.get("value") is False:
            log.warning(
                "%s has the column %s, which earlier input lacks. It is not used.",
                source,
                roles.names[late[0]],
            )


def _held_choices(held: Roles, table: Table) -> tuple[Told, set[int]]:
    """Return where a table has the columns that had a role before, and those that had none."""
    if not (held.has_header and table.has_header):
        is_alike = held.has_header == table.has_header and len(held.names) == len(table.names)
        return ({role: held.positions.get(role, False) for role in ROLES} if is_alike else {}), set()
    names = [name.casefold() for name in table.names]
    if names == [name.casefold() for name in held.names]:
        return {role: held.positions.get(role, False) for role in ROLES}, set(held.unused)
    told: Told = {
        role: names.index(name) for role in held.positions if (name := held.name(role).casefold()) in names
    }
    if not {"row", "col"} <= told.keys():
        return {}, set()
    # A time that comes later changes no earlier entry's meaning, but a value or a type would.
    told |= {role: False for role in ("value", "event", "event_id") if role not in held.positions}
    unused = {held.names[k].casefold() for k in held.unused}
    return told, {k for k, name in enumerate(names) if name in unused}
