"""The array type that all layers share."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def added(parts: Sequence[Array]) -> Array:
    """Return the sum of arrays, in float64."""
    return np.asarray(np.sum(parts, axis=0, dtype=np.float64))
