"""What a command's process can do to start and end sooner, and a library must not do to its host."""

import gc
import sys

# Importing and compiling make many lasting objects, which the collector would look at again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_seldom() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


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
