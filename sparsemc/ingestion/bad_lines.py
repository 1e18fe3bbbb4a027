"""Stopping at a bad line, or skipping and saving all of them."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from sparsemc.advice import with_flags, worded
from sparsemc.arrays import Array
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.batch import Faults
from sparsemc.ingestion.reading import Reading
from sparsemc.store.locations import locate
from sparsemc.store.tables import TableFile

log = logging.getLogger(__name__)

_SCHEMA = pa.schema(dict.fromkeys(("place", "reason", "text"), pa.large_string()))


class BadLines:
    """Those of one input."""

    def __init__(self, source: str, reading: Reading) -> None:
        self._source, self._folder = source, reading.bad_lines if reading.on_bad_lines == "skip" else None
        self._spool: tempfile.SpooledTemporaryFile[bytes] | None = None
        self._sizes: list[int] = []
        self._first = ""

    def sound(self, faults: Faults, columns: Sequence[pa.Array]) -> Array:
        """Return which lines to keep, or raise at the first that is bad."""
        faults.stop_at_first(of_file_only=self._folder is not None)
        keep = np.ones(len(columns[0]), bool)
        if reasons := faults.reasons():
            keep[list(reasons)] = False
            text = faults.text or (lambda k: ",".join(str(column[k]) for column in columns))
            lines = [
                list(map(faults.place, reasons)),
                list(map(with_flags, reasons.values())),
                list(map(text, reasons)),
            ]
            self._first = self._first or f"{lines[0][0]}: {next(iter(reasons.values()))}"
            # They are published only if the whole input can be read.
            self._spool = self._spool or tempfile.SpooledTemporaryFile(1 << 22)  # noqa: SIM115
            self._sizes.append(self._spool.write(pa.record_batch(lines, schema=_SCHEMA).serialize()))
        return keep

    def save(self) -> None:
        if (spool := self._spool) is None or self._folder is None:
            return
        mark = fingerprint(self._source, self._first, lasting=True)[:8]
        path = locate(self._folder) / f"{PurePosixPath(self._source).name[:100]}-{mark}.csv"
        with spool:
            spool.seek(0)
            parts = (pa.table(pa.ipc.read_record_batch(spool.read(size), _SCHEMA)) for size in self._sizes)
            count = TableFile(path, _SCHEMA.names, overwrite=True).write(parts)
        first = worded(self._first)
        log.warning("Skipped %s bad lines, which are saved in %s. The first is %s", f"{count:,}", path, first)
