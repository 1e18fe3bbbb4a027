"""All the checks of the file gate, on the lines that tonight's files would add."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sparsemc.execution.progress import stage
from sparsemc.matrix.ids import Ids
from sparsemc.nights import file_gate, habits
from sparsemc.nights.counting import repeats
from sparsemc.nights.counting.versions import NewFile, overlapping_groups
from sparsemc.nights.home import Home
from sparsemc.nights.ledger import Part
from sparsemc.nights.lines.log import DAY, LineLog, TimeSurvey
from sparsemc.nights.lines.sets import Lines
from sparsemc.nights.samples import samples

# How many of the latest files show what share of a file's lines usually came before.
_RECENT_FILES = 7


class FileChecks:
    """Each check returns the parts with what it measured, and with a `reason` if it objects."""

    def __init__(self, home: Home, log: LineLog, ids: tuple[Ids, Ids]) -> None:
        self._home, self._log, self._ids = home, log, ids
        self.has_small_files = False

    def against_model(self, parts: Sequence[Part], lines: Sequence[Lines]) -> list[Part]:
        """Check that each part's lines are like the current model's data in their ids, values and times."""
        ledger, snapshot = self._home.ledger, self._home.snapshot
        if not (parts and ledger.current and snapshot):
            return list(parts)
        with stage("Checking the new files"):
            model = self._home.model(ledger.current)
            sampled = samples(self._log, {part.name: own for part, own in zip(parts, lines, strict=True)})
            objections = file_gate.objections(model, ledger.current.signal, sampled, self._ids)
        self.has_small_files |= objections.has_small_files
        checked = []
        for part, own in zip(parts, lines, strict=True):
            sample = sampled[part.name]
            part = dataclasses.replace(
                part,
                lines=len(own),
                known_cols=float(np.mean(sample.cols < snapshot.shape[1])),
                is_swapped=part.name in objections.swapped,
            )
            reason = (
                objections.reasons.get(part.name)
                or habits.misdated(ledger, part)
                or habits.rekeyed(ledger, part, sample, model.shape[1])
            )
            checked.append(dataclasses.replace(part, reason=reason or ""))
        return checked

    def for_repeats(self, files: Sequence[NewFile], held: Lines) -> dict[NewFile, Part]:
        """Check that files without times of day do not repeat `held` lines, or each other's."""
        log, found = self._log, {}
        files = [file for file in files if file.added and file.times.step == DAY and not file.part.in_table]
        held = log.where(lambda segment: not segment.has_event_id, held) if files else held
        # Files with event ids are told from each other by those, but not from lines that have none.
        groups = [[file] for file in files if file.has_event_id]
        groups += [[file for file in files if file.is_unit and not file.times.extremes]]
        groups += overlapping_groups(
            (f for f in files if f.is_unit and f.times.extremes), lambda file: file.times
        )
        shares = [
            part.repeated
            for part in self._home.ledger.parts
            if part.status == "taken" and part.repeated is not None
        ]
        for group in filter(None, groups):
            times = TimeSurvey.joined([file.times for file in group])
            earlier = (
                log.overlapping(times, held) if times.extremes else log.where(lambda s: not s.times, held)
            )
            if earlier or len(group) > 1:
                usual = max(shares[-_RECENT_FILES:], default=0)
                overlaps = repeats.overlaps(log, earlier, [file.added for file in group], usual)
                for file, overlap in zip(group, overlaps, strict=True):
                    found[file] = dataclasses.replace(
                        file.part, repeated=overlap.share, reason=overlap.objection or ""
                    )
        return found
