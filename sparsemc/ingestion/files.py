"""Reading a file in its format."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from sparsemc.ingestion.archives import SheetText, is_workbook, load_arrays
from sparsemc.ingestion.columnar import ipc_table, orc_table, parquet_table
from sparsemc.ingestion.excerpts import Excerpt, Stretch
from sparsemc.ingestion.grouped_text import blocks_table, lists_table
from sparsemc.ingestion.json_lines import json_table
from sparsemc.ingestion.market import read_market
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.streams import Stream, opened
from sparsemc.ingestion.tables import Table
from sparsemc.ingestion.text import entries_table
from sparsemc.ingestion.wide_text import text_table

_LAYOUTS = {"entries": entries_table, "lists": lists_table, "blocks": blocks_table}


@contextlib.contextmanager
def file_contents(excerpt: Excerpt, reading: Reading) -> Iterator[tuple[Any, Stream]]:
    """Yield what a file holds, with its stream: batches, a `Table`, a matrix, or None if it is empty."""
    name = excerpt.name
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(opened(excerpt.path, reading.encoding, name))
        content, later = stream.content, None
        if stream.can_grow and excerpt.stop is not None:
            content = Stretch(content, 0, excerpt.stop)
            if excerpt.start:
                stream = stack.enter_context(opened(excerpt.path, reading.encoding, name))
                later = Stretch(stream.content, excerpt.start, excerpt.stop), excerpt.first_line
        form = stream.format
        if form == "zip" and is_workbook(name, content):
            form, content = "text", SheetText(name, content, reading.sheet)
            reading = dataclasses.replace(reading, sep=",", escape=False)
        found: Any
        if form == "text" and reading.wide:
            found = text_table(name, content, reading, is_sheet=stream.format == "zip")
        elif form == "text":
            found = _LAYOUTS[reading.layout or "entries"](name, content, reading, later)
        elif form == "json":
            found = json_table(name, content, later, reading.wide)
        elif form == "market":
            found = read_market(name, content, reading)
        elif form == "parquet":
            found = parquet_table(name, content, excerpt.member, reading.wide)
        elif form == "orc":
            found = orc_table(name, content)
        elif form.startswith("arrow"):
            found = ipc_table(name, content, form == "arrow stream", reading.wide)
        else:
            found = load_arrays(name, content)
        if isinstance(found, Table) and excerpt.partition and not reading.wide:
            found = found.with_constants(excerpt.partition)
        yield found, stream
