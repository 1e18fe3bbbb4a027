"""What every method must do. Registering one in METHODS enrols it here."""

import dataclasses
import functools
import json

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.execution.cluster import ClusterExecutor
from sparsemc.execution.threads import ThreadExecutor
from sparsemc.methods import METHODS
from tests.samples import dense, needs, relative

pytestmark = [
    pytest.mark.parametrize(
        "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in METHODS]
    ),
]
ROWS, COLS = 140, 60


@pytest.fixture(autouse=True)
def two_blocks(monkeypatch):
    monkeypatch.setattr(
        "sparsemc.ingestion.build.sorting.block_entries", lambda entries, memory: max(entries // 2, 4)
    )


@functools.cache
def world():
    """Values from 0 to 1 of rank 2. Rows tend to have the columns that they value, so lists can be judged too."""
    random = np.random.default_rng(0)
    taste, sort = random.choice([-1, 1], ROWS), random.choice([-1, 1], COLS)
    truth = 0.5 + np.outer(taste * random.uniform(0.6, 1, ROWS), sort * random.uniform(0.6, 1, COLS)) / 2
    rows, cols = np.nonzero(random.random(truth.shape) < np.where(truth > 0.5, 0.9, 0.45))
    log = pd.DataFrame(
        {"row": rows, "col": cols, "value": truth[rows, cols], "time": random.integers(1, 9, len(rows))}
    )
    return truth, log.sample(frac=1, random_state=0)


def fit(name, log=None, **options):
    return smc.fit(smc.ingest(world()[1] if log is None else log), name, **needs(name) | options)


@functools.cache
def fitted(name):
    return fit(name, **({"max_iter": 15, "tol": 0.3} if name.startswith("maxnorm") else {"max_iter": 40}))


def same_settings(model):
    """Return the model's method with the options that it settled on."""
    kind = METHODS[model.method]
    options = {field.name: model.options.get(field.name) for field in dataclasses.fields(kind)}
    return kind(
        **{
            name: np.inf if option == "inf" else option
            for name, option in options.items()
            if option is not None
        }
    )


def answers(model, row):
    """These signs can be separated, so only the probabilities are well determined."""
    table = model.predict_table(row, range(COLS))
    return np.asarray(table["probability" if model.estimate.link else "value"])


def test_it_learns_which_cells_are_high(name):
    truth, log = world()
    unseen = np.ones(truth.shape, bool)
    unseen[log.row, log.col] = False
    assert np.corrcoef(dense(fitted(name))[unseen], truth[unseen])[0, 1] > 0.75


def test_a_saved_model_is_the_same_model(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model")
    loaded = smc.load(tmp_path / "model")
    assert loaded.predict_table(range(-1, 59), range(1, 61)) == model.predict_table(
        range(-1, 59), range(1, 61)
    )
    assert loaded.recommend() == model.recommend()
    assert loaded.summary() == json.loads(json.dumps(model.summary(), allow_nan=False))


def briefly(name):
    """Certifying a max-norm gap tightly takes hundreds of passes."""
    return {"max_iter": 4, "tol": 0.5} if name.startswith("maxnorm") else {"max_iter": 5}


def well_posed(name):
    """Signs that can be separated have no one solution, unless the bound is tight."""
    return same_settings(fit(name, **briefly(name), radius=60) if name == "onebit" else fitted(name))


def test_the_same_seed_gives_the_same_bits(name, request):
    method = same_settings(fitted(name))
    request.getfixturevalue("always_threads")
    with smc.runtime(threads=2):
        assert np.array_equal(*(dense(fit(method, **briefly(name))) for _ in range(2)))


def test_dask_agrees_with_threads(name, client):
    method = well_posed(name)
    with smc.runtime(threads=2):
        expected = fit(method, **briefly(name))
    with smc.runtime(client=client):
        model = fit(method, **briefly(name))
        assert relative(dense(model), dense(expected)) < 1e-4
        assert model.recommend(top=3)["col"] == expected.recommend(top=3)["col"]


def test_state_on_disk_gives_the_same_answers(name, client, monkeypatch, tmp_path):
    method = well_posed(name)
    with smc.runtime(threads=2):
        expected = dense(fit(method, **briefly(name) | {"max_iter": 2}))
    for executor in (ThreadExecutor, ClusterExecutor):
        monkeypatch.setattr(executor, "state_limit", lambda self: 0)
    with smc.runtime(threads=2, scratch=tmp_path):
        assert np.array_equal(dense(fit(method, **briefly(name) | {"max_iter": 2})), expected)
    with smc.runtime(client=client, scratch=tmp_path):
        assert relative(dense(fit(method, **briefly(name) | {"max_iter": 2})), expected) < 1e-4


def test_stripes_and_threads_do_not_change_the_answers(name, cut_up, request, monkeypatch, tmp_path):
    method = well_posed(name)
    request.getfixturevalue("always_threads")
    models = []
    for room in (1 << 30, 8000):
        cut_up(room)
        with smc.runtime(threads=1):
            models.append(fit(method, **briefly(name) | {"max_iter": 2}))
    assert relative(dense(models[1]), dense(models[0])) < 1e-3
    monkeypatch.setattr(ThreadExecutor, "state_limit", lambda self: 0)
    with smc.runtime(threads=5, scratch=tmp_path):
        fit(method, **briefly(name) | {"max_iter": 2}).save(tmp_path / "model")
        spilled = smc.load(tmp_path / "model")
        assert np.array_equal(dense(spilled), dense(models[1]))
        assert spilled.recommend(top=3) == models[1].recommend(top=3)


def test_a_fit_says_why_it_stopped(name):
    assert fitted(name).converged == (fitted(name).metrics["stop"] == "converged")
    model = fit(same_settings(fitted(name)), max_iter=1, tol=1e-12)
    assert (model.metrics["stop"], model.converged, model.iterations) == ("max_iter", False, 1)


def test_given_options_are_obeyed(name):
    model = fit(name, rank=2, max_iter=2, tol=0)
    assert (model.options["rank"], model.iterations) == (2, 2)
    # Its rank is the r of a bound on the nuclear norm.
    assert model.rank == 2 or name == "onebit"
    with pytest.raises(smc.InputError, match="`rank`"):
        fit(name, rank=0)


def test_folding_an_old_row_in_gives_its_own_predictions(name):
    model, log = fitted(name), world()[1]
    folded = model.fold_in(log[log.row < 20].assign(row=lambda frame: frame.row + 1000))
    found, own = (
        np.array([answers(m, first + row) for row in range(20)]) for m, first in ((folded, 1000), (model, 0))
    )
    # A row of the max-norm solutions does not follow from its own entries, so least squares stands in.
    assert relative(found, own) < (0.2 if name.startswith("maxnorm") else 0.03)


def test_a_warm_night_is_as_good_as_a_cold_fit_and_keeps_its_factors(name, site):
    (truth, log), method = world(), same_settings(fitted(name))
    late = (log.row >= ROWS - 5) | (log.col == COLS - 1)
    models = []
    for number, part in enumerate((log[~late], log[late])):
        part.to_parquet(site.logs / f"{number}.parquet")
        assert site.night(method=method, force=True, max_iter=30, tol=briefly(name).get("tol")).start == (
            "warm" if number and method.starts_warm else "cold"
        )
        models.append(smc.load(site.home))
    warm, cold = (
        np.corrcoef(dense(model).ravel(), truth.ravel())[0, 1] for model in (models[1], fitted(name))
    )
    assert warm > cold - 0.02
    old, new = (model.estimate.values.right[: COLS - 1, : min(m.rank for m in models)] for model in models)
    assert relative(new, old) < 0.35
    folded = models[1].fold_in(log[log.row == 0])
    assert relative(answers(folded, 0), answers(models[1], 0)) < (0.2 if name.startswith("maxnorm") else 0.1)


def test_lists_hold_only_unseen_columns(name):
    lists, log = fitted(name).recommend(top=4).to_pandas(), world()[1]
    assert len(lists) == 4 * ROWS
    assert lists.merge(log, on=["row", "col"]).empty
    assert lists.groupby("row").score.is_monotonic_decreasing.all()


DEGENERATE = {
    "one cell": [(0, 0, 1.0)],
    "one row": [(0, k, k % 2) for k in range(300)],
    "one column": [(k, 0, k % 2) for k in range(300)],
    "constant": [(k // 20, k % 20, 1.0) for k in range(400) if k % 7],
    "zeros": [(k // 20, k % 20, 0.0) for k in range(400) if k % 7],
    "diagonal": [(k, k, k % 2) for k in range(30)],
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_give_a_finite_model(name, case):
    log = pd.DataFrame(DEGENERATE[case], columns=["row", "col", "value"]).assign(time=1)
    if (name, case) == ("ranking", "zeros"):
        with pytest.raises(smc.InputError, match="nothing is liked"):
            fit(name, log)
        return
    model = fit(name, log, **briefly(name))
    table = model.predict_table([0, 0, -1, -1], [0, -1, 0, -1]).to_pandas()
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    assert table.basis.tolist() == ["model", "row", "col", "global"]
    assert np.isfinite(model.recommend(include_seen=True)["score"]).all()
    json.dumps(smc.evaluate(model, log), allow_nan=False)


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_any_scale_gives_a_finite_model(name, unit):
    log = world()[1]
    assert np.isfinite(
        dense(fit(name, log.assign(value=unit * log.value), rank=2, max_iter=3, **needs(name, unit)))
    ).all()
