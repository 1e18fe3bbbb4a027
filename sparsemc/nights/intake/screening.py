"""Deciding which of tonight's files are taken: by the gate, by --on-rewrite, and so that none replaces by halves."""

import dataclasses
from dataclasses import dataclass

from sparsemc.ingestion.lakes.tables import appended
from sparsemc.nights.counting.rolling import rolled_off
from sparsemc.nights.counting.rule import Count, Counter
from sparsemc.nights.counting.versions import NewFile, NewVersion, Refused
from sparsemc.nights.home import Home
from sparsemc.nights.intake.file_checks import FileChecks
from sparsemc.nights.intake.tonight import Tonight
from sparsemc.nights.ledger import Ledger, Part
from sparsemc.nights.lines.matching import EVENT, matching_lines
from sparsemc.nights.lines.sets import Lines, union
from sparsemc.nights.updates import Update

ANSWERS = (
    "If those events did happen, pass `--on-rewrite keep`. If the new version corrects them, pass "
    "`--on-rewrite replace`. The home remembers the answer."
)
_REUSED_IDS = (
    "Its event ids do not tell events apart: one id stands for lines of other rows and columns. Name another "
    "column with --event-id, or pass --no-event-id. If the later line corrects the earlier, give this file to --accept."
)


@dataclass(frozen=True)
class Rejection:
    """A file to set aside: its `part`, with a status and a reason, the `lines` to copy, and `Part.had`."""

    part: Part
    stamp: str
    lines: Lines
    had: Lines


class Screening:
    """Counts tonight's files again and again, each time without those that cannot be taken.

    Attributes:
        versions, count: Those that are taken, and what the home then holds.
        refused: All the lines that stay out, and those that were let back in.
        undecided: The versions that have lost lines, which only --on-rewrite can settle.
        postponed: Those that wait, each with the refused part that it waits for.
    """

    def __init__(self, home: Home, tonight: Tonight, ledger: Ledger, latest_wins: bool) -> None:
        log, updates = tonight.log, tonight.updates
        counter = Counter(
            log, home.holdings(), ledger.active, tonight.lines_of, ledger.on_rewrite, latest_wins
        )
        self._home, self._tonight, self._counter, self.checks = (
            home,
            tonight,
            counter,
            FileChecks(home, log, tonight.ids),
        )
        self._updates, self._checked = {update.dataset: update for update in updates}, dict[str, Part]()
        self.refused, self.rejections = self._refused_before(), list[Rejection]()
        self.undecided, self.postponed = list[NewVersion](), list[tuple[NewVersion, Part]]()
        while True:
            self.versions = [tonight.version(update) for update in self._updates.values()]
            self.count = counter.count(self.versions, self.refused)
            if not (self._let_back_in() or self._gate(self.count) or self._postpone() or self._ask()):
                break

    def checked(self, file: NewFile) -> Part:
        """Return a file's part, with what the gate measured of it."""
        return dataclasses.replace(self._checked.get(file.part.name, file.part), reason="", is_swapped=False)

    def _refused_before(self) -> list[Refused]:
        """A copy has a whole file, so it is counted like one to see what it would add. A table's has only that."""
        found = list[Refused]()
        for arrival in sorted(self._tonight.set_aside, key=lambda arrival: arrival.part.sequence):
            part, had = arrival.part, self._home.recorded_lines(arrival.part.had)
            # A home of format 2 has not recorded what its copies had.
            replaces = frozenset(() if had else (part.file, *part.replaces))
            version = self._tonight.version(Update(part.dataset, [arrival], replaces))
            (file,) = version.files
            file.holds = file.read
            if not part.in_table:
                own = had - self._counter.old.held if part.lacks_refused else had
                sharing = [
                    one
                    for one in found
                    if not file.is_unit or own.intersect(self._home.recorded_lines(one.part.had))
                ]
                self._counter.deduplicate([version], sharing)
            found.append(Refused(part, file.read & file.holds, part.accepted))
        return found

    def _let_back_in(self) -> bool:
        """Release refused lines that are accepted, or that come again without some of their fellows and now pass."""
        files = [file for version in self.versions for file in version.files if file.left_out]
        present, accepted = (
            union(f.left_out for f in files),
            union(f.left_out for f in files if f.part.accepted),
        )
        released, mended = [one for one in self.refused if one.lines.intersect(accepted)], []
        for one in self.refused:
            again, missing = one.lines & present, one.lines - present
            if again and missing and one.part.copy and one.part.name not in self._checked:
                self._checked[one.part.name] = one.part
                if missing != rolled_off(self._tonight.log, missing, again, self._tonight.log.times(again)):
                    mended.append(one)
        # Those that need no mending are no fair sample, so they are judged with the corrections of the others.
        added, log = union(file.added for file in files), self._tonight.log
        as_now = [
            (one.lines & present) | matching_lines(log, [added], one.lines - present, EVENT) for one in mended
        ]
        verdicts = self.checks.against_model([one.part for one in mended], as_now)
        released += [one for one, part in zip(mended, verdicts, strict=True) if not part.reason]
        for one in released:
            one.is_released = True
        return bool(released)

    def _gate(self, count: Count) -> bool:
        """Check each file once, on the lines that it would add."""
        accepted = union(one.lines for one in self.refused if one.part.accepted)
        versions = {file: version for version in self.versions for file in version.files}
        files = [file for file in versions if file.part.name not in self._checked and file.read]
        new = self.checks.for_repeats(files, count.holdings.counted & self._counter.old.held)
        parts = {file: new.get(file, file.part) for file in files}
        parts |= {f: dataclasses.replace(f.part, reason=_REUSED_IDS) for f in count.reusing_ids if f in parts}
        judged = {f: lines for f in files if not f.arrival.is_unchanged and (lines := f.added - accepted)}
        verdicts = self.checks.against_model([parts[file] for file in judged], list(judged.values()))
        for file, part in zip(judged, verdicts, strict=True):
            parts[file] = dataclasses.replace(part, reason=part.reason or parts[file].reason)
        self._checked |= {part.name: part for part in parts.values()}
        objected = {file: part for file, part in parts.items() if part.reason and not part.accepted}
        for file, part in objected.items():
            self._refuse(versions[file], file, part, file.added - accepted)
        return bool(objected)

    def _refuse(self, version: NewVersion, file: NewFile, part: Part, added: Lines) -> None:
        """A table's file may hold its history too, so only its new lines are refused. Any other is refused whole."""
        update = self._updates[version.update.dataset]
        may_replace = version.needs_all_files and not (update.in_table and appended([file.arrival.file]))
        part = dataclasses.replace(part, status="aside", may_replace=may_replace)
        if update.in_table:
            part = dataclasses.replace(part, name=f"{part.name}-refused")
        else:
            self._updates[update.dataset] = update.refusing(dataclasses.replace(file.arrival, part=part))
            # Alone, it cannot stand for a folder's earlier files.
            part = dataclasses.replace(
                part, replaces=sorted(update.replaces) if part.file == part.dataset else []
            )
        self.refused.append(Refused(part, added))
        lines, had = (added, Lines()) if update.in_table else (file.read, file.holds)
        self.rejections.append(Rejection(part, file.arrival.stamp, lines, had))

    def _postpone(self) -> bool:
        """Leave for a later night what would drop lines that a refused file may stand for."""
        blocked = [(v, part) for v in self.versions if v.needs_all_files and (part := self._waits_for(v))]
        for version, _ in blocked:
            update = self._updates.pop(version.update.dataset)
            paths = appended([one.file for one in update.arrivals]) if update.in_table else set()
            if appends := [one for one in update.arrivals if one.file.path in paths]:
                own = frozenset(one.part.file for one in appends)
                self._updates[update.dataset] = Update(update.dataset, appends, own, in_table=True)
        self.postponed += blocked
        return bool(blocked)

    def _waits_for(self, version: NewVersion) -> Part | None:
        left_out, update = union(file.left_out for file in version.files), version.update
        parts = [
            one.part
            for one in self.refused
            if one.part.may_replace and self._may_stand_for(one.lines & left_out, version)
        ]
        if update.in_table:
            appends = appended([one.file for one in update.refused])
            parts += [one.part for one in update.refused if one.file.path not in appends]
        else:
            parts += [one.part for one in update.refused]
        return parts[0] if parts else None

    def _may_stand_for(self, refused: Lines, version: NewVersion) -> bool:
        """Lines that are wholly later than those lost, beside others that were retained, were merely appended."""
        if not (refused and version.lost and version.before.intersect(version.holds)):
            return bool(refused)
        theirs, lost = (self._tonight.log.times(lines).extremes for lines in (refused, version.lost))
        return not (theirs and lost and theirs[0] > lost[1])

    def _ask(self) -> bool:
        asking = [v for v in self.versions if v.lost and not (self._counter.on_rewrite or v.update.in_table)]
        for version in asking:
            del self._updates[version.update.dataset]
            # It is copied, so that nothing is lost if it is rewritten again before the answer comes.
            replaces, reason = sorted(version.update.replaces), f"It {loss_text(version)}. {ANSWERS}"
            for k, file in enumerate(file for file in version.files if file.read or file.holds):
                part = dataclasses.replace(
                    file.part, status="undecided", reason=reason, replaces=[] if k else replaces
                )
                self.rejections.append(
                    Rejection(part, file.arrival.stamp, file.read or file.holds, file.holds)
                )
        self.undecided += asking
        return bool(asking)


def loss_text(version: NewVersion) -> str:
    which = " that are not its oldest" if version.times.extremes else ""
    return f"was rewritten, and has lost {len(version.lost):,} of its lines{which}"
