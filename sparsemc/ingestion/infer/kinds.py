"""Whether a log holds values, counts or bare events."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsemc.arrays import Array
from sparsemc.errors import InputError
from sparsemc.ingestion.batch import Batch
from sparsemc.ingestion.infer.placeholders import MOST_LEVELS, count_levels, placeholder_advice
from sparsemc.store.snapshots import Kind

_SAMPLE = 200_000


class KindJudge:
    """Settles the kind on the first batch unless it is given, and holds later batches to it.

    With `seeks_placeholders`, it also stops at a value that stands apart from a rating scale.
    """

    def __init__(
        self,
        given: Kind | None,
        seeks_placeholders: bool = False,
        kind: Kind | None = None,
        suspect: bool = False,
        levels: Sequence[tuple[float, int]] = (),
    ) -> None:
        self._seeks_placeholders, self._levels = seeks_placeholders, Counter(dict(levels))
        self._given = given
        self.kind, self.suspect = kind or given, suspect
        self._first_source = ""
        self._sample: list[Array] = []
        self._rate = 1.0
        self._random = np.random.default_rng(0)

    def check(self, batch: Batch) -> None:
        self._first_source = self._first_source or batch.source
        if self.kind is None:
            self.kind, self.suspect = batch.kind or "values", batch.kind is None
        if batch.value is None:
            if self.kind == "values":
                raise InputError(
                    f"{batch.source} has no column of values, and the data are of the kind 'values'. "
                    "Name the column with --value."
                )
        elif self.kind == "events" and batch.kind != "events" and not self._given:
            raise InputError(
                f"{batch.source} has values, and earlier input has none. Pass --no-value to ignore them."
            )
        elif not self._given and {self.kind, own := batch.kind or "values"} == {"counts", "values"}:
            raise InputError(f"{batch.source} holds {own}, and earlier input {self.kind}. Pass --kind.")
        elif self.suspect:
            self.watch(batch.value)
        # A matrix or a wide table has no roles, and says by itself which cells are blank.
        if self._seeks_placeholders and self.kind == "values" and batch.roles and batch.value is not None:
            self._count_levels(batch.value)

    def _count_levels(self, values: Array) -> None:
        # The first few values show that there is no scale, before all are counted.
        for some in np.split(values, [10 * MOST_LEVELS]):
            if len(self._levels) <= MOST_LEVELS:
                self._levels.update(dict(list(count_levels(some).items())[: MOST_LEVELS + 1]))

    def watch(self, values: Array) -> None:
        self.suspect = bool(values.min() >= 0 and np.all(values == np.floor(values)))
        self._sample.append(self._thinned(values, self._rate))
        if sum(map(len, self._sample)) > 2 * _SAMPLE:
            self._rate /= 2
            self._sample = [self._thinned(np.concatenate(self._sample), 0.5)]

    def verdict(self) -> dict[str, Any]:
        """Return what a judge needs to go on from here, once it has watched the same values."""
        return {"kind": self.kind, "suspect": self.suspect, "levels": list(self._levels.items())}

    def absorb(self, later: "KindJudge") -> None:
        """Take in the findings of a judge of later input."""
        if self.kind is None:
            self.kind, self.suspect, self._rate = later.kind, later.suspect, later._rate
        elif later.kind not in (None, self.kind):
            raise InputError(
                f"{later._first_source} holds {later.kind}, and earlier input {self.kind}. Pass --kind."
            )
        self._levels += later._levels
        self.suspect &= later.suspect or later.kind is None
        rate = min(self._rate, later._rate)
        self._sample = [
            self._thinned(part, rate / judge._rate) for judge in (self, later) for part in judge._sample
        ]
        self._rate = rate

    def _thinned(self, values: Array, rate: float) -> Array:
        if rate == 1:
            return values
        return values[self._random.integers(len(values), size=self._random.binomial(len(values), rate))]

    def conclude(self, names: str) -> Kind:
        if self.kind is None:
            raise InputError(f"{names}: no entries were found.")
        if advice := placeholder_advice(self._levels):
            raise InputError(f"{names}: {advice} If it is a value, pass `--kind values`.")
        if self.suspect:
            median, high = np.percentile(np.concatenate(self._sample), [50, 99])
            if high > 10 * max(median, 1):
                raise InputError(
                    f"{names}: the values are whole numbers with a long tail (median {median:g}, 99th percentile "
                    f"{high:g}). Pass `--kind counts` if they count plays, clicks or the like, and `--kind values` if "
                    "they are measurements to predict."
                )
        return self.kind
