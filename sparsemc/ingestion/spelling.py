"""Noticing whole-number ids that were saved as decimals, which would all count as new."""

import pyarrow as pa
import pyarrow.compute as pc

from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch, shown
from sparsemc.matrix.ids import Ids

_SAMPLE, _FEWEST = 1000, 5


def check_spelling(batch: Batch, known: tuple[Ids, Ids]) -> None:
    for side, ids, old in zip(("row", "col"), (batch.row, batch.col), known, strict=True):
        ids = ids[:_SAMPLE]
        if len(ids) < _FEWEST or ids.type != pa.large_string() or not pc.all(pc.ends_with(ids, ".0")).as_py():
            continue
        whole = pc.utf8_slice_codeunits(ids, 0, -2)
        if (matched := old.positions(whole) >= 0).any() and (old.positions(ids) < 0).all():
            k = int(matched.argmax())
            raise InputError(
                f"{batch.place(k)}: the {side} id {shown(ids[k])} is known only as {shown(whole[k])}, and the "
                "others end in .0 too. Save the column as whole numbers."
            )
