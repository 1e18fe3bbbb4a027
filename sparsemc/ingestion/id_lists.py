"""Reading a list of ids, such as columns to deny."""

import os
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sparsemc.errors import InputError
from sparsemc.ingestion.fields import split_stream
from sparsemc.ingestion.roles import known_role
from sparsemc.ingestion.streams import opened
from sparsemc.ingestion.text import read_head
from sparsemc.matrix.ids import Ids, as_id_array
from sparsemc.store.locations import Remote, locate


def read_id_list(ids: Any, known: Ids | None = None) -> pa.Array:
    return read_ids_and_role(ids, known)[0]


def read_ids_and_role(ids: Any, known: Ids | None) -> tuple[pa.Array, str | None]:
    """Return a sequence of ids, or those in a file, with the role that any header gives them.

    A file has one a line, or is Parquet with one column. A first line such as `item_id` is a header,
    unless it is among the `known` ids.
    """
    if not isinstance(ids, str | os.PathLike | Remote):
        return as_id_array(ids, "The listed ids").drop_null().cast(pa.large_string()), None
    with opened(locate(ids), None) as stream:
        if stream.format == "parquet":
            table = pq.read_table(stream.content)
            if table.num_columns != 1:
                raise InputError(f"{ids} must hold one column of ids, and has {table.num_columns}.")
            return read_id_list(table.column(0)), known_role(table.column_names[0])
        parts = split_stream(str(ids), read_head(stream.content)[0], stream.content, "\t")
        lines = [line for records in parts for line in records.cells(2)]
    if wide := next((line for line in lines if any(line[1:]) or "\ufffd" in line[0]), None):
        raise InputError(f"{ids} must hold one id a line, in UTF-8, and has the line {' '.join(wide)!r}.")
    found = pa.array([line[0] for line in lines], pa.large_string())
    is_header = (
        lines and known_role(lines[0][0]) and not (known is not None and known.positions(found[:1])[0] >= 0)
    )
    return (found[1:], known_role(lines[0][0])) if is_header else (found, None)
