import gzip

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from tests.samples import cells

RANDOM = np.random.default_rng(0)
LOG = pd.DataFrame({"user": RANDOM.integers(50, size=600), "item": RANDOM.integers(40, size=600)})
RATINGS = LOG.assign(rating=RANDOM.integers(2, 11, 600) / 2)


def parts(log):
    return [log[start : start + 20] for start in range(0, len(log), 20)]


def written(folder, contents):
    for number, content in enumerate(contents):
        (folder / f"part-{number}").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def csv(part, **options):
    return part.to_csv(index=False, **options)


FORMS = {
    "headers": lambda number, part: csv(part),
    "no headers": lambda number, part: csv(part, header=False),
    "one header": lambda number, part: csv(part, header=not number),
    "no last line break": lambda number, part: csv(part).rstrip(),
    "gzip": lambda number, part: gzip.compress(csv(part).encode()),
    "parquet": lambda number, part: part.astype({"user": str, "item": str}).to_parquet(index=False),
}
UNALIKE = {
    "titles": lambda number, part: "Export,June\n" + csv(part),
    "other orders": lambda number, part: csv(part.iloc[:, :: 1 if number % 5 else -1]),
    "other separators": lambda number, part: csv(part, sep=";" if number > 10 else ","),
}


@pytest.mark.parametrize("log", [LOG, RATINGS], ids=["events", "ratings"])
@pytest.mark.parametrize("form", FORMS | UNALIKE)
def test_many_files_hold_what_one_does(tmp_path, form, log):
    folder = written(tmp_path, [(FORMS | UNALIKE)[form](*numbered) for numbered in enumerate(parts(log))])
    assert cells(smc.ingest(folder)) == cells(smc.ingest(written(tmp_path, [csv(log)]) / "part-0"))


@pytest.mark.parametrize("form", FORMS)
def test_files_that_are_alike_are_read_together(tmp_path, form):
    folder = written(tmp_path, [FORMS[form](*numbered) for numbered in enumerate(parts(RATINGS))])
    assert len({batch.source for _, batch in Inputs(folder, Reading()).numbered_batches((0, 0))}) <= 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rating\n1,2,3\n1,3,high\n", "part-7, line 3"),
        ('user,item,rating\n1,"2,3\n', "part-7, line 2: a quote is opened"),
        (csv(RATINGS[:20].astype(float)), "part-7, line 2: the row id"),
    ],
)
def test_a_fault_is_told_with_its_own_file_and_line(tmp_path, text, message):
    contents = [text if number == 7 else csv(part) for number, part in enumerate(parts(RATINGS))]
    with pytest.raises(smc.InputError, match=message):
        smc.ingest(written(tmp_path, contents))


@pytest.mark.parametrize("stray", ["", "1,2,high\n"])
def test_reading_goes_on_from_any_batch(tmp_path, stray):
    contents = [
        csv(part, sep=";" if k > 20 else ",") + stray * (k == 3) for k, part in enumerate(parts(RATINGS))
    ]
    (tmp_path / "in").mkdir()
    inputs = Inputs(
        written(tmp_path / "in", contents), Reading(on_bad_lines="skip", bad_lines=tmp_path / "bad")
    )
    whole = list(inputs.numbered_batches((0, 0)))
    for done, ((number, count), _) in enumerate(whole, 1):
        rest = [batch for _, batch in (*whole[:done], *inputs.numbered_batches((number, count + 1)))]
        assert np.concatenate([batch.value for batch in rest]).tolist() == RATINGS.rating.tolist()


def test_one_files_lines_do_not_settle_how_anothers_are_read(tmp_path):
    def ingested(usual, odd, header="user;item;rating"):
        return smc.ingest(
            written(tmp_path, [f"{header}\n{k};1;{odd if k == 7 else usual}\n" for k in range(9)])
        )

    assert cells(ingested("1,5", "2.250"))["7", "1"] == 2.25
    with pytest.raises(smc.InputError, match="part-7, line 2: the comma"):
        ingested("1.5", "2,250")
    with pytest.raises(smc.InputError, match="part-7, line 2: '06/01/2024' may have"):
        ingested("25/01/2024", "06/01/2024", "user;item;date")
    blocks = ingested("1704067200", "20240101", "user;item;date").timed.blocks()
    assert {time for _, block in blocks for time in block.times} == {1704067200}


def test_a_late_header_in_another_order_does_not_swap_the_files_after_it(tmp_path):
    with pytest.raises(smc.InputError, match="part-2 has no header"):
        smc.ingest(written(tmp_path, ["u1,i1\nu2,i2\n", "item,user\ni1,u3\n", "u4,i1\nu5,i2\n"]))


@pytest.mark.parametrize("text", ["id,a,b\n1.0,2,3\n2.0,4,5\n", "a,rownames,b\n2,1,3\n4,2,5\n"])
def test_a_tables_labels_are_no_values_however_they_are_saved(tmp_path, text):
    assert smc.ingest(written(tmp_path, [text]), wide=True).col_ids.to_list() == ["a", "b"]
