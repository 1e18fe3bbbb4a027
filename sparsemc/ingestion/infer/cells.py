"""What a column's first cells, as text, show that it holds."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?")
MISSING_WORDS = ("\\N", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "NaN", "nan", "None", *_SHEET_ERRORS)
# In lower case, what stands for no number in a table.
BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
_NUMBER = re.compile(r"[+−-]?(\d+([ \u00a0\u202f'’]\d{3})*([.,]\d+)*\.?|[.,]\d+)([eE][+-]?\d+)?")
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_LIST = re.compile(r"([A-Za-z]{0,2}\d[\w-]* ){4}")
# A column counts as fixed only if chance would have changed it this often.
_FEWEST_CHANGES = 8
_FEWEST_WITNESSES = 5


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in ("true", "false")


def mostly_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell]
    return 2 * sum(map(is_number, present)) >= max(len(present), 1)


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell and cell not in MISSING_WORDS]


def are_measures(cells: Sequence[str]) -> bool:
    """Say whether the cells are numbers of which many are not whole, as ids would be."""
    present = filled(cells)
    fractions = sum(bool(_FRACTION.fullmatch(cell)) for cell in present)
    return all(map(is_number, present)) and 4 * fractions > len(present)


def are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    """Say whether two columns of ids name the same things."""
    pairs = {pair for pair in zip(first, second, strict=False) if all(pair)}
    return len(pairs) <= 1.02 * min(len({pair[side] for pair in pairs}) for side in (0, 1))


def is_fixed_by(cells: Sequence[str], ids: Sequence[str], other_ids: Sequence[str]) -> bool:
    """Say whether repeated ids bring the same cell again, far beyond chance. A repeated pair of ids counts once."""
    by_pair = dict(zip(zip(ids, other_ids, strict=False), cells, strict=False))
    by_id = defaultdict(list)
    for (one, _), cell in by_pair.items():
        by_id[one].append(cell)
    agreeing = sum((count / len(by_pair)) ** 2 for count in Counter(by_pair.values()).values())
    changes = sum(cell != own[0] for own in by_id.values() for cell in own)
    expected = (len(by_pair) - len(by_id)) * (1 - agreeing)
    # One id with many lines is one witness.
    witnesses = sum(len(own) > 1 for own in by_id.values())
    return witnesses >= _FEWEST_WITNESSES and expected >= _FEWEST_CHANGES and changes <= 0.1 * expected


def are_lists(cells: Sequence[str]) -> bool:
    """Say whether most cells are several ids with spaces between."""
    present = filled(cells)
    return 2 * sum(bool(_LIST.match(cell)) for cell in present) > len(present)


def are_positions(cells: Sequence[str], ids: Sequence[str]) -> bool:
    """Say whether the cells number each id's lines from 0 or 1, in any order, as places in a basket do."""
    by_id = defaultdict(list)
    for one, cell in zip(ids, cells, strict=False):
        by_id[one].append(int(cell) if cell.isdecimal() else -1)
    groups = [sorted(own) for own in by_id.values() if len(own) > 2]
    numbered = sum(own[0] in (0, 1) and own == list(range(own[0], own[0] + len(own))) for own in groups)
    # The sample may end inside a group.
    return numbered >= max(_FEWEST_WITNESSES, 0.9 * len(groups))
