"""Whether a file without times of day repeats the home's lines far beyond chance.

Its lines cannot be told from honest repeats, so no count is changed by this: such a file is refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from sparsemc.arrays import Array
from sparsemc.matrix.passes import each
from sparsemc.nights.counting.duplicates import checksum_of
from sparsemc.nights.lines.log import LineLog, Stretch, visit_stretches
from sparsemc.nights.lines.matching import LINE, LineKey
from sparsemc.nights.lines.sets import Lines, as_numbers, from_numbers

# Lines are sampled from each file, and looked for among all the earlier ones.
_SAMPLE_IN_ALL, _SAMPLE_OF_EACH = 200_000, 5000
# Honest files differ: one may have this much fewer new lines than is expected.
_MARGIN = 0.2
# The chances below which a file is refused, and below which a rewritten one is taken for the same data.
_TO_REFUSE, _TO_BE_SAME = 1e-6, 0.01
# A file that begins with so many distinct lines that another ends with overlaps it, however small a share they are.
_RUN = 10
# The most bytes in the table that rules keys out. At 4 MB it stays in the cache.
_FILTER_SLOTS = 1 << 22


@dataclass(frozen=True)
class Overlap:
    """How a file's lines recur among those before it.

    Attributes:
        share: Of its lines, those that came before.
        expected: What that would be by chance.
        p_value: The chance of such a share, were the file new data.
        leading: How many of its first lines are an earlier file's last.
    """

    share: float
    expected: float
    p_value: float
    leading: int

    @property
    def objection(self) -> str | None:
        if self.leading:
            found = f"Its first {self.leading:,} lines are an earlier file's, in the same order"
        elif self.p_value < _TO_REFUSE:
            found = (
                f"{self.share:.0%} of its lines are in earlier files, against {self.expected:.0%} by chance"
            )
        else:
            return None
        return (
            f"{found}, and without times of day they cannot be told from new events. If files overlap, name a column "
            "that identifies each event with --event-id, or export only the new lines. If it has none, leave it set "
            "aside. If all are new events, give this file to --accept."
        )


def is_same_data(log: LineLog, new: Lines, old: Lines) -> bool:
    (overlap,) = overlaps(log, old, [new], usual_share=0)
    return bool(overlap.leading) or overlap.p_value < _TO_BE_SAME


def overlaps(log: LineLog, held: Lines, files: Sequence[Lines], usual_share: float) -> list[Overlap]:
    """Compare each file with the `held` lines, and with the files before it that are not objected to.

    By chance, a line would have come before as often as earlier lines recur (Good and Turing), or as often as
    those of recent files had: `usual_share`.
    """
    stretches = [log.stretches(lines) for lines in (held, *files)]
    most = min(_SAMPLE_IN_ALL // len(stretches) + 1, _SAMPLE_OF_EACH)
    # Of the held lines, the latest are the most like the new.
    sampled = [stretches[0][-1:], *stretches[1:]]
    shares = [most / sum(len(one.lines) for one in own) for own in sampled for _ in own]
    found = iter(visit_stretches(_sample, [one for own in sampled for one in own], each(shares)))
    samples = [[next(found) for _ in own] for own in sampled]
    openings = np.array([own[0][1] for own in samples[1:]], np.uint64)
    keys = [np.concatenate([np.empty(0, np.uint64), *(keys for keys, _ in own)]) for own in samples]
    probes = np.unique(np.concatenate(keys))
    # Nothing is compared with the last file.
    found = iter(
        visit_stretches(_occurrences, [one for own in stretches[:-1] for one in own], probes, openings)
    )
    counts, earlier, ends, results = (
        np.zeros(len(probes), np.int64),
        np.empty(0, int),
        set[tuple[int, int, int]](),
        [],
    )
    for k, (own, places) in enumerate(
        zip(stretches, (np.searchsorted(probes, own) for own in keys), strict=True)
    ):
        occurrences = [next(found) for _ in own] if k < len(files) else []
        if k:
            recurring = (np.count_nonzero(counts[earlier] > 1) + 1) / (len(earlier) + 2)
            leading = _leading(log, own[0], [end for opening, *end in ends if opening == openings[k - 1]])
            results.append(_overlap(counts, places, max(recurring, usual_share), leading))
            if results[-1].objection:
                continue
            usual_share = (
                max(usual_share, results[-1].share) if results[-1].p_value > _TO_BE_SAME else usual_share
            )
        earlier = np.append(earlier, places)[-_SAMPLE_OF_EACH:]
        for at, times, own_ends in occurrences:
            counts[at] += times
            ends.update(own_ends)
    return results


def _overlap(counts: Array, places: Array, expected: float, leading: int) -> Overlap:
    # A line that the file has many times is one piece of evidence.
    share, distinct = float(np.mean(counts[places] > 0)), len(np.unique(places))
    chance = 1 - (1 - _MARGIN) * (1 - expected)
    return Overlap(
        share, expected, float(scipy.special.bdtrc(int(share * distinct) - 1, distinct, chance)), leading
    )


def _leading(log: LineLog, first: Stretch, ends: Sequence[list[int]]) -> int:
    """Return the length of the longest of these ends, each a length and a checksum, that the stretch begins with."""
    for length, checksum in sorted(ends, reverse=True):
        if checksum_of(log, from_numbers(as_numbers(first.lines)[:length])) == checksum:
            return length
    return 0


def _sample(stretch: Stretch, share: float) -> tuple[Array, int]:
    """Return the keys of a share of the lines, and a checksum of the first few, or 0 if those are not distinct."""
    keys = LineKey(LINE).of(stretch)[0]
    drawn = np.random.default_rng(0).choice(keys, min(int(share * len(keys)) + 1, len(keys)), replace=False)
    return drawn, int(keys[:_RUN].sum()) if len(np.unique(keys[:_RUN])) == _RUN else 0


def _occurrences(
    stretch: Stretch, probes: Array, openings: Array
) -> tuple[Array, Array, list[tuple[int, int, int]]]:
    """Return which probes the lines have and how often, and where they have a file's opening.

    Each of those places is the opening, the number of lines from there to the end, and their checksum.
    """
    keys = LineKey(LINE).of(stretch)[0]
    places, counts = np.unique(np.searchsorted(probes, keys[_are_among(keys, probes)]), return_counts=True)
    sums = np.append(np.zeros(1, np.uint64), np.cumsum(keys))
    windows = sums[_RUN:] - sums[:-_RUN]
    starts = np.flatnonzero(_are_among(windows, np.sort(openings)))[-len(openings) - _RUN :]
    to_end = sums[-1:] - sums[starts]
    return (
        places,
        counts,
        list(zip(windows[starts].tolist(), (len(keys) - starts).tolist(), to_end.tolist(), strict=True)),
    )


def _are_among(keys: Array, ascending: Array) -> Array:
    """Like `np.isin`, but quick where few are: a table of their low bits rules the rest out."""
    slots = np.uint64(min(_FILTER_SLOTS, 1 << (16 * len(keys)).bit_length()) - 1)
    table = np.zeros(int(slots) + 1, bool)
    table[ascending & slots] = True
    found = table[keys & slots]
    found[found] = ascending.take(np.searchsorted(ascending, keys[found]), mode="clip") == keys[found]
    return np.asarray(found)
