"""Noticing whole-number ids that were saved both as `7` and as `7.0`, and so would all count as new."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch, shown

# Gives each id's position among the known ones, or −1.
Lookup = Callable[[pa.Array], Array]

_SAMPLE, _FEWEST = 1000, 5


def respelled(ids: pa.Array) -> pa.Array:
    """Return each id without its `.0`, or with one. A timestamp gets six decimals, as 0.2.0 spelled microseconds."""
    text = ids.cast(pa.large_string())
    with_point = pc.replace_substring_regex(text, r"^(-?\d+)$", r"\1.0")
    with_point = pc.replace_substring_regex(with_point, r"(:\d\d\.\d{6})000(Z?)$", r"\1\2")
    return pc.if_else(
        pc.ends_with(text, ".0"), pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1"), with_point
    )


def positions_in_any_spelling(ids: pa.Array, positions: Lookup) -> Array:
    found = positions(ids)
    if np.count_nonzero(unknown := found < 0):
        found[unknown] = positions(respelled(ids.filter(unknown)))
    return found


def as_known(ids: pa.Array, positions: Lookup) -> pa.Array:
    """Return listed ids, where one that is known only in its other spelling is put in that."""
    if not (is_unknown := positions(ids) < 0).any():
        return ids.cast(pa.large_string())
    other = respelled(ids)
    return pc.if_else(is_unknown & (positions(other) >= 0), other, ids.cast(pa.large_string()))


def has_both_spellings(batches: Sequence[Batch]) -> bool:
    """Say whether some ids of a side end in `.0`, and others do not."""
    for side in ([batch.row for batch in batches], [batch.col for batch in batches]):
        ending = sum(pc.ends_with(ids, ".0").true_count for ids in side if ids.type == pa.large_string())
        if 0 < ending < sum(map(len, side)):
            return True
    return False


def check_spelling(batch: Batch, known: tuple[Lookup, Lookup]) -> None:
    for side, ids, positions in zip(("row", "col"), (batch.row, batch.col), known, strict=True):
        ids = ids[:_SAMPLE]
        if len(ids) < _FEWEST or (positions(ids) >= 0).any():
            continue
        other = respelled(ids)
        if (matched := positions(other) >= 0).any():
            k = int(matched.argmax())
            raise InputError(
                f"{batch.place(k)}: the {side} id {shown(ids[k])} is known only as {shown(other[k])}, and the "
                "others are spelled so too. Save the column as the earlier input has it."
            )
