"""The hash join and the sets of lines, against Python's counters and sets."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.nights.lines.sets import Lines, as_text, by_segment, from_text, union
from tests.nights import PLAIN, START, held_lines, lines_in


def crowded_files(seed):
    random = np.random.default_rng(seed)
    for lines in (3000, 40, 900, 2500):
        user, item, second = random.integers(8, size=(3, lines))
        yield pd.DataFrame(
            {"user": user.astype(str), "item": [f"i{k}" for k in item], "time": START + 1 + second}
        )


def counted_over_two_nights(site, seed):
    expected = Counter()
    for k, log in enumerate(crowded_files(seed)):
        site.write(f"{k}.csv", log)
        expected |= lines_in(log)
        if k != 1:
            site.night(**PLAIN, force=True)
    return held_lines(site.home), expected


@pytest.mark.parametrize("seed", range(3))
def test_many_buckets_and_segments_give_the_most_of_each_line(site, seed, small_blocks, monkeypatch):
    monkeypatch.setattr("sparsemc.nights.lines.matching._MOST_RECORDS", 700)
    monkeypatch.setattr("sparsemc.ingestion.fields.CHUNK_BYTES", 4096)
    found, expected = counted_over_two_nights(site, seed)
    assert found == expected


def test_workers_count_the_same(site, client, monkeypatch):
    monkeypatch.setattr("sparsemc.nights.lines.matching._MOST_RECORDS", 2000)
    with smc.runtime(client=client):
        found, expected = counted_over_two_nights(site, 0)
    assert found == expected


def test_sets_of_lines_split_by_segment_and_survive_as_text():
    random = np.random.default_rng(0)
    numbers = {
        segment: {segment << 32 | int(k) for k in random.integers(most, size=50)}
        for segment, most in ((0, 9), (3, 1 << 22), (4, 70_000))
    }
    lines = union(map(Lines, numbers.values()))
    assert {segment: set(own) for segment, own in by_segment(from_text(as_text(lines))).items()} == numbers
