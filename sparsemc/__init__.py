"""Matrix completion for data too big for memory."""

import logging

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use: Numba, Zarr and Dask take seconds to load.
__getattr__, __dir__, _public = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _public if name != "Imputer"]  # that needs scikit-learn

logging.getLogger(__name__).addHandler(logging.NullHandler())
