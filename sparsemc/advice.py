"""Naming options in messages: as flags to the command's user, and as keywords to Python's.

A message is written with flags. One that has a value, or several that go together, stand in backticks.
"""

import contextlib
import re
import shlex
from collections.abc import Iterator

_OPTIONS = re.compile(r"`(--[^`]+)`|(?<![\w/'\"=-])--([a-z][a-z-]*[a-z])\b")
# For the whole process, since any thread may word a message.
_names_flags = False


@contextlib.contextmanager
def naming_flags() -> Iterator[None]:
    global _names_flags
    before, _names_flags = _names_flags, True
    try:
        yield
    finally:
        _names_flags = before


def worded(message: str) -> str:
    return with_flags(message) if _names_flags else _OPTIONS.sub(_as_keywords, message)


def with_flags(message: str) -> str:
    return _OPTIONS.sub(lambda match: match[1] or match[0], message)


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _as_keywords(match: re.Match[str]) -> str:
    if match[2]:
        return f"`{_keyword(match[2], 'False' if match[2].startswith('no-') else None)}`"
    try:
        words = shlex.split(match[1])
    except ValueError:  # a user's own text
        return match[0]
    values: dict[str, list[str]] = {}
    for word, following in zip(words, [*words[1:], "--"], strict=True):
        if word.startswith("--"):
            is_switch = following.startswith("--")
            value = str(not word.startswith("--no-")) if is_switch else _literal(following)
            values.setdefault(word[2:], []).append(value)
    keywords = (
        _keyword(flag, own[0] if len(own) == 1 else f"[{', '.join(own)}]") for flag, own in values.items()
    )
    return f"`{', '.join(keywords)}`"


def _keyword(flag: str, value: str | None) -> str:
    name = "rows" if flag == "for" else flag.removeprefix("no-").replace("-", "_")
    return name + ("" if value is None else f"={value}")


def _literal(word: str) -> str:
    return word if re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", word) else repr(word)
