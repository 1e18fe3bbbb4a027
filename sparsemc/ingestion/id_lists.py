"""Reading a list of ids, such as columns to deny."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import flags, shown
from sparsemc.ingestion.cleaning import trimmed
from sparsemc.ingestion.fields import Dialect, split_stream
from sparsemc.ingestion.formats.files import opened
from sparsemc.ingestion.formats.registry import PARQUET
from sparsemc.ingestion.formats.text import read_head
from sparsemc.ingestion.infer.names import known_role
from sparsemc.ingestion.spelling import as_known
from sparsemc.matrix.ids import Ids, as_id_array
from sparsemc.store.locations import Remote, locate


def is_file_or_frame(ids: Any) -> bool:
    return isinstance(ids, str | os.PathLike | Remote) or hasattr(ids, "columns")


def read_id_list(ids: Any, known: Ids | None = None) -> pa.Array:
    return read_ids_and_role(ids, known)[0]


def read_ids_and_role(ids: Any, known: Ids | None) -> tuple[pa.Array, str | None]:
    """Return a sequence of ids, or those in a file, with the role that any header gives them.

    A file has one a line, or is Parquet with one column. A first line such as `item_id` is a header,
    unless it is among the `known` ids.
    """
    found, role = _listed(ids, known)
    return (found if known is None else as_known(found, known.positions)), role


def _listed(ids: Any, known: Ids | None) -> tuple[pa.Array, str | None]:
    if hasattr(ids, "columns"):
        table = pa.Table.from_pandas(ids, preserve_index=False) if hasattr(ids, "iloc") else pa.table(ids)
        return _only_column("The table", table)
    is_one_id = isinstance(ids, str) and known is not None and known.positions(pa.array([ids]))[0] >= 0
    if not isinstance(ids, str | os.PathLike | Remote) or (is_one_id and not locate(ids).is_file()):
        return as_id_array(ids, "The listed ids").drop_null().cast(pa.large_string()), None
    with opened(locate(ids), None) as stream:
        if stream.format is PARQUET:
            return _only_column(str(ids), pq.read_table(stream.content))
        parts = split_stream(str(ids), read_head(stream.content)[0], stream.content, Dialect("\t"))
        lines = [line for records in parts for line in records.cells(2)]
    if wide := next((line for line in lines if any(line[1:]) or "\ufffd" in line[0]), None):
        raise InputError(f"{ids} must hold one id a line, in UTF-8, and has the line {' '.join(wide)!r}.")
    found = trimmed(pa.array([line[0] for line in lines], pa.large_string()))
    _check_one_column(str(ids), found, known)
    is_header = (
        lines and known_role(lines[0][0]) and not (known is not None and known.positions(found[:1])[0] >= 0)
    )
    return (found[1:], known_role(lines[0][0])) if is_header else (found, None)


def _only_column(source: str, table: pa.Table) -> tuple[pa.Array, str | None]:
    if table.num_columns != 1:
        raise InputError(f"{source} must hold one column of ids, and has {table.num_columns}.")
    return read_id_list(table.column(0)), known_role(table.column_names[0])


def _check_one_column(source: str, lines: pa.Array, known: Ids | None) -> None:
    """An id may hold a comma. A line is a record of several fields if only its first is a header or a known id."""
    firsts = pc.replace_substring_regex(lines, "(?s)[,;].*", "")
    suspect = flags(pc.not_equal(firsts, lines)).copy()
    if not suspect.any():
        return
    leads = np.zeros(len(lines), bool)
    if known is not None:
        suspect &= known.positions(lines) < 0
        leads = known.positions(firsts) >= 0
    leads[0] |= known_role(firsts[0].as_py()) is not None
    if (suspect & leads).any():
        raise InputError(
            f"{source} must hold one id a line, and has the line {shown(lines[int(np.argmax(suspect & leads))])}. "
            "Remove the other columns, or give the ids in Parquet."
        )
