"""The commands' flags.

`make reference` writes flags.json from the library's own declarations, since importing those takes seconds,
and help or a mistyped flag should not.
"""

import functools
import inspect
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token

from sparsemc.durations import as_seconds
from sparsemc.errors import InputError

_MANY_PATHS = ("inputs", "data", "test", "pairs")
_HEADINGS = ("Options", "Fitting", "Reading input", "Running")
_GROUPS = {heading: Group(heading, sort_key=place) for place, heading in enumerate(_HEADINGS)}


def _seconds(_: type, tokens: Sequence[Token]) -> float:
    return as_seconds(tokens[0].value, "It")


def _number_or_word(_: type, tokens: Sequence[Token]) -> float | str:
    """For a flag that is a number to one method, and a word to another."""
    return tokens[0].value if tokens[0].value.isalpha() else float(tokens[0].value)


# Each kind of flag, with its type and its settings for Cyclopts.
_KINDS: dict[str, tuple[Any, dict[str, Any]]] = {
    "switch": (bool, {"negative": ""}),
    "yes or no": (bool, {}),
    "whole number": (int, {}),
    "number": (float, {}),
    "duration": (float, {"converter": _seconds}),
    "number or word": (Any, {"converter": _number_or_word}),
    "text": (str, {}),
    "column or none": (str, {}),
    "several": (list[str], {"negative": "", "allow_leading_hyphen": True, "consume_multiple": False}),
}


@dataclass(frozen=True)
class Flag:
    """`kind` is one of those above, or a list of choices. A flag without a `heading` is accepted, and not shown."""

    name: str
    keyword: str
    kind: str | list[str]
    help: str
    heading: str | None
    default: Any = None
    is_required: bool = False

    def parameters(self) -> Iterator[inspect.Parameter]:
        kind, settings = _KINDS[self.kind] if isinstance(self.kind, str) else (Literal[tuple(self.kind)], {})
        yield self._parameter(self.keyword, kind, name=self.name, help=self.help, **settings)
        if self.kind == "column or none":
            yield self._parameter(
                f"no_{self.keyword}",
                bool,
                help=f"Use no column as the {self.keyword.replace('_', ' ')}.",
                negative="",
            )

    def _parameter(self, keyword: str, kind: Any, **settings: Any) -> inspect.Parameter:
        group = _GROUPS[self.heading or "Options"]
        cyclopts = Parameter(
            group=group, show=bool(self.heading), show_default=bool(self.default), **settings
        )
        return self._annotated(keyword, inspect.Parameter.KEYWORD_ONLY, kind, cyclopts)

    def positional(self) -> inspect.Parameter:
        kind = list[str] if self.keyword in _MANY_PATHS else str
        cyclopts = Parameter(help=self.help, negative="")
        return self._annotated(self.keyword, inspect.Parameter.POSITIONAL_ONLY, kind, cyclopts)

    def _annotated(self, keyword: str, passing: Any, kind: Any, cyclopts: Parameter) -> inspect.Parameter:
        default = inspect.Parameter.empty if self.is_required else self.default
        return inspect.Parameter(
            keyword, passing, default=default, annotation=Annotated[kind | None, cyclopts]
        )


@functools.cache
def flags_of(command: str) -> list[Flag]:
    table = json.loads(resources.files(__package__).joinpath("flags.json").read_bytes())
    return [Flag(**table["flags"][key]) for key in table["commands"][command].split()]


def keywords_given(flags: Sequence[Flag], parsed: dict[str, Any]) -> dict[str, Any]:
    """Return the library's keywords for the flags that were typed."""
    keywords = {flag.keyword: parsed[flag.keyword] for flag in flags if flag.keyword in parsed}
    for flag in flags:
        if flag.kind == "column or none" and parsed.get(f"no_{flag.keyword}"):
            if flag.keyword in keywords:
                raise InputError(f"Give {flag.name} or --no-{flag.name[2:]}, not both.")
            keywords[flag.keyword] = False
    return keywords
