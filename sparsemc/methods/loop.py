"""The one loop that steps every solver, in a fit and in tuning."""

import math
from collections.abc import Callable
from typing import Any

from sparsemc.errors import SparsemcError
from sparsemc.methods.method import State, Steps


def converge(
    solver: Steps,
    max_iter: int | None = None,
    state: State | None = None,
    after_step: Callable[[State], None] = lambda state: None,
) -> Any:
    """Return the solver's last state, going on from `state` if there is one."""
    state = state or solver.start()
    while not state.done and state.iteration < (max_iter or solver.max_iter):
        state = solver.step(state)
        if math.isnan(state.change):
            raise SparsemcError(f"The fit broke down at iteration {state.iteration}, so no model was made.")
        after_step(state)
    return state
