"""Writing result tables as Parquet or CSV, a part at a time."""

import contextlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from sparsemc.errors import DamagedError, InputError, is_machine_fault
from sparsemc.store.files import (
    TEMPORARY_PREFIX,
    check_replaceable,
    making_folder,
    members,
    remove,
    replacing,
    write_whole,
)
from sparsemc.store.locations import Address, Location, locate

log = logging.getLogger(__name__)

_WRITER = {b"writer": b"sparsemc"}
_FORMULA = r"(?s)^(=|[+\-@].*[(|!])"
# A field's metadata, if it holds words for people. An id such as @name is left exact where it can do no harm.
LABEL = {b"holds": b"label"}
_FORMULA_IN_LABEL = r"(?s)^(\s*[=+\-@]|[\t\r])"
_NEEDS_QUOTES = r'["{}\r\n]|^[\s#%]|\s$'


class TableFile:
    """Where a table will go. Making one checks the path, so that a job can refuse before it works."""

    def __init__(self, path: Address, first_columns: Sequence[str], overwrite: bool) -> None:
        self.path, self._header = locate(path), ",".join(first_columns).encode()
        if self.path.suffix.lower() not in (".csv", ".parquet") or self.path.is_dir():
            raise InputError(f"{path} must name a file that ends in .csv or .parquet.")
        if not (self.path.is_file() and self.path.stat().st_size == 0):
            check_replaceable(self.path, "table", self._is_ours, overwrite)

    def write(self, tables: Iterable[pa.Table]) -> int:
        """Write the parts, of which there must be one at least, whole or not at all. Return the lines."""
        with replacing(self.path) as staged, staged.open("wb") as file:
            return (write_csv if self.path.suffix.lower() == ".csv" else write_parquet)(tables, file)

    def _is_ours(self, path: Location) -> bool:
        if path.suffix.lower() == ".csv":
            with path.open("rb") as file:
                return file.read(len(self._header)) == self._header
        try:
            return bool(_WRITER.items() <= (pq.read_schema(path.open("rb")).metadata or {}).items())
        except pa.ArrowException:
            return False


@contextlib.contextmanager
def table_parts(folder: Location, count: int, overwrite: bool) -> Iterator[list[Location]]:
    """Yield the files of a table in parts. As with Spark's, it is whole only while `_SUCCESS` is there."""

    def parts() -> list[Location]:
        return [
            member
            for member in members(folder)
            if re.fullmatch(r"sparsemc-\d+\.parquet|_SUCCESS", member.name)
        ]

    def is_ours(path: Location) -> bool:
        return path.is_dir() and all(
            m.name.startswith(TEMPORARY_PREFIX) for m in {*members(path)} - {*parts()}
        )

    check_replaceable(folder, "table", is_ours, overwrite or not (folder / "_SUCCESS").is_file())
    with making_folder(folder):
        for old in sorted(parts(), key=lambda part: part.name):
            remove(old)
        try:
            yield (files := [folder / f"sparsemc-{k:06}.parquet" for k in range(count)])
            if missing := set(files) - set(parts()):
                raise InputError(
                    f"{len(missing):,} of the {count:,} parts that the workers wrote are not in {folder}, so they "
                    "see another folder there. Write to a shared disk, or to S3."
                )
        except BaseException:
            for part in parts():
                remove(part)
            raise
        write_whole(folder / "_SUCCESS", b"")


def write_parquet(tables: Iterable[pa.Table], file: BinaryIO) -> int:
    """Each table is encoded on another thread, while the next is made."""
    parts = iter(tables)
    first = next(parts)
    schema, lines = first.schema.with_metadata(_WRITER), len(first)
    # Scores seldom repeat, and finding that out takes longer than writing them.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        pq.ParquetWriter(file, schema, use_dictionary=repeating, write_page_checksum=True) as writer,
        ThreadPoolExecutor(1, "sparsemc-writer") as behind,
    ):
        writing = behind.submit(writer.write_table, first)
        del first
        for table in parts:
            writing.result()
            writing, lines = behind.submit(writer.write_table, table), lines + len(table)
        writing.result()
    return lines


def check_parquet(path: Location) -> None:
    """Read a file that `write_parquet` wrote, against its checksums."""
    try:
        with path.open("rb") as file:
            for _ in pq.ParquetFile(file, page_checksum_verification=True).iter_batches():
                pass
    except (OSError, pa.ArrowException) as error:
        if is_machine_fault(error):
            raise
        raise DamagedError(f"{path} is missing or damaged. Restore it from a backup.") from None


def write_csv(tables: Iterable[pa.Table], file: BinaryIO, separator: str = ",", header: bool = True) -> int:
    """Write CSV in which no id is a spreadsheet formula."""
    lines = defused = 0
    for part, table in enumerate(tables):
        if header and not part:
            names = pa.Table.from_arrays(
                [pa.array([name]) for name in table.column_names], table.column_names
            )
            defused += _write_lines(names, file, separator)
        defused, lines = defused + _write_lines(table, file, separator), lines + len(table)
    if defused:
        log.warning(
            "%s cells that a spreadsheet would run were given a leading '. Parquet keeps them exact.",
            f"{defused:,}",
        )
    return lines


def _write_lines(table: pa.Table, file: BinaryIO, separator: str) -> int:
    """Return how many cells were made harmless."""
    quoting, defused = "none", 0
    for at, field in enumerate(table.schema):
        column, formula = table.column(at), _FORMULA_IN_LABEL if field.metadata == LABEL else _FORMULA
        if pa.types.is_large_list(column.type):
            column = joined_items(column.combine_chunks())
        if column.type in (pa.string(), pa.large_string()):
            distinct = column.unique()
            if pc.any(pc.match_substring_regex(distinct, _NEEDS_QUOTES.format(re.escape(separator)))).as_py():
                quoting = "needed"
            if pc.any(pc.match_substring_regex(distinct, formula)).as_py():
                defused += pc.sum(pc.match_substring_regex(column, formula)).as_py()
                column = pc.replace_substring_regex(column, formula, r"'\1")
            table = table.set_column(at, field.name, column)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        table,
        text,
        pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting),
    )
    file.write(text.getvalue())
    return defused


def joined_items(lists: pa.Array) -> pa.Array:
    """Return each list as text, with | between its items."""
    ends = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy(), dtype=np.int64))
    items = pa.LargeListArray.from_arrays(ends, pc.list_flatten(lists).cast(pa.large_string()).fill_null(""))
    return pc.binary_join(items, pa.scalar("|", pa.large_string()))
