"""Writing a model's factors as tables, for other programs."""

from typing import Any

from sparsemc.api.model import Model, as_model
from sparsemc.execution.progress import stage
from sparsemc.options import takes
from sparsemc.serving.exporting import factor_tables, history_tables, link_tables
from sparsemc.store.files import Output
from sparsemc.store.locations import Address, locate
from sparsemc.store.tables import TableFile
from sparsemc.summaries import Summary


@takes(Output)
def export(model: Model | Address, out: Address, *, ranking: bool = False, **options: Any) -> Summary:
    """Write `rows.parquet` (row, factors, bias) and `cols.parquet` (col, factors, bias_scale, offset).

    Before clipping, a cell's value is factors·factors + bias × bias_scale + offset. For lists, there are also
    `history.parquet` and `links.parquet`.

    Args:
        model: A model, a folder that `complete` wrote, or a nightly home.
        out: The folder for the files.
        ranking: For a model of values, write what makes its lists.
    """
    fitted, overwrite = as_model(model), Output.among(options).overwrite
    estimate = (fitted.ranking or fitted.estimate) if ranking else fitted.estimate
    tables = factor_tables(fitted, estimate, for_lists=ranking or estimate.ranks)
    if ranking or estimate.ranks:
        tables |= {
            "history": history_tables(fitted, estimate.blend),
            "links": link_tables(fitted, estimate.blend),
        }
    files = {name: TableFile(locate(out) / f"{name}.parquet", [], overwrite) for name in tables}
    with stage("Exporting") as update:
        for name, file in files.items():
            update(None, name)
            file.write(tables[name])
    return Summary(rows=fitted.shape[0], cols=fitted.shape[1], rank=estimate.rank, out=str(out))
