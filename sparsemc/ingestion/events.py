"""Types of event, and what each adds to its cell."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from sparsemc.errors import InputError

Weights: TypeAlias = dict[str, float]

MOST_TYPES = 200
_USUAL_WEIGHTS = {
    word: float(weight)
    for weight, words in {
        0: "impression skip",
        1: "view click pv pageview detail viewitem productview selectitem open play listen watch read visit",
        3: "cart addtocart addcart like fav favorite favourite wishlist addtowishlist "
        "bookmark save share comment follow",
        5: "checkout begincheckout",
        8: "purchase buy transaction order",
        -3: "removefromcart unlike",
        -8: "return refund dislike",
    }.items()
    for word in words.split()
}


def _usual_weight(event: str) -> float | None:
    word = re.sub(r"[\W_]", "", event.casefold())
    return _USUAL_WEIGHTS.get(word, _USUAL_WEIGHTS.get(word.removesuffix("s")))


def are_usual_types(cells: Sequence[str]) -> bool:
    return sum(_usual_weight(cell) is not None for cell in cells) > 0.8 * len(cells)


def parsed_weights(given: str | Mapping[str, float]) -> Weights:
    """Read `view=1,cart=3`, or a mapping. Types are the same in any case."""
    pairs = re.findall(r"\s*,?(.+?)=([^,=]*)(?=,|$)", given) if isinstance(given, str) else given.items()
    try:
        weights = {str(event).strip().casefold(): float(weight) for event, weight in pairs}
    except (TypeError, ValueError):
        weights = {}
    is_whole = not isinstance(given, str) or re.search(r"=[^,=]*,?$", given)
    if not (weights and is_whole and all(math.fabs(weight) <= 1e12 for weight in weights.values())):
        raise InputError(f"--event-weights must be like view=1,purchase=8,return=-8, and not {given!r}.")
    return weights


def settled_weights(source: str, events: Iterable[str], given: Weights) -> Weights:
    """Return the weights given, and the usual ones of the other `events`. Stop at any that has none."""
    usual = {event: _usual_weight(event) for event in sorted(set(events) - given.keys())}
    weights = {event: 1.0 if weight is None else weight for event, weight in usual.items()} | given
    if unknown := [event for event, weight in usual.items() if weight is None]:
        ready = ",".join(f"{event}={weight:g}" for event, weight in sorted(weights.items()))
        raise InputError(
            f"{source}: no weight is known for events of the type {', '.join(map(repr, unknown))}. Pass "
            f"`--event-weights {shlex.quote(ready)}` with weights of your own, 0 or less being no sign of liking. "
            "Or pass --no-event to treat all alike."
        )
    return weights
