"""The rule for which column is which. It guesses only what a table shows beyond doubt."""

from collections.abc import Collection

from sparsemc.ingestion.infer import id_columns, time_column, value_column
from sparsemc.ingestion.infer.choice import Choice, Told
from sparsemc.ingestion.infer.roles import ROLES, Roles
from sparsemc.ingestion.tables import Table


def choose_roles(table: Table, told: Told, spent: Collection[int] = ()) -> Roles:
    """Choose by what is told, then by names, then by types, then by position. `spent` columns get no role."""
    choice = Choice(table, told, spent)
    id_columns.take_named(choice, "row")
    id_columns.take_named(choice, "col")
    values = choice.put_aside(lambda column: column.name.role == "value")
    times = time_column.put_aside(choice)
    value_column.take_event(choice)
    id_columns.take_others(choice, times, values)
    time_column.take(choice, times)
    value_column.take(choice, values)
    id_columns.take_event_id(choice)
    used = [role for role in ROLES if role in choice.chosen and told.get(role) is not False]
    return Roles({role: choice.positions[role] for role in used}, list(table.names), table.has_header)
