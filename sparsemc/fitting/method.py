"""What the driver asks of a method."""

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sparsemc.errors import InputError
from sparsemc.evaluation.splits import SplitBy
from sparsemc.ingestion.build.history import HistoryRule
from sparsemc.linalg.limits import LARGEST_RANK, Stopping
from sparsemc.matrix.matrix import Matrix
from sparsemc.model.estimate import Estimate
from sparsemc.options import Options, declared, option
from sparsemc.solvers.iteration import Setup


@dataclass(frozen=True, kw_only=True)
class Settings(Stopping):
    """What all methods share.

    Attributes:
        most_rank: The highest that the memory plan allows tuning to try.
        warm_start: An estimate to start from, which has the method's options and the data's shape.
        new_share: Of the entries, those that have come since that estimate.
        split: How tuning holds entries out.
    """

    most_rank: int = LARGEST_RANK
    warm_start: Estimate | None = None
    new_share: float = 1.0
    split: SplitBy = "random"

    def tol_or(self, usual: float) -> float:
        return usual if self.tol is None else self.tol

    def for_trial(self, tol: float | None = None) -> "Settings":
        return Settings(seed=self.seed, tol=tol, most_rank=self.most_rank, split=self.split)

    def trial_steps(self, usual: int) -> int:
        """A trial is not run for longer than the fit that it stands for."""
        return min(usual, self.max_iter or usual)


@dataclass(frozen=True, kw_only=True)
class Tunable(Options):
    """What `--method` names. An option that is left as None is chosen on held-out entries."""

    heading = "Fitting"
    name: ClassVar[str]

    rank: int | None = option(None, "The rank. By default, chosen on held-out entries.")
    split: SplitBy | None = option(
        None,
        "What the fit is tuned and judged for: any entry, the latest entries, or each row's next. "
        "By default time for lists from a log with times, and else random.",
    )
    seen: Any = option(
        None,
        "The types of event that take a column off a row's list, such as purchase,dislike. By default all.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.seen, list | tuple | set):
            object.__setattr__(self, "seen", ",".join(sorted(map(str, self.seen))))
        if not isinstance(self.seen, str | None):
            raise InputError(f"--seen must be like purchase,dislike, and not {self.seen!r}.")

    def options(self) -> dict[str, Any]:
        """Return the options that JSON can hold."""
        named = {name: getattr(self, name) for name in declared(type(self))}
        plain = {name: value for name, value in named.items() if isinstance(value, int | float | str | dict)}
        return {name: "inf" if value == math.inf else value for name, value in plain.items()}

    def with_options(self, options: dict[str, Any]) -> Self:
        """Return the method with those of these options that it has, spelled as `options` gives them."""
        names = options.keys() & declared(type(self)).keys()
        changes: dict[str, Any] = {
            name: math.inf if isinstance(options[name], str) and options[name] == "inf" else options[name]
            for name in names
        }
        return dataclasses.replace(self, **changes)


@dataclass(frozen=True, kw_only=True)
class Method(Tunable, ABC):
    # For the plan: about how many times a fit reads all the entries, and the highest rank that it may use unasked.
    usual_passes: ClassVar[int] = 100
    highest_rank: ClassVar[int] = 128
    # Also for it: the size of the numbers that a fit works in, and whether it keeps to `rank` as it works.
    number_bytes: ClassVar[int] = 4
    works_at_rank: ClassVar[bool] = True
    # Whether its solver has the columns' factors as one array on the client, and not as state.
    holds_columns: ClassVar[bool] = False
    starts_warm: ClassVar[bool] = True
    # Whether a fit of all the entries may go on from one of most of them, and be as good.
    goes_on: ClassVar[bool] = False
    # Whether its lists come from a ranking that is fitted beside it.
    needs_ranking: ClassVar[bool] = False
    # Options that suited a past this many times smaller would hold the model back.
    growth_to_retune: ClassVar[float] = 8

    @abstractmethod
    def tuned(self, data: Matrix, settings: Settings) -> Self:
        """Return the method with every option settled."""

    def still_suits(self, options: dict[str, Any], data: Matrix) -> bool:
        """Say whether the options of an earlier tuning of this method will do for these data."""
        return True

    @abstractmethod
    def setup(self, data: Matrix, settings: Settings) -> Setup[Estimate]:
        """Set the tuned method up."""

    @property
    def needs_times(self) -> bool:
        return False

    @property
    def uses_times(self) -> bool:
        """Say whether its values are better for the times of entries, where those are drawn at random too."""
        return self.needs_times

    def history_rule(self, data: Matrix) -> HistoryRule:
        """Return what a model of the tuned method must keep of each entry."""
        return HistoryRule(has_times=self.needs_times)

    def own_baseline(self, data: Matrix) -> Estimate | None:
        """Return its baseline, if that is not the values' mean and biases."""
        return None


def centred_option() -> Any:
    return option(
        None, "Fit a mean and biases too. By default it does, unless the other options state the problem."
    )
