"""Fitting from files to a saved model."""

from typing import Any

from sparsemc.figures import Figures
from sparsemc.jobs.workspace import was_writing, workspace
from sparsemc.methods.driver import as_method, checkpoints_of, planned, run
from sparsemc.methods.method import Method, Settings
from sparsemc.methods.plan import reading_for
from sparsemc.store.files import check_replaceable
from sparsemc.store.formats import MODEL
from sparsemc.store.locations import Address, locate


def fit_and_save(
    data: Any,
    path: Address,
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
    target = locate(path)
    beside = target.resolve().parent
    overwrite |= was_writing(target, beside)
    check_replaceable(target, "model", MODEL.is_at, overwrite)
    with workspace(target, beside) as work:
        with reading_for(method):
            matrix = work.matrix(data, reading)
        with planned(method, matrix) as method:
            model = run(
                method,
                matrix,
                settings,
                checkpoints_of(work.checkpoints, matrix, method, settings, afresh=overwrite),
            )
            work.begin_writing()
            model.save(target, overwrite=overwrite)
        return Figures(model.summary(), model=str(target))
