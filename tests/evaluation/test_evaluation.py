import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sparsemc as smc
from sparsemc.evaluation.planted import Planted
from sparsemc.evaluation.splits import random_split
from tests.samples import cells, plant

pytestmark = pytest.mark.usefixtures("small_blocks")


def test_a_split_is_a_partition_that_survives_reordering_and_appends():
    whole = cells(plant().ingest())
    frame = pd.DataFrame([(*cell, value) for cell, value in whole.items()]).sample(frac=1, random_state=0)
    train, held = map(cells, random_split(smc.ingest(frame), 0.2, seed=1))
    assert train | held == whole
    assert len(train) + len(held) == len(whole)
    assert len(held) / len(whole) == pytest.approx(0.2, abs=0.02)
    earlier = smc.ingest(frame[1000:][::-1])
    assert cells(random_split(earlier, 0.2, seed=1)[1]).keys() == held.keys() & cells(earlier).keys()
    assert len(held.keys() & cells(random_split(smc.ingest(frame), 0.2, seed=2)[1]).keys()) < 0.3 * len(held)


def test_errors_match_the_predictions_with_unknown_ids_among_them():
    model, random = smc.fit(plant(noise=0.2).observed), np.random.default_rng(0)
    rows, cols = np.divmod(random.permutation(130 * 90)[:900], 90)
    test = pd.DataFrame({"row": rows, "col": cols, "value": random.standard_normal(900)})
    errors, found = model.predict(rows, cols) - test.value, smc.evaluate(model, test)
    assert [found.rmse, found.mae] == pytest.approx([np.sqrt(np.mean(errors**2)), errors.abs().mean()])
    assert found.unknown == np.count_nonzero((rows >= 120) | (cols >= 80))
    assert smc.evaluate(model, smc.ingest(test)).rmse == pytest.approx(found.rmse)


@pytest.mark.parametrize("entries", [3000, 40_000, 60_000])
def test_planted_logs_have_distinct_cells_of_the_planted_matrix(monkeypatch, entries):
    monkeypatch.setattr("sparsemc.evaluation.planted._CHUNK_ENTRIES", 2000)
    planted = Planted(rows=300, cols=200, entries=entries, noise=0)
    frame = pa.concat_tables(planted.tables()).to_pandas()
    assert len(frame) == pytest.approx(entries, abs=4 * np.sqrt(entries))
    assert not frame.duplicated(["row", "col"]).any()
    assert np.allclose(frame.value, (planted.left @ planted.right.T)[frame.row, frame.col], atol=1e-6)


def test_planted_logs_are_as_skewed_as_asked():
    frame = pa.concat_tables(
        Planted(rows=3000, cols=3000, entries=300_000, col_skew=0.7, row_skew=0).tables()
    ).to_pandas()
    assert np.log(frame.col.value_counts()).std() == pytest.approx(0.7, abs=0.05)
    assert np.log(frame.row.value_counts()).std() == pytest.approx(0.1, abs=0.02)


def test_repeats_among_test_entries_are_merged_as_the_models_were():
    log = pd.DataFrame({"row": [1, 1, 2, 2], "col": 1, "value": [1.0, 3.0, 0.0, 4.0]})
    model = smc.fit(log, "als", rank=1, duplicates="mean", seed=np.int64(1))
    assert smc.evaluate(model, log).rmse == pytest.approx(0, abs=1e-3)


def test_split_does_not_replace_its_input(cli, tmp_path):
    (tmp_path / "log.csv").write_text(text := "row,col\n1,1\n2,2\n")
    assert cli("split", "log.csv", "--train", "log.csv", "--test", "test.csv", "--overwrite").status == 2
    assert (tmp_path / "log.csv").read_text() == text
