"""The choice of columns across all the inputs of one job."""

import logging
from collections.abc import Sequence

from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.roles import Roles, choose_roles

log = logging.getLogger(__name__)


class ColumnChoices:
    """Chooses each input's columns, and says so whenever the choice changes."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._last: Roles | None = None

    def choose(self, source: str, names: Sequence[str] | None, sample: Sequence[Sequence[str]]) -> Roles:
        # Of the parts of a split file, only the first has the header.
        if names is None and self._last and self._last.names and len(self._last.names) == len(sample):
            names = self._last.names
        roles = choose_roles(source, names, sample, self._reading)
        if roles != self._last:
            log.info("%s: %s%s.", source, "" if names else "no header; ", roles)
        self._last = roles
        return roles
