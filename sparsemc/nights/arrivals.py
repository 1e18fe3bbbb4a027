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
from sparsemc.ingestion.fields import LONGEST_RECORD
from sparsemc.ingestion.formats.files import opened
from sparsemc.ingestion.listing import expand, partition_of
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.slices import FileSlice
from sparsemc.matrix.passes import each, run_pass
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.whereabouts import is_of_dataset
from sparsemc.store.locations import Location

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
    file: FileSlice
    stamp: str = ""
    rewrites: str = ""
    whole_lines: Mark | None = None

    def with_part(self, **changes: Any) -> "Arrival":
        return dataclasses.replace(self, part=dataclasses.replace(self.part, **changes))

    def without_last_line(self) -> "Arrival":
        assert self.whole_lines is not None
        stop, digest = self.whole_lines.at, self.whole_lines.digest
        part = dataclasses.replace(self.part, stop=stop, digest=digest, ends_mid_line=False)
        return Arrival(part, dataclasses.replace(self.file, stop=stop), "", self.rewrites)


def input_files(inputs: Any) -> list[FileSlice]:
    found = [
        source for one in (inputs if isinstance(inputs, list | tuple) else [inputs]) for source in expand(one)
    ]
    for source in found:
        if not isinstance(source, FileSlice) or (
            isinstance(source.path, Path) and not S_ISREG(source.path.stat().st_mode)
        ):
            raise InputError(
                "nightly knows its input by content, so it reads only files, and no stores or pipes."
            )
    files = (dataclasses.replace(source, path=source.path.absolute()) for source in found)
    return list({file.path: file for file in files}.values())


def _stamp(file: FileSlice) -> str:
    if file.member:
        return f"{file.member.table} {_member_digest(file)}"
    stat = file.path.stat()
    return fingerprint(stat.st_size, stat.st_mtime, stat.st_ctime, stat.st_ino, lasting=True)


def _member_digest(file: FileSlice) -> str:
    """A table never changes a file, but it may mark rows in it as deleted."""
    assert file.member is not None
    return fingerprint(str(file.path).removeprefix(file.member.table), file.member.deleted, lasting=True)


def scan(file: FileSlice, encoding: str | None, places: Collection[int]) -> Content | InputError:
    """Hash a file's content, as unpacked, so that a copy is known whatever its name or compression."""
    if file.member:
        whole = Mark(1, _member_digest(file), 0)
        return Content([], whole, whole, False, b"")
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
        with opened(file.path, encoding) as stream:
            while more := stream.content.read(4 << 20):
                pending += more
                opening = opening or hashlib.sha256(b"".join(more[:65536].splitlines()[:2])).digest()
                cut = max(pending.rfind(b"\n"), pending.rfind(b"\r")) + 1
                cut = len(pending) if len(pending) > LONGEST_RECORD else cut
                done, pending = advance(pending[:cut]), pending[cut:]
    except InputError as error:
        return error
    return Content(marks, done, advance(pending), stream.format.can_grow, opening)


def find_arrivals(
    files: Sequence[FileSlice], ledger: Ledger, reading: Reading
) -> tuple[Ledger, list[Arrival]]:
    """Return the parts to read, and the ledger with the files that hold nothing new noted."""
    tried = fingerprint(reading, lasting=True)
    retried = {part.path for part in ledger.parts if part.status == "unreadable" and part.reading != tried}
    retried |= _restored(files, ledger)
    stamps = {file.name: _stamp(file) for file in files}
    changed = [f for f in files if f.name in retried or ledger.files.get(f.name, [""])[0] != stamps[f.name]]
    if not changed:
        return _with_removals(files, ledger, [])
    # What could not be read is tried again once its file or the options change.
    again = {file.name for file in changed}
    known = [part for part in ledger.parts if part.status != "unreadable" or part.path not in again]
    with stage("Looking for what is new"):
        contents = _scan_all(changed, reading.encoding, {part.stop for part in known})
    sorter = _Sorter(dataclasses.replace(ledger, parts=tuple(known)))
    for file, content in contents:
        sorter.add(file, stamps[file.name], content)
    ledger = dataclasses.replace(ledger, parts=tuple(known), files=sorter.files)
    return _with_removals(files, ledger, sorter.arrivals)


def _restored(files: Sequence[FileSlice], ledger: Ledger) -> set[str]:
    """Return the files that a table had removed, and has again."""
    replaced = ledger.replaced
    latest = {part.path: part.name for part in sorted(ledger.parts, key=lambda part: part.sequence)}
    return {file.name for file in files if file.member and latest.get(file.name) in replaced}


def _with_removals(
    files: Sequence[FileSlice], ledger: Ledger, arrivals: list[Arrival]
) -> tuple[Ledger, list[Arrival]]:
    """Have each table's new files replace those that it has removed. Without any, a part with no lines does."""
    listed = {file.name for file in files}
    # What a file that is set aside would replace stays until that is accepted.
    spoken_for = {name for part in ledger.parts if part.path in listed for name in part.replaces}
    for table in sorted({file.member.table for file in files if file.member}):
        origins = {
            origin
            for path, (stamp, origin) in ledger.files.items()
            if path not in listed and (stamp.startswith(f"{table} ") or path.startswith(f"{table}/"))
        }
        origins -= {ledger.files[path][1] for path in listed & ledger.files.keys()}
        removed = [p.name for p in ledger.active if p.origin in origins and p.name not in spoken_for]
        if not removed:
            continue
        log.info("%s has removed %s of its files, so their entries go.", table, f"{len(removed):,}")
        heirs = [k for k, one in enumerate(arrivals) if one.file.member and one.file.member.table == table]
        for k in heirs:
            arrivals[k] = arrivals[k].with_part(replaces=removed)
        if not heirs:
            sequence = max(part.sequence for part in (*ledger.parts, *(one.part for one in arrivals))) + 1
            name = fingerprint(table, sequence, lasting=True)
            removal = Part(
                name, table, "", 0, 0, name, sequence, sequence, run=ledger.next_run, replaces=removed
            )
            ledger = ledger.with_parts([removal])
    return ledger, arrivals


def _scan_all(
    files: list[FileSlice], encoding: str | None, places: set[int]
) -> list[tuple[FileSlice, Content | InputError]]:
    """Of files that begin alike, one may be an older copy of another. Those are marked at each other's ends."""
    found = list(zip(files, run_pass(scan, each(files), encoding, places), strict=True))
    alike = defaultdict(list)
    for k, (_, content) in enumerate(found):
        if isinstance(content, Content) and content.is_text:
            alike[content.opening].append((content.end.at, k))
    for group in (group for group in alike.values() if len(group) > 1):
        shortest_first = [files[k] for _, k in sorted(group)]
        again = run_pass(scan, each(shortest_first), encoding, places | {end for end, _ in group})
        for (_, k), file, content in zip(group, shortest_first, again, strict=True):
            found[k] = file, content
    return found


class _Sorter:
    """Tells copies, files that grew, rewritten files and new ones apart."""

    def __init__(self, ledger: Ledger) -> None:
        self.files, self.arrivals = dict(ledger.files), list[Arrival]()
        self._known = {
            _content_key(part.digest, part.path): part
            for part in ledger.parts
            if part.status != "unreadable" and part.stop
        }
        active = {part.name for part in ledger.active}
        self._corrected = {part.name for part in ledger.parts if part.status == "taken"} - active
        self._replaced = ledger.replaced
        self._sequence = self._sequence_before = max((part.sequence for part in ledger.parts), default=0)
        self._taken_to = {(part.origin, part.path): part.stop for part in ledger.active}

    def add(self, file: FileSlice, stamp: str, content: Content | InputError) -> None:
        path = file.path
        origin = self.files.get(str(path), ["", ""])[1]
        if isinstance(content, InputError):
            # Reading it will fail in the same way, and be reported with any other such file.
            self._arrive(Arrival(self._part(path, Mark(0, stamp, 0)), file, stamp, origin))
            return
        end, earlier, start = content.end, None, Mark(0, "", 0)
        for mark in (*content.marks, content.last_break, end):
            part = self._known.get(_content_key(mark.digest, file.name))
            # A file that is put back as it was corrects its own correction.
            if not part or (part.name in self._corrected and part.origin == origin):
                continue
            if part.name in self._replaced and (file.member or is_of_dataset(file.name)):
                continue
            # Any file may begin with a mere header.
            if mark.at > start.at and (
                mark.at == end.at or part.lines or (part.sequence > self._sequence_before and mark.breaks > 1)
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
            self._whole(file, stamp, content, origin)
        elif earlier.ends_mid_line and not start.break_follows:
            # Its last line was taken too soon, so all of it is read again.
            self._grown(file, stamp, content, earlier, Mark(0, "", 0))
        else:
            self._grown(file, stamp, content, earlier, start)

    def _whole(self, file: FileSlice, stamp: str, content: Content, origin: str) -> None:
        path = file.path
        unbroken = content.is_text and content.last_break.at < content.end.at
        part = dataclasses.replace(self._part(path, content.end), ends_mid_line=unbroken)
        file = dataclasses.replace(file, stop=part.stop if content.is_text else None)
        may_go_on = unbroken and content.last_break.at and not _has_rested(path)
        self._arrive(Arrival(part, file, stamp, origin, content.last_break if may_go_on else None))

    def _grown(self, file: FileSlice, stamp: str, content: Content, earlier: Part, start: Mark) -> None:
        path = file.path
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
        file = dataclasses.replace(file, start=start.at, stop=stop.at, first_line=start.breaks + 1)
        self._arrive(Arrival(part, file, stamp))

    def _part(self, path: Location, stop: Mark) -> Part:
        self._sequence += 1
        name = fingerprint(stop.digest, self._sequence, lasting=True)
        return Part(name, str(path), stop.digest, 0, stop.at, name, self._sequence, self._sequence)

    def _arrive(self, arrival: Arrival) -> None:
        self._known[_content_key(arrival.part.digest, arrival.part.path)] = arrival.part
        file = dataclasses.replace(arrival.file, part=arrival.part.name)
        self.arrivals.append(dataclasses.replace(arrival, file=file))


def _content_key(digest: str, path: str) -> object:
    """The same bytes in another partition are other entries."""
    return digest, partition_of(path)


def _has_rested(path: Location) -> bool:
    return time.time() - path.stat().st_mtime > _RESTING_SECONDS


def check_unchanged(arrivals: Sequence[Arrival], encoding: str | None) -> None:
    """Make sure that what was read is what was hashed. A file may have grown meanwhile."""
    for arrival in arrivals:
        part, file = arrival.part, arrival.file
        if not part.copy and _stamp(file) != arrival.stamp:
            content = scan(file, encoding, [part.stop])
            if isinstance(content, InputError) or [mark.digest for mark in content.marks] != [part.digest]:
                raise InputError(f"{file.name} was rewritten while it was being read. Run this again.")
