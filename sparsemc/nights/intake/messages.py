"""What a night says of its files: why it stops, and what was dropped, stays out or waits."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from sparsemc.ingestion.batch import shown
from sparsemc.matrix.ids import Ids
from sparsemc.nights.counting.versions import NewVersion
from sparsemc.nights.file_gate import FEWEST_ENTRIES
from sparsemc.nights.habits import spelled_time
from sparsemc.nights.intake.screening import ANSWERS, Screening, loss_text
from sparsemc.nights.intake.tonight import Tonight
from sparsemc.nights.ledger import Part
from sparsemc.nights.lines.log import DAY, LineLog, known_times
from sparsemc.nights.lines.sets import Lines, union
from sparsemc.nights.record import Record

_EXAMPLES = 3


@dataclasses.dataclass(frozen=True)
class Stop:
    """Why a file stops the night. Unlike its part's `reason`, the `message` may quote lines, and is never stored."""

    part: Part
    message: str


def _name(version: NewVersion) -> str:
    """Return the path of the file, or of the folder, that was rewritten."""
    part = version.files[0].part if version.files else version.earlier[0]
    return part.path if part.file == part.dataset else part.path.rpartition("/")[0]


def stops(screening: Screening, tonight: Tonight) -> Iterator[Stop]:
    """Yield one for each file that the gate objects to, and one with some lost lines for each version in question."""
    parts = [rejection.part for rejection in screening.rejections]
    yield from (Stop(part, f"{part.path}: {part.reason}") for part in parts if part.status == "aside")
    for version in screening.undecided:
        places = np.unique(np.linspace(0, len(version.lost) - 1, _EXAMPLES).astype(int)).tolist()
        examples = [f"  {_spelled(tonight.log, tonight.ids, version.lost[place])}" for place in places]
        part = next(p for p in parts if (p.status, p.dataset) == ("undecided", version.update.dataset))
        yield Stop(part, "\n".join([f"{_name(version)} {loss_text(version)}, such as:", *examples, ANSWERS]))


def _spelled(log: LineLog, ids: tuple[Ids, Ids], number: int) -> str:
    (stretch,) = log.stretches(Lines([number]))
    line = stretch.read(["row", "col", "value", "time", "event"])
    cells = [shown(side.text[line[name][0]]) for name, side in zip(("row", "col"), ids, strict=True)]
    cells += [stretch.segments[0].event_types[event] for event in line.get("event", ())]
    cells += [f"{value:g}" for value in line.get("value", ())]
    if not np.isnan(time := known_times(line)[0]):
        cells.append(f"{time:g}" if abs(time) < DAY else spelled_time(time))
    return ", ".join(cells)


def tell_of(screening: Screening, record: Record) -> None:
    if screening.checks.has_small_files and not screening.rejections:
        record.note(
            f"The small files have under {FEWEST_ENTRIES:,} entries, so only their scale and ids were checked."
        )
    refused_before = union(one.lines for one in screening.refused if one.part.copy)
    for version in screening.versions:
        if version.lost:
            name = "A table" if version.update.in_table else _name(version)
            record.note(f"{name} no longer has {len(version.lost):,} of its lines, so they go.")
        if left_out := union(file.left_out for file in version.files) & refused_before:
            record.note(
                f"{_name(version)} has {len(left_out):,} lines that were set aside, and those stay out."
            )
    for version, part in screening.postponed:
        remedy = "Mend or remove its lines" if part.in_table else "Mend or remove that file"
        record.warn(
            f"What replaces the earlier lines of {_name(version)} is not taken, because {part.path} is part of it and "
            f"was set aside. {remedy}{', or give it to --accept' * (part.status != 'unreadable')}."
        )
