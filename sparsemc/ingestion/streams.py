"""Opening a file: unpacked if it is compressed, and as UTF-8 if it is text."""

import codecs
import contextlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sparsemc.errors import InputError
from sparsemc.store.locations import Location

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_REFUSED = {
    rb"PK\x03\x04": "a zip archive or a workbook",
    rb"\xfd7zXZ": "an xz archive",
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook",
}


@dataclass(frozen=True)
class Stream:
    file: Any
    content: Any
    is_parquet: bool

    @property
    def is_text(self) -> bool:
        return not self.is_parquet

    def position(self) -> int:
        """Return how much of the file itself has been read."""
        return int(self.file.tell()) if not self.file.closed and self.file.seekable() else 0


@contextlib.contextmanager
def opened(path: Location, encoding: str | None) -> Iterator[Stream]:
    """Open a file, and turn any failure to read it into an error that names it."""
    try:
        with path.open("rb") as file:
            yield _unwrapped(str(path), file, encoding)
    except UnicodeError as error:
        raise InputError(f"{path} is not in the encoding expected ({error}). Check --encoding.") from None
    except (OSError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({str(error).strip()})"
        if isinstance(error, FileNotFoundError):
            raise  # it was there a moment ago, or is there only for the client
        raise InputError(f"Cannot read {path}: {reason}.") from None


def _unwrapped(source: str, file: Any, encoding: str | None) -> Stream:
    content = file
    if codec := next(
        (codec for magic, codec in _COMPRESSIONS.items() if re.match(magic, file.peek(8))), None
    ):
        content = io.BufferedReader(pa.CompressedInputStream(file, codec))
    start = content.peek(8)
    if start.startswith(b"PAR1"):
        return Stream(file, content, is_parquet=True)
    for magic, what in _REFUSED.items():
        if re.match(magic, start):
            raise InputError(f"{source} is {what}. Unpack it, or save it as CSV.")
    if encoding := next((marked for mark, marked in _MARKS.items() if start.startswith(mark)), encoding):
        content = pa.transcoding_input_stream(pa.PythonFile(content, "r"), encoding, "utf-8")
    return Stream(file, content, is_parquet=False)
