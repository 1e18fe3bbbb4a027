"""The choice of columns across all the inputs of one job."""

import logging
from collections.abc import Sequence

from sparsemc.errors import InputError
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.roles import Roles, choose_roles

log = logging.getLogger(__name__)


class ColumnChoices:
    """Chooses each input's columns, and says so whenever the choice changes."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._first: Roles | None = None
        self._last: Roles | None = None

    def choose(self, source: str, names: Sequence[str] | None, sample: Sequence[Sequence[str]]) -> Roles:
        # Of the parts of a split file, only the first has the header.
        own, names = names, names or _lent_names(self._last, sample)
        roles = choose_roles(source, names, sample, self._reading)
        # A worker sees only the first file and the one before its own, so those must agree.
        first = _lent_names(self._first, sample)
        if (
            not own
            and first != names
            and choose_roles(source, first, sample, self._reading).positions != roles.positions
        ):
            raise InputError(
                f"{source} has no header, and the files before it have their columns in different orders. "
                "Give it a header, or ingest it with the file that has its header."
            )
        if roles != self._last:
            log.info("%s: %s%s.", source, "" if names else "no header; ", roles)
        self._first, self._last = self._first or roles, roles
        return roles


def _lent_names(earlier: Roles | None, sample: Sequence[Sequence[str]]) -> Sequence[str] | None:
    return earlier.names if earlier and earlier.names and len(earlier.names) == len(sample) else None
