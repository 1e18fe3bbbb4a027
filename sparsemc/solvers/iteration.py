"""The one loop that steps every solver, in a fit and in tuning."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypeVar

from sparsemc.errors import SparsemcError

Result = TypeVar("Result")
# A solver has stalled if it gave up short of its tolerance.
Stop: TypeAlias = Literal["converged", "stalled", "max_iter"]


class State(Protocol):
    """All that a solver needs to go on. `stop` says why it will not, or is None."""

    @property
    def iteration(self) -> int: ...

    @property
    def change(self) -> float: ...

    @property
    def stop(self) -> Stop | None: ...


@dataclass(frozen=True, kw_only=True)
class Iterate:
    """The fields that make a record a `State`."""

    iteration: int = 0
    change: float = 1.0
    stop: Stop | None = None


class Solver(Protocol):
    """It only steps: `converge` loops, and the driver reports and keeps checkpoints."""

    max_iter: int

    @property
    def state_type(self) -> type: ...

    def start(self) -> Any: ...

    def step(self, state: Any) -> State: ...


@dataclass(frozen=True)
class Setup(Generic[Result]):
    """A solver, and what to make of its last state."""

    solver: Solver
    finish: Callable[[Any], Result]


def converge(
    solver: Solver,
    max_iter: int | None = None,
    state: State | None = None,
    after_step: Callable[[State], None] = lambda state: None,
) -> Any:
    """Return the solver's last state, going on from `state` if there is one."""
    state = state or solver.start()
    while not state.stop and state.iteration < (max_iter or solver.max_iter):
        state = solver.step(state)
        if math.isnan(state.change):
            raise SparsemcError(f"The fit broke down at iteration {state.iteration}, so no model was made.")
        after_step(state)
    return state


def share_done(state: State) -> float | None:
    """A state that has an `earliest_stop` seldom goes on past it."""
    expected = getattr(state, "earliest_stop", 0)
    return state.iteration / expected if state.iteration < expected else None


def stop_if(has_converged: object) -> Stop | None:
    return "converged" if has_converged else None


def stop_metrics(state: State) -> dict[str, Any]:
    return {
        "iterations": state.iteration,
        "converged": state.stop == "converged",
        "stop": state.stop or "max_iter",
    }
