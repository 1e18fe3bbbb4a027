"""Declaring an option once. Its keyword, its flag, its checks, its help and its line in the reference follow."""

import dataclasses
import difflib
import functools
import inspect
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, ParamSpec, Self, TypeAlias, TypeVar

from sparsemc.advice import flag_of
from sparsemc.durations import as_seconds
from sparsemc.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# These marks say how an option is given on the command line.
DURATION, REPEATED, NO_FLAG = "duration", "repeated", "no flag"
Seconds: TypeAlias = Annotated[float | None, DURATION]
Several: TypeAlias = Annotated[Any, REPEATED]


@dataclass(frozen=True)
class Range:
    least: float
    most: float
    is_open: bool

    def holds(self, number: float) -> bool:
        return self.least <= number <= self.most and not (self.is_open and number == self.least)

    def __str__(self) -> str:
        low = f" {'above' if self.is_open else 'at least'} {self.least:,.16g}" if self.least > -1e99 else ""
        return low + (f" and at most {self.most:,.16g}" if self.most < 1e18 else "")


def option(
    default: Any, help: str, *, least: float = -1e100, above: float | None = None, most: float = 1e100
) -> Any:
    """Declare a field of `Options`. The limits hold if its type is a number."""
    limits = Range(least if above is None else above, most, above is not None)
    return dataclasses.field(default=default, metadata={"help": help, "range": limits})


@functools.cache
def alternatives(hint: Any) -> list[Any]:
    """Return the types that a hint allows, other than None."""
    if typing.get_origin(hint) is Annotated:
        return alternatives(typing.get_args(hint)[0])
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return [one for member in typing.get_args(hint) for one in alternatives(member)]
    return [] if hint is type(None) else [hint]


@dataclass(frozen=True, kw_only=True)
class Options:
    """Options that go together, under `heading` in the help. Each is checked against its type and limits."""

    heading: ClassVar[str] = "Options"

    def __post_init__(self) -> None:
        for name, (field, hint) in declared(type(self)).items():
            if isinstance(value := getattr(self, name), str | timedelta) and _is_duration(hint):
                object.__setattr__(self, name, value := as_seconds(value, flag_of(name)))
            if value is not None and value is not field.default:
                _check(name, value, hint, field.metadata["range"])

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Self:
        """Take this class's options from some keywords. None stands for the default."""
        return cls(**{name: keywords[name] for name in declared(cls) if keywords.get(name) is not None})

    def given(self) -> dict[str, Any]:
        """Return the options that are not at their defaults."""
        values = {
            name: (getattr(self, name), field.default) for name, (field, _) in declared(type(self)).items()
        }
        return {name: value for name, (value, default) in values.items() if not _is_same(value, default)}

    def _allow_one_of(self, first: str, second: str) -> None:
        if getattr(self, first) is not None and getattr(self, second) is not None:
            raise InputError(f"Give {flag_of(first)} or {flag_of(second)}, not both.")


def declared(group: type[Options]) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    """Return each option's field and type hint."""
    return _declared(group)  # type: ignore[arg-type]


@functools.cache
def _declared(group: type[Options]) -> dict[str, tuple[dataclasses.Field[Any], Any]]:
    hints = typing.get_type_hints(group, include_extras=True)
    return {f.name: (f, hints[f.name]) for f in dataclasses.fields(group) if "help" in f.metadata}


def _is_duration(hint: Any) -> bool:
    return DURATION in getattr(hint, "__metadata__", ())


def _is_same(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and value == default)


def _check(name: str, value: Any, hint: Any, limits: Range | None = None) -> None:
    allowed = alternatives(hint)
    if len(allowed) == 1 and typing.get_origin(allowed[0]) is Literal:
        *others, last = choices = typing.get_args(allowed[0])
        if value not in choices:
            raise InputError(f"{flag_of(name)} must be {', '.join(others)} or {last}, not {value!r}.")
    # The name lets NumPy's in too. Text such as "no" would count as true.
    elif allowed == [bool] and type(value).__name__ not in ("bool", "bool_"):
        raise InputError(f"{flag_of(name)} must be True or False, not {value!r}.")
    elif allowed == [str] and not isinstance(value, str):
        raise InputError(f"{flag_of(name)} must be text, not {value!r}.")
    elif limits and allowed in ([int], [float]):
        kind, noun = (numbers.Integral, "whole number") if allowed == [int] else (numbers.Real, "number")
        noun += " of seconds" if _is_duration(hint) else ""
        if not isinstance(value, kind) or math.isnan(value) or not limits.holds(typing.cast(float, value)):
            raise InputError(f"{flag_of(name)} must be a {noun}{limits}, not {value!r}.")


def takes(*groups: type[Options]) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Say which options a public function's `**options` are. Any other keyword is refused."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        parameters = inspect.signature(function).parameters.values()
        switches = {one.name for one in parameters if isinstance(one.default, bool)}

        @functools.wraps(function)
        def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            known = keywords_of(checked)
            if unknown := keywords.keys() - known:
                raise InputError(
                    " ".join(_unknown(function.__name__, name, known) for name in sorted(unknown))
                )
            for name in switches & keywords.keys():
                _check(name, keywords[name], bool)
            return function(*arguments, **keywords)

        checked.option_groups = groups  # type: ignore[attr-defined]
        return checked

    return decorate


@functools.cache
def keywords_of(function: Any) -> set[str]:
    """Return the keywords of a function that `takes` options."""
    parameters = inspect.signature(function).parameters.values()
    own = {one.name for one in parameters if one.kind != one.VAR_KEYWORD}
    return own.union(*map(declared, function.option_groups))


# What other libraries call ours.
_SYNONYMS = {"k": "top", "n": "top", "N": "top", "exclude": "deny", "factors": "rank", "random_state": "seed"}


def _unknown(function: str, name: str, known: Iterable[str]) -> str:
    if name in ("memory", "threads", "workers", "scheduler", "client", "scratch"):
        return f"{function} has no option `{name}`. Call it inside `with sparsemc.runtime({name}=...)`."
    nearest = difflib.get_close_matches(_SYNONYMS.get(name, name), known, 1, 0.5)
    return f"{function} has no option `{name}`." + (f" The nearest is `{nearest[0]}`." if nearest else "")
