import pytest

import sparsemc as smc
from tests.samples import cells

LISTS = {1: [10, 11, 12], 2: [10], 3: [11, 12, 13, 14, 15], 4: [], 5: [12, 12]}
BLOCKS = "1:\n11,3,2024-01-05\n12,5,2024-02-06\n2:\n11,4,2024-03-07\n13,1,2024-04-08\n"
RATINGS = {("11", "1"): 3, ("12", "1"): 5, ("11", "2"): 4, ("13", "2"): 1}


@pytest.mark.parametrize(("after_id", "between"), [(" ", " "), ("\t", "\t"), (",", ","), (": ", " ")])
def test_lists_are_named_by_the_stop_and_read(tmp_path, after_id, between):
    lines = (f"{row}{after_id}{between.join(map(str, cols))}\r\n" for row, cols in LISTS.items())
    (tmp_path / "log").write_text("".join(lines))
    with pytest.raises(smc.InputError, match="`layout='lists'`"):
        smc.ingest(tmp_path / "log", on_bad_lines="skip")
    expected = {(str(row), str(col)): cols.count(col) for row, cols in LISTS.items() for col in cols}
    assert cells(smc.ingest(tmp_path / "log", layout="lists")) == expected


@pytest.mark.parametrize("chunk", [7, 1 << 20])
def test_blocks_are_named_by_the_stop_and_read(tmp_path, monkeypatch, chunk):
    (tmp_path / "log").write_text(BLOCKS)
    with pytest.raises(smc.InputError, match="`layout='blocks'`"):
        smc.ingest(tmp_path / "log", on_bad_lines="skip")
    monkeypatch.setattr("sparsemc.ingestion.fields.CHUNK_BYTES", chunk)
    data = smc.ingest(tmp_path / "log", layout="blocks")
    assert (cells(data), data.kind, bool(data.timed)) == (RATINGS, "values", True)


def test_a_file_of_blocks_may_grow_inside_its_last_one(site):
    site.write("log", BLOCKS)
    site.night(layout="blocks")
    site.append("log", "14,2,2024-05-01\n")
    site.night(layout="blocks")
    assert site.cells() == RATINGS | {("14", "2"): 2}


def test_lists_that_begin_with_their_length_are_numbered(tmp_path):
    lists = [list(range(k, k + 1 + k % 4)) for k in range(12)]
    (tmp_path / "log").write_text("".join(" ".join(map(str, [len(one), *one])) + "\n" for one in lists))
    expected = {(str(row), str(col)): 1 for row, cols in enumerate(lists) for col in cols}
    assert cells(smc.ingest(tmp_path / "log", layout="lists")) == expected
