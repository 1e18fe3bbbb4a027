"""What a user may ask of lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from sparsemc.errors import InputError
from sparsemc.options import Options, Several, option

Order: TypeAlias = Literal["rank", "value"]
# Which of the columns a row is offered. Of those that it has seen, "seen" is the ones that it liked.
Offer: TypeAlias = Literal["unseen", "all", "seen"]
USUAL_TOP = 10


@dataclass(frozen=True, kw_only=True)
class Shaping(Options):
    """What lists make of the columns' features. In Python the last two may be mappings. All become tuples of text."""

    show: Several = option((), "A feature of the columns to show beside each, such as title.")
    where: Several = option(
        (), "What a listed column's features must be, such as genres=Horror, brand=a|b, stock!=0 or price<20."
    )
    max_per: Several = option((), "The most in a list with one value of a feature, such as brand=2.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("show", "where", "max_per"):
            if not isinstance(given := getattr(self, name), tuple) or given:
                object.__setattr__(self, name, self._kept(as_texts(given)))

    @staticmethod
    def _kept(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(filter(None, texts))


@dataclass(frozen=True, kw_only=True)
class Filter(Shaping):
    top: int = option(USUAL_TOP, "The length of each list.", least=1)
    allow: Any = option(
        None, "A file of column ids, one a line, or in Python the ids. Only these are offered."
    )
    deny: Any = option(None, "Likewise, column ids that are never offered.")


@dataclass(frozen=True, kw_only=True)
class Listing(Filter):
    by: Order | None = option(None, "Order by predicted value, where the model would go by rank.")
    include_seen: bool = option(False, "Offer a row the columns that it has too.")
    only_seen: bool = option(False, "Offer a row only those: what it will take again.")
    explain: int = option(
        0,
        "Add `because`: up to this many of the row's entries, which added most to the score.",
        least=0,
        most=1000,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.include_seen and self.only_seen:
            raise InputError("Give --include-seen or --only-seen, not both.")

    @property
    def offer(self) -> Offer:
        return "seen" if self.only_seen else "all" if self.include_seen else "unseen"


def as_texts(given: Any) -> tuple[str, ...]:
    if isinstance(given, dict):
        return tuple(f"{name}={'|'.join(as_texts(value))}" for name, value in given.items())
    return (
        tuple(map(str, given))
        if isinstance(given, Iterable) and not isinstance(given, str)
        else (str(given),)
    )
