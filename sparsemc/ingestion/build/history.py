"""What a model keeps of each row's entries, from which its lists are made and to which more can be added."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.build.lines import every_line, lines_of_types
from sparsemc.matrix.block import Block
from sparsemc.matrix.matrix import Matrix
from sparsemc.matrix.times import without_stray_times
from sparsemc.matrix.view import View


@dataclass(frozen=True)
class HistoryRule:
    """What goes beside each value.

    Attributes:
        has_times: Its `time`.
        has_occasions: Its count of `occasions`, where lines have amounts of their own, so that the value is not that.
        seen_types: If there are any, whether it `is_seen`: whether it has an event of one of them.
    """

    has_times: bool = False
    has_occasions: bool = False
    seen_types: list[str] = field(default_factory=list)

    def history(self, data: Matrix) -> View:
        has_times = self.has_times and data.timed
        view = without_stray_times(data.timed, data) if data.timed and has_times else data.view.detached()
        if self.has_occasions:
            view = view.derive(_with_counts, "occasions", every_line(data), np.float32)
        # A history without types of event is seen whole.
        if self.seen_types and data.snapshot.event_weights:
            view = view.derive(_with_counts, "is_seen", lines_of_types(data, self.seen_types), bool)
        return view


def seen_types(given: str | Iterable[str] | None, data: Matrix) -> list[str]:
    """Read `purchase,dislike`. Types are the same in any case."""
    if given is None:
        return []
    names = given.split(",") if isinstance(given, str) else given
    known, named = data.snapshot.event_weights, sorted({name.strip().casefold() for name in names})
    if not known:
        raise InputError(
            "--seen names types of event, and these data have none. Name their column with --event."
        )
    if unknown := [name for name in named if name not in known]:
        raise InputError(
            f"--seen names the type {unknown[0]!r}, and these data have {', '.join(sorted(known))}. For a type that "
            "is still to come, give its weight with --event-weights."
        )
    return named


def has_repeated_amounts(data: Matrix) -> bool:
    has_amounts = any(segment.has_value for segment in data.snapshot.segments)
    return data.kind != "values" and has_amounts and data.summary()["duplicates"] != 0


def _with_counts(cells: Block, name: str, lines: Block, dtype: type) -> Block:
    """Count each cell's lines that are above 0."""
    places = np.searchsorted(cells.cell_keys(), lines.cell_keys()[lines.data > 0])
    counts: Array = np.bincount(places, minlength=len(cells.indices)).astype(dtype)
    return Block(*cells.csr, {**cells.beside, name: counts})


def seen_entries(history: Block) -> Block:
    """Return the entries that take their columns off the row's list."""
    return history.where(history.beside["is_seen"]) if "is_seen" in history.beside else history


def appended(
    old: Block, new: Block, repeat_rule: str | None, now: float, steps: Array | float = 1.0
) -> Block:
    """Return the same rows with both blocks' entries. A new one without a time comes `steps` after all the others."""
    keys, at = np.unique(np.concatenate([old.cell_keys(), new.cell_keys()]), return_inverse=True)
    at_old, at_new = np.split(at, [len(old.indices)])

    def merged(first: Array, second: Array, merge: np.ufunc | None) -> Array:
        both = np.zeros(len(keys), np.result_type(first, second))
        both[at_new], is_repeat = second, np.isin(at_old, at_new)
        both[at_old[~is_repeat]] = first[~is_repeat]
        if merge:
            both[at_old[is_repeat]] = merge(first[is_repeat], both[at_old[is_repeat]])
        return both

    values = merged(old.data.astype(np.float64), new.data, np.add if repeat_rule in ("sum", "mean") else None)
    values /= np.bincount(at) if repeat_rule == "mean" else 1
    latest = np.fmax(np.fmax(old.row_maxima(old.times), new.row_maxima(new.times)), now)
    new_times = np.where(np.isnan(new.times), new.per_entry(latest) + steps, new.times)
    beside = {"time": merged(old.times, new_times, np.fmax)}
    for name, merge, usual in (("occasions", np.add, np.float32(1)), ("is_seen", np.logical_or, np.True_)):
        if name in {**old.beside, **new.beside}:
            sides = (side.beside.get(name, np.full(len(side.indices), usual)) for side in (old, new))
            beside[name] = merged(next(sides), next(sides), merge)
    return Block.of_keys(keys, old.rows, values, beside)
