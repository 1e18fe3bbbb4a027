"""Writing a model's factors as tables, for other programs."""

from typing import Any

import numpy as np
import pyarrow as pa

from sparsemc.api.model import Model, as_model
from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.options import takes
from sparsemc.store.files import Output
from sparsemc.store.locations import Address, locate
from sparsemc.store.tables import TableFile
from sparsemc.summaries import Summary


@takes(Output)
def export(model: Model | Address, out: Address, *, ranking: bool = False, **options: Any) -> Summary:
    """Write `rows.parquet` (row, factors, bias) and `cols.parquet` (col, factors, bias_scale, offset).

    Before clipping, a cell's value is factors·factors + bias × bias_scale + offset.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        out: The folder for the two files.
        ranking: Write the factors that `recommend` ranks by, where the model has those beside its values.
    """
    fitted, overwrite = as_model(model), Output.among(options).overwrite
    estimate = (fitted.ranking or fitted.estimate) if ranking else fitted.estimate
    if ranking and not estimate.ranks:
        raise InputError(f"This {fitted.method} model has no ranking factors.")
    rows, cols = (TableFile(locate(out) / name, [], overwrite) for name in ("rows.parquet", "cols.parquet"))
    values, rank, ids = estimate.values, estimate.rank, fitted.row_ids.to_arrow()

    def row_side(start: int, left: Array) -> pa.Table:
        factors, bias = _lists(left[:, :rank]), left[:, rank:].sum(axis=1)
        return pa.table({"row": ids[start : start + len(left)], "factors": factors, "bias": bias})

    rows.write(map(row_side, values.left.bounds, values.left.blocks()))
    right, col_ids = values.right.resized(fitted.shape[1]), fitted.col_ids.to_arrow()

    def col_side(start: int, part: Array) -> pa.Table:
        own = slice(start, start + len(part))
        columns = {"factors": _lists(part[:, :rank]), "bias_scale": part[:, rank:].sum(axis=1)}
        return pa.table({"col": col_ids[own], **columns, "offset": values.offset[own]})

    cols.write(map(col_side, right.bounds, right.blocks()))
    return Summary(rows=fitted.shape[0], cols=fitted.shape[1], rank=rank, out=str(out))


def _lists(factors: Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(np.arange(len(factors) + 1) * factors.shape[1], factors.ravel())
