"""Hashing a file's content, by which a store or a home knows a copy of a file, and a file that has grown."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.fields import LONGEST_RECORD
from sparsemc.ingestion.formats.files import opened
from sparsemc.ingestion.slices import FileSlice


@dataclass(frozen=True)
class Mark:
    """A place in a file's content: the digest and the line breaks before it, and whether a break is on either side."""

    at: int
    digest: str
    breaks: int
    break_follows: bool = False
    ends_line: bool = False


@dataclass(frozen=True)
class Content:
    """`marks` are at the places asked for. `last_break` is after the last whole line of a text.

    `opening` is a digest of the first two lines, which files must share if one is to begin with the other.
    """

    marks: list[Mark]
    last_break: Mark
    end: Mark
    is_text: bool
    opening: str


def member_digest(file: FileSlice) -> str:
    """Identify a file within its table. A table never changes a file, but it may mark rows in it as deleted."""
    assert file.member is not None
    return fingerprint(path_in_table(file), file.member.deleted, lasting=True)


def path_in_table(file: FileSlice) -> str:
    assert file.member is not None
    return str(file.path.absolute()).removeprefix(file.member.table)


def scan(file: FileSlice, encoding: str | None, places: Collection[int]) -> Content | InputError:
    """Hash a file's content, as unpacked, so that a copy is known whatever its name or compression."""
    digest, marks, pending, opening = hashlib.sha256(), [], b"", ""
    done, places = Mark(0, digest.hexdigest()[:32], 0), sorted(places, reverse=True)

    def advance(text: bytes, stop: int) -> Mark:
        at, breaks, used = done.at, done.breaks, 0
        view = np.frombuffer(text, np.uint8)
        while places and places[-1] <= at + stop:
            cut = places.pop() - at
            digest.update(view[used:cut].data)
            breaks, used = breaks + _breaks(view[used:cut]), cut
            follows, precedes = (text[k : k + 1] in (b"\n", b"\r") for k in (cut, cut - 1))
            marks.append(Mark(at + cut, digest.hexdigest()[:32], breaks, follows, precedes))
        digest.update(view[used:stop].data)
        return Mark(at + stop, digest.hexdigest()[:32], breaks + _breaks(view[used:stop]))

    try:
        with opened(file.path, encoding) as stream:
            while more := stream.content.read(1 << 20):
                pending += more
                opening = opening or _opening(more)
                cut = pending.rfind(b"\n") + 1
                cut = max(cut, pending.rfind(b"\r", cut) + 1)
                cut = len(pending) if len(pending) > LONGEST_RECORD else cut
                done, pending = advance(pending, cut), pending[cut:]
    except InputError as error:
        return error
    return Content(marks, done, advance(pending, len(pending)), stream.format.can_grow, opening)


def _opening(text: bytes) -> str:
    """Return a short digest of the first two lines. Only 64 KB are split, so that a large block costs no more."""
    return hashlib.sha256(b"".join(text[:65536].splitlines()[:2])).hexdigest()[:12]


def _breaks(text: Array) -> int:
    """Unlike `bytes.count`, this lets other threads run."""
    return int(np.count_nonzero(text == ord("\n")))
