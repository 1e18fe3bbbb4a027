"""Reading a file in its format: unpacked if it is compressed, and as UTF-8 if it is text."""

import codecs
import contextlib
import functools
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa

from sparsemc.errors import InputError, is_machine_fault
from sparsemc.ingestion.formats.registry import BINARY_FORMATS, DELIMITED, TEXT_FORMATS, Format, Source
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import ByteRange, FileSlice
from sparsemc.ingestion.tables import Table
from sparsemc.store.locations import Location

Meaning = TypeVar("Meaning")

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"[\x50-\x5f]\x2a\x4d\x18": "zstd",  # a frame to skip, with which pzstd begins
    rb"\x04\x22\x4d\x18": "lz4",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_REFUSED = {
    rb"\xfd7zXZ": "is an xz archive. Unpack it",
    rb"7z\xbc\xaf": "is a 7-Zip archive. Unpack it",
    rb"Obj\x01": "is an Avro file. Save it as Parquet or ORC",
    rb"SQLite format 3\x00": "is an SQLite database. Export the table as Parquet or CSV",
    rb"\x89HDF": "is an HDF5 file. Save it as Parquet or CSV",
    rb"\xd0\xcf\x11\xe0": "is an old Excel workbook. Save it as .xlsx or CSV",
    rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"': "is a JSON array. Save it as JSON Lines, with an object on each line",
    rb"\x80[\x02-\x05]": "is a pickle, which could run any code. Save it as Parquet or CSV",
}


@dataclass(frozen=True)
class Stream:
    file: Any
    content: Any
    format: Format

    def position(self) -> int:
        """Return how much of the file itself has been read."""
        return int(self.file.tell()) if not self.file.closed and self.file.seekable() else 0


@contextlib.contextmanager
def opened(path: Location, encoding: str | None, name: str = "") -> Iterator[Stream]:
    """Open a file, and turn any failure to read it into an error that names it."""
    name = name or str(path)
    try:
        with path.open("rb") as file:
            yield _unwrapped(name, file, encoding)
    except UnicodeError as error:
        raise InputError(f"{name} is not in the encoding expected ({error}). Check --encoding.") from None
    except pa.ArrowNotImplementedError as error:
        raise InputError(
            f"{name} has a type that cannot be read ({error}). Save it without that column."
        ) from None
    except (OSError, pa.ArrowException, zipfile.BadZipFile, zlib.error, EOFError) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({str(error).strip()})"
        if is_machine_fault(error):
            raise
        if isinstance(error, FileNotFoundError):
            raise  # it was there a moment ago, or is there only for the client
        raise InputError(f"Cannot read {name}: {reason}.") from None


def _unwrapped(source: str, file: Any, encoding: str | None) -> Stream:
    content = file
    if codec := _first_match(_COMPRESSIONS, content):
        content = io.BufferedReader(pa.CompressedInputStream(file, codec))
    if binary := _first_match(BINARY_FORMATS, content):
        if binary.seeks and not content.seekable():
            raise InputError(
                f"{source} is in a format that cannot be read packed, or from a pipe. Give the file itself."
            )
        return Stream(file, content, binary)
    if remedy := _first_match(_REFUSED, content):
        raise InputError(f"{source} {remedy}.")
    if encoding := _first_match(_MARKS, content) or encoding:
        content = io.BufferedReader(
            pa.transcoding_input_stream(pa.PythonFile(content, "r"), encoding, "utf-8")
        )
    return Stream(file, content, _first_match(TEXT_FORMATS, content) or DELIMITED)


def _first_match(signatures: dict[bytes, Meaning], stream: Any) -> Meaning | None:
    start = stream.peek(64)
    return next((meaning for signature, meaning in signatures.items() if _matcher(signature)(start)), None)


@functools.cache
def _matcher(signature: bytes) -> Callable[[bytes], object]:
    return re.compile(signature).match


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
        found = stream.format.read(Source(name, content, reading, later, file_slice))
        if isinstance(found, Table) and file_slice.partition and not reading.wide:
            found = found.with_constants(file_slice.partition)
        yield found, stream
