import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import sparsemc as smc
from tests.samples import cells, plant


def test_plan_prints_and_stops(cli, tmp_path):
    plant().write_csv(tmp_path / "log.csv")
    plan = cli("complete", "log.csv", "--out", "out", "--plan", "--memory", "1GB", "--json").json
    assert (plan["rows"], plan["cols"], plan["memory_limit"]) == (120, 80, 10**9)
    assert plan["memory_least"] <= plan["memory_peak"] < 10**9
    assert min(plan["scratch_disk"], plan["model_disk"], plan["passes"]) > 0
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_only_methods_that_hold_the_columns_are_refused_for_them():
    wide = smc.ingest(scipy.sparse.eye_array(100, 400_000))
    with smc.runtime(memory="1GB", threads=2):
        with pytest.raises(smc.InputError, match=r"needs [\d.]+ GB of memory.*swapping `row` and `col`"):
            smc.fit(wide, "hard-impute", rank=8)
        assert smc.plan(scipy.sparse.eye_array(400_000, 100), "hard-impute", rank=8).memory_peak < 10**9
        assert smc.plan(wide).memory_peak < 10**9


def test_tuning_keeps_to_the_ranks_that_fit():
    data = smc.ingest(scipy.sparse.eye_array(100_000))
    ranks = []
    for memory in ("1GB", "4GB"):
        with smc.runtime(memory=memory, threads=2):
            ranks.append(smc.plan(data).highest_rank)
    assert ranks == [64, 128]


def test_a_full_row_and_a_full_column_in_any_order(small_blocks):
    log = pd.DataFrame([(0, k, 1.0 + k % 3) for k in range(3000)] + [(k, 0, 2.0) for k in range(1, 3000)])
    data = smc.ingest(log.sample(frac=1, random_state=0))
    assert cells(data) == cells(smc.ingest(log))
    assert np.isfinite(smc.fit(data, "bayes", rank=2).predict([0, 5], [7, 7])).all()


def test_serving_is_planned_too(cli):
    smc.fit(scipy.sparse.eye_array(50, 200_000), "projection", rank=32).save("model")
    refused = cli("recommend", "model", "--memory", "400MB", "--out", "top.csv")
    assert (refused.status, "Serving a model of 50 × 200,000 needs" in refused.err) == (2, True)
    assert cli("recommend", "model", "--memory", "1GB", "--out", "top.csv", "--json").json["lines"] == 500
