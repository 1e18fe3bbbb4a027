"""What a command's process can do to start and end sooner, and a library must not do to its host."""

import gc
import os
import sys

# Compiling makes many lasting objects, which the collector would look at again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def before_imports() -> None:
    # Jobs hold BLAS to one thread anyway, and OpenBLAS's others spin as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.disable()


def after_imports() -> None:
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def spare_the_last_collections() -> None:
    gc.freeze()


class _WithoutPandas:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def keep_arrow_from_pandas() -> None:
    """Arrow's first array imports pandas, if it can, to see what it is given. That takes as long as a request."""
    import pyarrow as pa

    sys.meta_path.insert(0, _WithoutPandas)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(_WithoutPandas)
