"""What a night finds new in its input: parts to read, grouped by what they take the place of."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from sparsemc.fingerprints import fingerprint
from sparsemc.ingestion.digests import Mark, member_digest
from sparsemc.ingestion.slices import FileSlice
from sparsemc.nights.ledger import Part


@dataclass(frozen=True)
class Arrival:
    """A part that is new tonight.

    Attributes:
        stamp: The file's, to be recorded with the part.
        copies: If its content is known, so that it need not be read, the names of the parts that have its lines.
        whole_lines: Where to stop instead, if its last line proves to be unfinished.
        finishes_line: Its file's last line was taken while it was unfinished, so all of it is read again.
        is_unchanged: It is read again only to learn more of its lines, such as their event ids.
    """

    part: Part
    file: FileSlice
    stamp: str = ""
    copies: tuple[str, ...] = ()
    whole_lines: Mark | None = None
    finishes_line: bool = False
    is_unchanged: bool = False

    def with_part(self, **changes: Any) -> "Arrival":
        return dataclasses.replace(self, part=dataclasses.replace(self.part, **changes))

    def without_last_line(self) -> "Arrival":
        assert self.whole_lines is not None
        stop, digest = self.whole_lines.at, self.whole_lines.digest
        shorter = dataclasses.replace(
            self, file=dataclasses.replace(self.file, stop=stop), stamp="", whole_lines=None
        )
        return shorter.with_part(stop=stop, digest=digest, ends_mid_line=False)


@dataclass(frozen=True)
class Update:
    """What is new in one file, one folder of Spark's parts, or one table. It is taken in all at once.

    Attributes:
        replaces: The `Part.file` of each file that has been rewritten, or has made way for the arrivals.
        refused: Its files that are there but were not taken, and so may have some of the replaced files' lines.
        is_overtaken: It was set aside, and a later version has been taken since. So it replaces nothing.
    """

    dataset: str
    arrivals: list[Arrival]
    replaces: frozenset[str] = frozenset()
    in_table: bool = False
    refused: list[Arrival] = field(default_factory=list)
    is_overtaken: bool = False

    def refusing(self, arrival: Arrival) -> "Update":
        others = [one for one in self.arrivals if one.part.name != arrival.part.name]
        return dataclasses.replace(self, arrivals=others, refused=[*self.refused, arrival])


def stamp_of(file: FileSlice) -> str:
    """Return text that changes whenever a file does."""
    if file.member:
        return member_digest(file)
    stat = file.path.stat()
    return fingerprint(stat.st_size, stat.st_mtime, stat.st_ctime, stat.st_ino, lasting=True)
