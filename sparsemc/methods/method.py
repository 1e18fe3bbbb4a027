"""What the driver asks of a method."""

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

from sparsemc.errors import InputError
from sparsemc.linalg.limits import check_stopping
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.estimate import Estimate


@dataclass(frozen=True)
class Settings:
    """What all methods share. None means the method's own default.

    A solver starts from any `earlier` estimate, which has its options and its data's shape. `new_share` of the
    entries have come since.
    """

    seed: int = 0
    tol: float | None = None
    max_iter: int | None = None
    earlier: Estimate | None = None
    new_share: float = 1.0

    def __post_init__(self) -> None:
        check_stopping(self.max_iter, self.tol, self.seed)
        # NumPy's integers overflow in hashes, and JSON cannot hold them.
        object.__setattr__(self, "seed", int(self.seed))

    def tol_or(self, usual: float) -> float:
        return usual if self.tol is None else self.tol

    def trial_steps(self, usual: int) -> int:
        """A trial is not run for longer than the fit that it stands for."""
        return min(usual, self.max_iter or usual)


class State(Protocol):
    """All that a solver needs to go on."""

    @property
    def iteration(self) -> int: ...

    @property
    def change(self) -> float: ...

    @property
    def done(self) -> bool: ...


class Steps(Protocol):
    """It only steps: the driver loops, stops and reports."""

    max_iter: int

    @property
    def state_type(self) -> type: ...

    def start(self) -> Any: ...

    def step(self, state: Any) -> State: ...


class Solver(Steps, Protocol):
    """A method, set up on one matrix."""

    def finish(self, state: Any) -> Estimate: ...


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    name: ClassVar[str]
    # For the plan: about how many times a fit reads all the entries.
    usual_passes: ClassVar[int] = 100
    # For the plan: the highest rank that it may work at unasked.
    highest_rank: ClassVar[int] = 128
    starts_warm: ClassVar[bool] = True
    # For nightly runs: options that suited a much smaller past would hold the model back.
    growth_to_retune: ClassVar[float] = 8

    rank: int | None = None

    def tuned(self, data: Matrix, settings: Settings) -> "Method":
        """Return the method with every option settled."""
        return self

    @property
    def number_bytes(self) -> int:
        """For the plan: the size of the numbers that it works in."""
        return 4

    @property
    def working_rank(self) -> int | None:
        """For the plan: the rank that it works at, where its options settle that."""
        return self.rank

    def own_baseline(self, data: Matrix) -> Estimate | None:
        """Return its baseline, if that is not the values' mean and biases."""
        return None

    @property
    def needs_times(self) -> bool:
        return False

    def reason(self, data: Matrix) -> str | None:
        """Say why `tuned` gives the method that it does, if it chooses one."""
        return None

    def companion(self, data: Matrix) -> "Method | None":
        """Return a method that ranks, to be fitted beside this one for `recommend`."""
        return None

    @abstractmethod
    def solver(self, data: Matrix, settings: Settings) -> Solver:
        """Set the tuned method up."""

    def options(self) -> dict[str, Any]:
        """Return the options that JSON can hold."""
        named = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        plain = {name: option for name, option in named.items() if isinstance(option, int | float | str)}
        return {name: "inf" if option == math.inf else option for name, option in plain.items()}

    def with_options(self, options: dict[str, Any]) -> Self:
        """Return the method with those of these options that it has, spelled as `options` gives them."""
        names = options.keys() & {field.name for field in dataclasses.fields(self)}
        changes: dict[str, Any] = {
            name: math.inf if options[name] == "inf" else options[name] for name in names
        }
        return dataclasses.replace(self, **changes)

    def _require(self, name: str, low: float, *, above: bool = False, high: float = 1e100) -> None:
        """Refuse an option that is given and out of range."""
        option = getattr(self, name)
        if option is not None and not (low <= option <= high and not (above and option == low)):
            limit = f"{'above' if above else 'at least'} {low:g}" + (
                f" and at most {high:g}" if high < 1e99 else ""
            )
            raise InputError(f"--{name.replace('_', '-')} must be a number {limit}, not {option}.")

    def _require_among(self, name: str, *choices: str) -> None:
        if (option := getattr(self, name)) not in (None, *choices):
            raise InputError(f"--{name} must be {' or '.join(choices)}, not {option!r}.")

    def _require_at_most_one(self, first: str, second: str) -> None:
        if getattr(self, first) is not None and getattr(self, second) is not None:
            raise InputError(f"Give {self.name} --{first} or --{second}, not both.")
