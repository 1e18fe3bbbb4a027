"""Reading a file in its format."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from sparsemc.ingestion.archives import SheetText, is_workbook, load_arrays
from sparsemc.ingestion.columns import ColumnChoices
from sparsemc.ingestion.excerpts import Excerpt, Stretch
from sparsemc.ingestion.json_lines import json_table
from sparsemc.ingestion.market import read_market
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.streams import Stream, opened
from sparsemc.ingestion.tables import arrow_table, ipc_batches, parquet_table
from sparsemc.ingestion.text import read_text
from sparsemc.ingestion.wide_text import text_table


@contextlib.contextmanager
def file_contents(excerpt: Excerpt, reading: Reading, choices: ColumnChoices) -> Iterator[tuple[Any, Stream]]:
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
            reading = dataclasses.replace(reading, sep=",")
        found: Any
        if form == "text":
            found = (
                text_table(name, content, reading, is_sheet=stream.format == "zip")
                if reading.wide
                else read_text(name, content, reading, choices, later)
            )
        elif form == "json":
            found = json_table(name, content, later, reading.wide)
        elif form == "market":
            found = read_market(name, content, reading)
        elif form == "parquet":
            found = parquet_table(name, content)
        elif form.startswith("arrow"):
            found = arrow_table(name, ipc_batches(content, form == "arrow stream"))
        else:
            found = load_arrays(name, content)
        yield found, stream
