"""Fitting from files to a saved model."""

from pathlib import Path
from typing import Any

from sparsemc.figures import Figures
from sparsemc.ingestion.ingest import as_matrix
from sparsemc.jobs.scratch import scratch_in
from sparsemc.methods.driver import as_method, run
from sparsemc.methods.method import Method, Settings
from sparsemc.store.files import check_replaceable
from sparsemc.store.formats import MODEL


def fit_and_save(
    data: Any,
    path: Path,
    reading: dict[str, Any],
    *,
    method: Method | str = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> Figures:
    method, settings = as_method(method, options), Settings(seed, tol, max_iter)
    check_replaceable(path, "model", MODEL.is_at, overwrite)
    with scratch_in(path.resolve().parent):
        model = run(method, as_matrix(data, **reading), settings)
        model.save(path, overwrite=overwrite)
        return Figures(model.summary(), model=str(path))
