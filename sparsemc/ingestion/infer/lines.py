"""A text file's first lines, split into cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sparsemc.ingestion.fields import Dialect, Splitter
from sparsemc.ingestion.infer.names import known_role
from sparsemc.kernels.fields import FIELDS, FILLED, LINE, MARK, PLAIN, REMARK

_SAMPLE_LINES = 300
_SAMPLE_COLUMNS = 1000
# A header is looked for among so many lines.
TITLE_LINES = 30


@dataclass(frozen=True)
class Line:
    number: int
    cells: list[str]
    fields: int
    filled: int
    mark: int


def sample_lines(
    head: bytes, whole: bool, dialect: Dialect, most_columns: int = _SAMPLE_COLUMNS
) -> list[Line]:
    records = Splitter(dialect).split(head, whole)[0].select(slice(_SAMPLE_LINES))
    facts = records.table[:, [LINE, FIELDS, FILLED, MARK]].tolist()
    cells = records.cells(most_columns)
    return [Line(number, own, *rest) for (number, *rest), own in zip(facts, cells, strict=True)]


def usual_fields(lines: Sequence[Line], filled: bool = False) -> int:
    plain = [line for line in lines if line.mark == PLAIN] or lines
    counts = Counter(line.fields for line in plain)
    usual = max(counts, key=lambda fields: (counts[fields], fields > 1), default=0)
    return max((line.filled for line in plain if line.fields == usual), default=0) if filled else usual


def bare_cells(line: Line) -> list[str]:
    """Return the cells without the comment mark that some programs put before a header."""
    if line.mark == PLAIN or (line.cells[0] == "#" and line.mark != REMARK):
        return line.cells
    first = line.cells[0].lstrip("#% ")
    return [first] * bool(first) + line.cells[1:]


def known_roles(line: Line) -> set[str]:
    return {role for cell in bare_cells(line) if len(cell.split()) <= 3 and (role := known_role(cell))}
