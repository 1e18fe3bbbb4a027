"""What a night says of rewritten files: the question that --on-rewrite answers, and what was dropped or waits."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from sparsemc.ingestion.batch import shown
from sparsemc.matrix.ids import Ids
from sparsemc.nights.habits import spelled_time
from sparsemc.nights.ledger import Part
from sparsemc.nights.line_log import DAY, LineLog, known_times
from sparsemc.nights.line_sets import Lines, union
from sparsemc.nights.record import Record
from sparsemc.nights.screening import Rejection, Screening
from sparsemc.nights.versions import NewVersion

_EXAMPLES = 3
_ANSWERS = (
    "If those events did happen, pass `--on-rewrite keep`. If the new version corrects them, pass "
    "`--on-rewrite replace`. The home remembers the answer."
)


def _name(version: NewVersion) -> str:
    """Return the path of the file, or of the folder, that was rewritten."""
    part = version.files[0].part if version.files else version.earlier[0]
    return part.path if part.file == part.dataset else part.path.rpartition("/")[0]


def _loss(version: NewVersion) -> str:
    which = " that are not its oldest" if version.times.extremes else ""
    return f"was rewritten, and has lost {len(version.lost):,} of its lines{which}"


def rejections(undecided: Sequence[NewVersion]) -> Iterator[Rejection]:
    """Yield the files to set aside until the answer comes, so that none is lost if it is rewritten again."""
    for version in undecided:
        replaces = sorted(version.update.replaces)
        for k, file in enumerate(file for file in version.files if file.read or file.holds):
            reason = f"It {_loss(version)}. {_ANSWERS}"
            part = dataclasses.replace(
                file.part, status="undecided", reason=reason, replaces=[] if k else replaces
            )
            yield Rejection(part, file.arrival.stamp, file.read or file.holds)


def messages(
    undecided: Sequence[NewVersion], log: LineLog, ids: tuple[Ids, Ids]
) -> Iterator[tuple[Part, str]]:
    """Yield a part of each version, and its question with some of the lost lines."""
    for version in undecided:
        places = np.unique(np.linspace(0, len(version.lost) - 1, _EXAMPLES).astype(int)).tolist()
        examples = [f"  {_spelled(log, ids, version.lost[place])}" for place in places]
        message = "\n".join([f"{_name(version)} {_loss(version)}, such as:", *examples, _ANSWERS])
        yield next(rejections([version])).part, message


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
    for version in screening.versions:
        if version.lost:
            name = "A table" if version.update.in_table else _name(version)
            record.note(f"{name} no longer has {len(version.lost):,} of its lines, so they go.")
        if left_out := union(file.left_out for file in version.files) & _refused_before(screening):
            record.note(
                f"{_name(version)} has {len(left_out):,} lines that were set aside, and those stay out."
            )
    for version, part in screening.postponed:
        record.warn(
            f"What replaces the earlier lines of {_name(version)} is not taken, because {part.path} is part of it and "
            "was set aside. Mend or remove that, or give it to --accept."
        )


def _refused_before(screening: Screening) -> Lines:
    return union(one.lines for one in screening.refused if one.part.copy)
