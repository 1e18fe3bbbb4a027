"""Finding what is new in the input files, by their content: copies, files that grew, rewritten ones and new ones."""

import dataclasses
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from sparsemc.errors import InputError
from sparsemc.execution.progress import stage
from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.digests import Content, Mark, scan
from sparsemc.matrix.passes import each, run_pass
from sparsemc.nights.intake.grouping import grouped
from sparsemc.nights.intake.listing import InputFile, is_gone
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.paths import partition_key
from sparsemc.nights.updates import Arrival, Update, stamp_of
from sparsemc.store.locations import Location

log = logging.getLogger(__name__)

# A last line without a line break is taken to be whole once its file has rested this long.
_RESTING_SECONDS = 3600


def find_updates(
    listed: dict[str, InputFile],
    ledger: Ledger,
    encoding: str | None,
    again: Collection[str],
    shown: Callable[[str], str],
) -> tuple[Ledger, list[Update]]:
    """Return what there is to take in, and the ledger with the files that hold nothing new noted.

    Args:
        again: The keys of files to read whole, even if they are unchanged.
        shown: Makes a path fit to be stored.
    """
    changed = {key: one for key, one in listed.items() if key in again or ledger.stamps.get(key) != one.stamp}
    plain, contents = [one for one in changed.values() if not one.file.member], []
    if plain:
        with stage("Looking for what is new"):
            contents = _scan_all(plain, encoding, {part.stop for part in ledger.parts})
    # What could not be read is tried again once its content changes.
    digests = {one.key: content.end.digest for one, content in contents if isinstance(content, Content)}
    unreadable = [part for part in ledger.parts if part.status == "unreadable" and part.file in changed]
    ledger = ledger.without_parts(part for part in unreadable if part.digest != digests.get(part.file))
    finder = _Finder(listed, ledger, {one.key: content for one, content in contents}, shown)
    for one, content in contents:
        finder.add(one, content, one.key in again)
    for one in changed.values():
        if one.file.member:
            finder.add_member(one)
    return grouped(finder.arrivals, listed, changed, finder.ledger)


def _scan_all(
    files: list[InputFile], encoding: str | None, places: set[int]
) -> list[tuple[InputFile, Content | InputError]]:
    """Of files that begin alike, one may be an older copy of another. Those are marked at each other's ends."""
    found = list(zip(files, run_pass(scan, each([one.file for one in files]), encoding, places), strict=True))
    alike = defaultdict(list)
    for k, (_, content) in enumerate(found):
        if isinstance(content, Content) and content.is_text:
            alike[content.opening].append((content.end.at, k))
    for group in (group for group in alike.values() if len(group) > 1):
        shortest_first, ends = [files[k] for _, k in sorted(group)], {end for end, _ in group}
        again = run_pass(scan, each([one.file for one in shortest_first]), encoding, places | ends)
        for (_, k), one, content in zip(group, shortest_first, again, strict=True):
            found[k] = one, content
    return found


class _Finder:
    """Gathers the `arrivals`. A file that was only touched or renamed changes just the `ledger`."""

    def __init__(
        self,
        listed: dict[str, InputFile],
        ledger: Ledger,
        contents: dict[str, Content | InputError],
        shown: Callable[[str], str],
    ) -> None:
        self.arrivals = list[Arrival]()
        self._listed, self._before, self._contents, self._shown = listed, ledger, contents, shown
        self._parts, self._stamps, self._renamed = dict[str, Part](), dict(ledger.stamps), dict[str, str]()
        self._of_content = defaultdict[tuple[str, str], list[str]](list)
        self._of_file = defaultdict[str, list[str]](list)
        self._next_part = ledger.next_part
        self._in_question = {part.dataset for part in ledger.parts if part.status == "undecided"}
        self._thinned = {part.dataset for part in ledger.active if part.file not in listed}
        for part in ledger.parts:
            self._index(part)

    @property
    def ledger(self) -> Ledger:
        parts = tuple(self._parts[part.name] for part in self._before.parts)
        if self._renamed:
            parts = tuple(
                dataclasses.replace(p, replaces=[self._renamed.get(k, k) for k in p.replaces]) for p in parts
            )
        return dataclasses.replace(self._before, parts=parts, stamps=self._stamps, next_part=self._next_part)

    def add_member(self, one: InputFile) -> None:
        part, is_unchanged = (
            self._new_part(one, Mark(1, one.stamp, 0)),
            self._stamps.get(one.key) == one.stamp,
        )
        self._arrive(Arrival(part, one.file, one.stamp, is_unchanged=is_unchanged))

    def add(self, one: InputFile, content: Content | InputError, again: bool) -> None:
        if isinstance(content, InputError):
            # Reading it will fail in the same way, and be reported with any other such file.
            self._arrive(Arrival(self._new_part(one, Mark(0, one.stamp, 0)), one.file, one.stamp))
            return
        known, start = self._longest_known_start(one, content)
        has_grown = start.at < content.end.at
        if known is None or self._must_be_read_whole(one, content, known, has_grown):
            self._add_whole(one, content)
            return
        goes_on = has_grown and known.ends_mid_line and not start.break_follows
        version = [part for part in self._active(known.file) if part.version == known.version]
        is_cut = any(part.stop > start.at for part in version)
        has_left = is_gone(known, self._listed) or (goes_on and self._has_moved_on(known))
        if has_left and known.retired_in is None and not (is_cut or self._active(one.key)):
            known = self._rename(known, one)
        is_own = known.file == one.key
        if known.status != "taken" and not is_own and one.dataset != one.key:
            # A folder is not whole without it, so it must be refused in its own name.
            self._add_whole(one, content)
        elif is_own and is_cut:
            self._add_whole(one, content)
        elif goes_on:
            self._add_whole(one, content, finishes_line=is_own and known.is_active)
        elif again and known.is_active:
            self._add_whole(one, content, is_unchanged=is_own and not has_grown)
        else:
            name = known.version if is_own else None
            if copied := tuple(part.name for part in version if part.stop <= start.at and not is_own):
                copy = dataclasses.replace(self._new_part(one, start), ends_mid_line=known.ends_mid_line)
                self._arrive(Arrival(copy, one.file, one.stamp, copied))
                name = copy.version
            elif not has_grown:
                self._stamps[one.key] = one.stamp
            if has_grown:
                self._add_growth(one, content, known, start, name)

    def _must_be_read_whole(self, one: InputFile, content: Content, known: Part, has_grown: bool) -> bool:
        """Say whether a file that begins with a known part is a new version all the same."""
        # Put back as it was, it overtakes the version that is in question.
        is_restored = one.dataset in self._in_question and known.is_active and known.dataset == one.dataset
        # A folder's part that grew as others went may have been joined with them.
        may_be_joined = one.dataset != one.key and one.dataset in self._thinned
        return is_restored or (has_grown and (may_be_joined or not content.is_text))

    def _has_moved_on(self, known: Part) -> bool:
        """Say whether a part's file no longer begins with it."""
        content = self._contents.get(known.file)
        return isinstance(content, Content) and all(mark.digest != known.digest for mark in content.marks)

    def _longest_known_start(self, one: InputFile, content: Content) -> tuple[Part | None, Mark]:
        """Return the part that ends furthest into a file's content, preferring the file's own, and that place."""
        partition = partition_key(one.file.name)
        for mark in sorted((*content.marks, content.last_break, content.end), key=lambda mark: -mark.at):
            parts = [self._parts[name] for name in self._of_content.get((mark.digest, partition), ())]
            # A file that is put back as it once was has been rewritten, and so may a folder have been.
            is_apart = one.dataset == one.key
            parts = [p for p in parts if p.retired_in is None or (p.stays and is_apart and p.file != one.key)]
            if mark.at < content.end.at:
                # Any file may begin with a mere header.
                parts = [
                    p
                    for p in parts
                    if p.size or p.lines or (p.batch == self._before.next_part and mark.breaks > 1)
                ]
            if parts and mark.at:
                return max(parts, key=lambda part: (part.file == one.key, part.is_active)), mark
        return None, Mark(0, "", 0)

    def _active(self, file: str) -> list[Part]:
        return [part for name in self._of_file.get(file, ()) if (part := self._parts[name]).is_active]

    def _rename(self, known: Part, to: InputFile) -> Part:
        self._stamps.pop(known.file, None)
        self._renamed[known.file] = to.key
        for name in self._of_file.pop(known.file):
            if self._parts[name].status != "taken" and self._parts[name].sequence > known.sequence:
                # A later version that was refused is not what has moved.
                self._of_file[known.file].append(name)
                continue
            path = self._shown(to.file.name)
            self._parts[name] = dataclasses.replace(
                self._parts[name], path=path, file=to.key, dataset=to.dataset
            )
            self._of_file[to.key].append(name)
        return self._parts[known.name]

    def _add_whole(self, one: InputFile, content: Content, **kind: bool) -> None:
        unbroken = content.is_text and content.last_break.at < content.end.at
        part = dataclasses.replace(self._new_part(one, content.end), ends_mid_line=unbroken)
        file = dataclasses.replace(one.file, stop=part.stop if content.is_text else None)
        may_go_on = unbroken and content.last_break.at and not _has_rested(file.path)
        self._arrive(Arrival(part, file, one.stamp, (), content.last_break if may_go_on else None, **kind))

    def _add_growth(
        self, one: InputFile, content: Content, known: Part, start: Mark, version: str | None
    ) -> None:
        # Some programs begin each line with its break.
        is_whole = _has_rested(one.file.path) or (known.ends_mid_line and start.break_follows)
        stop, stamp = content.end if is_whole else content.last_break, one.stamp
        if stop.at < content.end.at:
            log.info("%s: its last line has no line break yet, and is left for a later night.", one.file.name)
            stamp = ""
        if stop.at <= start.at:
            self._stamps[one.key] = stamp
            self.arrivals = [
                dataclasses.replace(a, stamp=stamp) if a.part.file == one.key else a for a in self.arrivals
            ]
            return
        part = self._new_part(one, stop)
        part = dataclasses.replace(
            part,
            start=start.at,
            version=version or part.version,
            ends_mid_line=stop.at > content.last_break.at,
        )
        file = dataclasses.replace(one.file, start=start.at, stop=stop.at, first_line=start.breaks + 1)
        self._arrive(Arrival(part, file, stamp))

    def _new_part(self, one: InputFile, stop: Mark) -> Part:
        sequence, self._next_part = self._next_part, self._next_part + 1
        name = fingerprint(stop.digest, sequence, lasting=True)
        return Part(
            name=name,
            path=self._shown(one.file.name),
            file=one.key,
            dataset=one.dataset,
            digest=stop.digest,
            partition=partition_key(one.file.name),
            start=0,
            stop=stop.at,
            version=name,
            sequence=sequence,
            batch=self._before.next_part,
            order=sequence,
            in_table=bool(one.file.member),
        )

    def _arrive(self, arrival: Arrival) -> None:
        self._index(arrival.part)
        file = dataclasses.replace(arrival.file, part=arrival.part.name)
        self.arrivals.append(dataclasses.replace(arrival, file=file))

    def _index(self, part: Part) -> None:
        self._parts[part.name] = part
        self._of_file[part.file].append(part.name)
        self._of_content[part.digest, part.partition].append(part.name)


def _has_rested(path: Location) -> bool:
    return time.time() - path.stat().st_mtime > _RESTING_SECONDS


def check_unchanged(arrivals: Iterable[Arrival], encoding: str | None) -> None:
    """Make sure that what was read is what was hashed. A file may have grown meanwhile."""
    for arrival in arrivals:
        part, file = arrival.part, arrival.file
        if not part.copy and stamp_of(file) != arrival.stamp:
            content = scan(file, encoding, [part.stop])
            if isinstance(content, InputError) or [mark.digest for mark in content.marks] != [part.digest]:
                raise InputError(f"{file.name} was rewritten while it was being read. Run this again.")
