"""Matrix completion for data too big for memory."""

import importlib.util
import logging
from typing import TYPE_CHECKING, Any

from sparsemc.errors import DamagedError, InputError, RefusedError, SparsemcError

if TYPE_CHECKING:
    from sparsemc import methods
    from sparsemc.evaluation.evaluate import evaluate
    from sparsemc.evaluation.splits import split
    from sparsemc.execution.runtime import runtime
    from sparsemc.ingestion.ingest import ingest
    from sparsemc.jobs.complete import complete
    from sparsemc.jobs.diagnose import diagnose
    from sparsemc.jobs.export import export
    from sparsemc.jobs.filling import impute
    from sparsemc.jobs.history import history, rollback
    from sparsemc.jobs.imputer import Imputer as Imputer  # not in __all__, as it needs scikit-learn
    from sparsemc.jobs.nightly import nightly
    from sparsemc.jobs.plan import plan
    from sparsemc.jobs.predict import predict
    from sparsemc.jobs.recommend import recommend, similar
    from sparsemc.jobs.synth import synth
    from sparsemc.jobs.upkeep import prune, verify
    from sparsemc.linalg.scipy_operator import linear_operator
    from sparsemc.linalg.svd import svd
    from sparsemc.linalg.thresholding import hard_threshold, soft_threshold, truncate
    from sparsemc.matrix.matrix import Matrix, open
    from sparsemc.methods.driver import fit
    from sparsemc.methods.recovery import recover
    from sparsemc.model.model import Model, load
    from sparsemc.optimisation.general import GaussianEnsemble

__version__ = "0.2.0"
__all__ = [
    "DamagedError",
    "GaussianEnsemble",
    "InputError",
    "Matrix",
    "Model",
    "RefusedError",
    "SparsemcError",
    "complete",
    "diagnose",
    "evaluate",
    "export",
    "fit",
    "hard_threshold",
    "history",
    "impute",
    "ingest",
    "linear_operator",
    "load",
    "methods",
    "nightly",
    "open",
    "plan",
    "predict",
    "prune",
    "recommend",
    "recover",
    "rollback",
    "runtime",
    "similar",
    "soft_threshold",
    "split",
    "svd",
    "synth",
    "truncate",
    "verify",
]

# Imported on first use: Numba, Zarr and Dask take seconds to load.
_HOMES = {
    "Matrix": "matrix.matrix",
    "Model": "model.model",
    "complete": "jobs.complete",
    "diagnose": "jobs.diagnose",
    "GaussianEnsemble": "optimisation.general",
    "impute": "jobs.filling",
    "Imputer": "jobs.imputer",
    "linear_operator": "linalg.scipy_operator",
    "recover": "methods.recovery",
    "truncate": "linalg.thresholding",
    "hard_threshold": "linalg.thresholding",
    "soft_threshold": "linalg.thresholding",
    "evaluate": "evaluation.evaluate",
    "fit": "methods.driver",
    "ingest": "ingestion.ingest",
    "load": "model.model",
    "open": "matrix.matrix",
    "predict": "jobs.predict",
    "recommend": "jobs.recommend",
    "similar": "jobs.recommend",
    "split": "evaluation.splits",
    "history": "jobs.history",
    "nightly": "jobs.nightly",
    "rollback": "jobs.history",
    "export": "jobs.export",
    "plan": "jobs.plan",
    "prune": "jobs.upkeep",
    "verify": "jobs.upkeep",
    "runtime": "execution.runtime",
    "svd": "linalg.svd",
    "synth": "jobs.synth",
}

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name == "methods":
        return importlib.import_module("sparsemc.methods")
    if name == "Imputer" and not importlib.util.find_spec("sklearn"):
        raise ImportError("Imputer needs scikit-learn. Install sparsemc with its sklearn extra.")
    if name in _HOMES:
        return getattr(importlib.import_module(f"sparsemc.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'sparsemc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
