"""Samples of lines, for the gate to look at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsemc.arrays import Array
from sparsemc.matrix.passes import each
from sparsemc.nights.lines.log import LineLog, Stretch, visit_stretches
from sparsemc.nights.lines.sets import Lines

# In lines. Scoring a million takes a few seconds, and the gate's checks have full power on far fewer.
_MOST_IN_ALL, _MOST_EACH, _FEWEST_EACH = 1_000_000, 50_000, 2000


@dataclass(frozen=True)
class Sample:
    """Some entries, by position. An event's value is 1."""

    rows: Array
    cols: Array
    values: Array

    @staticmethod
    def joined(samples: Sequence["Sample"]) -> "Sample":
        return Sample(*map(np.concatenate, zip(*((s.rows, s.cols, s.values) for s in samples), strict=True)))


def samples(log: LineLog, sets: dict[str, Lines]) -> dict[str, Sample]:
    """Draw at random from each set of lines, none of which may be empty."""
    most = np.clip(_MOST_IN_ALL // max(len(sets), 1), _FEWEST_EACH, _MOST_EACH)
    stretches = {name: log.stretches(lines) for name, lines in sets.items()}
    shares = [most / len(sets[name]) for name, own in stretches.items() for _ in own]
    drawn = iter(visit_stretches(_sample, [one for own in stretches.values() for one in own], each(shares)))
    return {name: Sample.joined([next(drawn) for _ in own]) for name, own in stretches.items()}


def _sample(stretch: Stretch, share: float) -> Sample:
    arrays = stretch.read(["row", "col", "value"])
    drawn = np.flatnonzero(np.random.default_rng(0).random(len(arrays["row"])) < share)
    values = arrays["value"][drawn] if "value" in arrays else np.ones(len(drawn))
    return Sample(arrays["row"][drawn], arrays["col"][drawn], values)
