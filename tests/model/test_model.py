import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.execution.threads import ThreadExecutor
from tests.samples import contents, dense, plant

FRAME = pd.DataFrame({"user": [10, 10, 20, 20], "item": ["a", "b", "a", "b"], "rating": [5.0, 4.0, 2.0, 1.5]})


def test_ids_are_never_positions():
    table = smc.fit(FRAME).predict_table([10, "10", 0, 20, 1], ["a", "a", "a", "new", "new"]).to_pydict()
    assert table["basis"] == ["model", "model", "col", "row", "global"]
    assert table["value"][0] == table["value"][1] > table["value"][2] > table["value"][4] > table["value"][3]


def test_pairs_come_back_in_order(small_blocks):
    model, random = smc.fit(plant().observed, "debiased"), np.random.default_rng(0)
    rows, cols = random.integers(120, size=500), random.integers(80, size=500)
    assert np.array_equal(model.predict(rows, cols), dense(model)[rows, cols])
    assert np.array_equal(model.predict(7, range(80)), dense(model)[7])
    assert model.predict([], []).shape == (0,)
    with pytest.raises(smc.InputError, match="pair up"):
        model.predict([1, 2], [1, 2, 3])


@pytest.mark.slow
def test_a_model_stands_alone_in_a_fresh_process(tmp_path):
    model = smc.fit(FRAME, rank=1)
    model.save(tmp_path / "model")
    script = "import sparsemc, sys; m = sparsemc.load(sys.argv[1]);"
    script += "print(m.predict(20, 'b'), m.row_ids.to_list(), m.options)"
    loaded = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model"], capture_output=True, text=True
    )
    assert loaded.stdout == f"{model.predict(20, 'b')} [10, 20] {model.options}\n"
    assert all(path.name == "zarr.json" or "c" in path.parts for path in contents(tmp_path))


def test_saving_replaces_only_a_model_and_only_when_told(tmp_path):
    model = smc.fit(FRAME)
    model.save(tmp_path / "model")
    with pytest.raises(smc.InputError, match="`overwrite`"):
        model.save(tmp_path / "model")
    smc.load(tmp_path / "model").save(tmp_path / "model", overwrite=True)
    with pytest.raises(smc.InputError, match="left alone"):
        model.save(tmp_path, overwrite=True)
    assert smc.load(tmp_path / "model").predict(10, "a") == model.predict(10, "a")
    assert len(list((tmp_path / "model").iterdir())) == 2


def test_a_large_model_replaced_under_its_reader_is_not_mixed_with_the_new_one(tmp_path, monkeypatch):
    (first := smc.fit(FRAME)).save(tmp_path / "model")
    monkeypatch.setattr(ThreadExecutor, "state_limit", lambda self: 0)
    reader = smc.load(tmp_path / "model")
    smc.fit(FRAME.assign(rating=1.0)).save(tmp_path / "model", overwrite=True)
    assert reader.predict(10, "a") == first.predict(10, "a") != smc.load(tmp_path / "model").predict(10, "a")
