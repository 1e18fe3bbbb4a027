"""What is worked out once for a model, and then answers its requests from any thread."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from sparsemc.execution.cache import LOCAL_CACHE
from sparsemc.execution.runtime import current_runtime
from sparsemc.matrix.passes import Blockwise, run_pass
from sparsemc.matrix.pieces import Cached, Held, Piece
from sparsemc.model.fitted import FittedModel

Found = TypeVar("Found")

# Of one kind, for one model. A service may be asked for any number of filters.
_MOST_KEPT = 64


def per_model(make: Callable[..., Found]) -> Callable[..., Found]:
    """Remember `make(model, *key)` for as long as the model and the runtime last. It must not refer to the model."""

    @functools.wraps(make)
    def remembered(model: FittedModel, *key: Hashable) -> Found:
        kept = current_runtime().kept_for(model)
        own, lock = kept.get(make) or kept.setdefault(make, ({}, threading.Lock()))
        if (found := own.get(key)) is None:
            with lock:
                if key not in own and len(own) >= _MOST_KEPT:
                    del own[next(iter(own))]
                found = own[key] = own[key] if key in own else make(model, *key)
        return found  # type: ignore[no-any-return]

    return remembered


def answered(visit: Callable[..., Found], pieces: Sequence[Piece], *arguments: Any) -> Found:
    """Make one visit. If its pieces are at hand, it needs no pass, which would take longer than it does."""
    at_hand = [_at_hand(piece) for piece in pieces]
    if any(item is None for item in at_hand):
        return run_pass(visit, *(Blockwise([piece]) for piece in pieces), *arguments)[0]  # type: ignore[no-any-return]
    return visit(*at_hand, *arguments)


def _at_hand(piece: Piece) -> Any:
    if isinstance(piece, Cached):
        return LOCAL_CACHE.peek(piece.family, piece.index)
    return piece.item if isinstance(piece, Held) else None
