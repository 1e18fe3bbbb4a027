"""Finding what is new in the input files, by their content."""

import dataclasses
import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import Any

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fingerprints import fingerprint
from sparsemc.home.ledger import Ledger, Part
from sparsemc.ingestion.excerpts import Excerpt
from sparsemc.ingestion.fields import LONGEST_RECORD
from sparsemc.ingestion.listing import expand
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.streams import opened
from sparsemc.matrix.passes import each, run_pass
from sparsemc.store.locations import Location, Remote

log = logging.getLogger(__name__)

# A last line without a line break is taken to be whole once its file has rested this long.
_RESTING_SECONDS = 3600


@dataclass(frozen=True)
class Mark:
    """A place in a file's content: the digest and the line breaks before it, and whether a break comes next."""

    at: int
    digest: str
    breaks: int
    break_follows: bool = False


@dataclass(frozen=True)
class Content:
    """`marks` are at the places asked for. `last_break` is after the last whole line of a text.

    `opening` is a digest of the first two lines, which files must share if one is to begin with the other.
    """

    marks: list[Mark]
    last_break: Mark
    end: Mark
    is_text: bool
    opening: bytes


@dataclass(frozen=True)
class Arrival:
    """A part to read.

    Attributes:
        rewrites: The origin of what the same path held before, which it may be a correction of.
        whole_lines: Where to stop instead, if its last line proves to be unfinished.
    """

    part: Part
    excerpt: Excerpt
    stamp: str = ""
    rewrites: str = ""
    whole_lines: Mark | None = None

    def without_last_line(self) -> "Arrival":
        assert self.whole_lines is not None
        stop, digest = self.whole_lines.at, self.whole_lines.digest
        part = dataclasses.replace(self.part, stop=stop, digest=digest, ends_mid_line=False)
        return Arrival(part, dataclasses.replace(self.excerpt, stop=stop), "", self.rewrites)


def input_files(inputs: Any) -> list[Location]:
    found = [
        source for one in (inputs if isinstance(inputs, list | tuple) else [inputs]) for source in expand(one)
    ]
    for source in found:
        if not isinstance(source, Remote) and not (
            isinstance(source, Path) and S_ISREG(source.stat().st_mode)
        ):
            raise InputError(
                "nightly knows its input by content, so it reads only files, and no stores or pipes."
            )
    return list(dict.fromkeys(source.absolute() for source in found))


def _stamp(path: Location) -> str:
    stat = path.stat()
    return fingerprint(stat.st_size, stat.st_mtime, stat.st_ctime, stat.st_ino, lasting=True)


def scan(path: Location, encoding: str | None, places: Collection[int]) -> Content | InputError:
    """Hash a file's content, as unpacked, so that a copy is known whatever its name or compression."""
    digest, marks, pending, opening = hashlib.sha256(), [], b"", b""
    done, places = Mark(0, digest.hexdigest()[:32], 0), sorted(places, reverse=True)

    def advance(text: bytes) -> Mark:
        at, breaks, used = done.at, done.breaks, 0
        while places and places[-1] <= at + len(text):
            cut = places.pop() - at
            digest.update(text[used:cut])
            breaks, used = breaks + text.count(b"\n", used, cut), cut
            marks.append(
                Mark(at + cut, digest.hexdigest()[:32], breaks, text[cut : cut + 1] in (b"\n", b"\r"))
            )
        digest.update(text[used:])
        return Mark(at + len(text), digest.hexdigest()[:32], breaks + text.count(b"\n", used))

    try:
        with opened(path, encoding) as stream:
            while more := stream.content.read(4 << 20):
                pending += more
                opening = opening or hashlib.sha256(b"".join(more[:65536].splitlines()[:2])).digest()
                cut = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1
                cut = len(pending) if len(pending) > LONGEST_RECORD else cut
                done, pending = advance(pending[:cut]), pending[cut:]
    except InputError as error:
        return error
    return Content(marks, done, advance(pending), stream.can_grow, opening)


def find_arrivals(
    paths: Sequence[Location], ledger: Ledger, reading: Reading
) -> tuple[Ledger, list[Arrival]]:
    """Return the parts to read, and the ledger with the files that hold nothing new noted."""
    tried = fingerprint(reading, lasting=True)
    retried = {part.path for part in ledger.parts if part.status == "unreadable" and part.reading != tried}
    stamps = {path: _stamp(path) for path in paths}
    changed = [p for p in paths if str(p) in retried or ledger.files.get(str(p), [""])[0] != stamps[p]]
    if not changed:
        return ledger, []
    # What could not be read is tried again once its file or the options change.
    again = {str(path) for path in changed}
    known = [part for part in ledger.parts if part.status != "unreadable" or part.path not in again]
    with stage("Looking for what is new"):
        contents = _scan_all(changed, reading.encoding, {part.stop for part in known})
    sorter = _Sorter(dataclasses.replace(ledger, parts=tuple(known)))
    for path, content in contents:
        sorter.add(path, stamps[path], content)
    return dataclasses.replace(ledger, parts=tuple(known), files=sorter.files), sorter.arrivals


def _scan_all(
    paths: list[Location], encoding: str | None, places: set[int]
) -> list[tuple[Location, Content | InputError]]:
    """Of files that begin alike, one may be an older copy of another. Those are marked at each other's ends."""
    found, alike = (
        list(zip(paths, run_pass(scan, each(paths), encoding, places), strict=True)),
        defaultdict(list),
    )
    for k, (_, content) in enumerate(found):
        if isinstance(content, Content) and content.is_text:
            alike[content.opening].append((content.end.at, k))
    for group in (group for group in alike.values() if len(group) > 1):
        shortest_first = [paths[k] for _, k in sorted(group)]
        again = run_pass(scan, each(shortest_first), encoding, places | {end for end, _ in group})
        for (_, k), path, content in zip(group, shortest_first, again, strict=True):
            found[k] = path, content
    return found


class _Sorter:
    """Tells copies, files that grew, rewritten files and new ones apart."""

    def __init__(self, ledger: Ledger) -> None:
        self.files, self.arrivals = dict(ledger.files), list[Arrival]()
        self._known = {
            part.digest: part for part in ledger.parts if part.status != "unreadable" and part.stop
        }
        standing = {part.name for part in ledger.standing}
        self._corrected = {part.name for part in ledger.parts if part.status == "taken"} - standing
        self._met = self._met_before = max((part.met for part in ledger.parts), default=0)
        self._taken_to = {(part.origin, part.path): part.stop for part in ledger.standing}

    def add(self, path: Location, stamp: str, content: Content | InputError) -> None:
        origin = self.files.get(str(path), ["", ""])[1]
        if isinstance(content, InputError):
            # Reading it will fail in the same way, and be reported with any other such file.
            self._arrive(Arrival(self._part(path, Mark(0, stamp, 0)), Excerpt(path), stamp, origin))
            return
        end, earlier, start = content.end, None, Mark(0, "", 0)
        for mark in (*content.marks, content.last_break, end):
            part = self._known.get(mark.digest)
            # A file that is put back as it was corrects its own correction.
            if not part or (part.name in self._corrected and part.origin == origin):
                continue
            # Any file may begin with a mere header.
            if mark.at > start.at and (
                mark.at == end.at or part.lines or (part.met > self._met_before and mark.breaks > 1)
            ):
                earlier, start = part, mark
        # Lines that it had after that place have been changed or removed.
        taken_to = self._taken_to.get((origin, str(path)), 0) if earlier and earlier.origin == origin else 0
        if start.at == end.at and not start.at < taken_to < 2 * start.at:
            self.files[str(path)] = [
                stamp,
                earlier.origin if earlier and (earlier.lines or not origin) else origin,
            ]
        elif earlier is None or not content.is_text or start.at < taken_to:
            self._whole(path, stamp, content, origin)
        elif earlier.ends_mid_line and not start.break_follows:
            # Its last line was taken too soon, so all of it is read again.
            self._grown(path, stamp, content, earlier, Mark(0, "", 0))
        else:
            self._grown(path, stamp, content, earlier, start)

    def _whole(self, path: Location, stamp: str, content: Content, origin: str) -> None:
        unbroken = content.is_text and content.last_break.at < content.end.at
        part = dataclasses.replace(self._part(path, content.end), ends_mid_line=unbroken)
        excerpt = Excerpt(path, stop=part.stop if content.is_text else None)
        may_go_on = unbroken and content.last_break.at and not _has_rested(path)
        self._arrive(Arrival(part, excerpt, stamp, origin, content.last_break if may_go_on else None))

    def _grown(self, path: Location, stamp: str, content: Content, earlier: Part, start: Mark) -> None:
        # Some programs begin each line with its break.
        whole = _has_rested(path) or (earlier.ends_mid_line and start.break_follows)
        stop = content.end if whole else content.last_break
        if stop.at < content.end.at:
            log.info("%s: its last line has no line break yet, and is left for a later night.", path)
            stamp = ""
        if stop.at <= max(start.at, earlier.stop):
            self.files[str(path)] = [stamp, earlier.origin]
            return
        part = dataclasses.replace(
            self._part(path, stop),
            start=start.at,
            origin=earlier.origin,
            corrects=not start.at,
            ends_mid_line=stop.at > content.last_break.at,
        )
        self._arrive(Arrival(part, Excerpt(path, "", start.at, stop.at, start.breaks + 1), stamp))

    def _part(self, path: Location, stop: Mark) -> Part:
        self._met += 1
        name = fingerprint(stop.digest, self._met, lasting=True)
        return Part(name, str(path), stop.digest, 0, stop.at, name, self._met, self._met)

    def _arrive(self, arrival: Arrival) -> None:
        self._known[arrival.part.digest] = arrival.part
        excerpt = dataclasses.replace(arrival.excerpt, part=arrival.part.name)
        self.arrivals.append(dataclasses.replace(arrival, excerpt=excerpt))


def _has_rested(path: Location) -> bool:
    return time.time() - path.stat().st_mtime > _RESTING_SECONDS


def check_unchanged(arrivals: Sequence[Arrival], encoding: str | None) -> None:
    """Make sure that what was read is what was hashed. A file may have grown meanwhile."""
    for arrival in arrivals:
        part, path = arrival.part, arrival.excerpt.path
        if not part.copy and _stamp(path) != arrival.stamp:
            content = scan(path, encoding, [part.stop])
            if isinstance(content, InputError) or [mark.digest for mark in content.marks] != [part.digest]:
                raise InputError(f"{path} was rewritten while it was being read. Run this again.")
