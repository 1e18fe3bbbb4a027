"""Reading a file in its format."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sparsemc.ingestion.formats.registry import Source
from sparsemc.ingestion.formats.streams import Stream, opened
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import ByteRange, FileSlice
from sparsemc.ingestion.tables import Table


@contextlib.contextmanager
def file_contents(file_slice: FileSlice, reading: Reading) -> Iterator[tuple[Any, Stream]]:
    """Yield what a file holds, with its stream: batches, a `Table`, a matrix, or None if it is empty."""
    name = file_slice.name
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(opened(file_slice.path, reading.encoding, name))
        content, later = stream.content, None
        if stream.format.can_grow and file_slice.stop is not None:
            content = ByteRange(content, 0, file_slice.stop)
            if file_slice.start:
                stream = stack.enter_context(opened(file_slice.path, reading.encoding, name))
                later = ByteRange(stream.content, file_slice.start, file_slice.stop), file_slice.first_line
        found = stream.format.read(Source(name, content, reading, later, file_slice.member))
        if isinstance(found, Table) and file_slice.partition and not reading.wide:
            found = found.with_constants(file_slice.partition)
        yield found, stream
