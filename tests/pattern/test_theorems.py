import numpy as np
import pytest

import sparsemc as smc
from tests.samples import dense, plant


@pytest.mark.parametrize("seed", range(3))
def test_the_max_norm_theorems_hold(seed):
    random = np.random.default_rng(seed)
    truth, mask = np.outer(*random.choice([-1.0, 1.0], (2, 100))), random.random((100, 100)) < 0.95
    observed = np.where(mask, truth + 0.02 * random.standard_normal(truth.shape), np.nan)
    found = smc.diagnose(observed, max_norm=True, alpha=1, noise=0.02)
    weights = np.outer(found.weights.rows, found.weights.cols)
    projected = dense(
        smc.fit(observed, "maxnorm-projection", alpha=found.max_norm_assumes.weighted_alpha, max_iter=50)
    )
    assert np.sum((weights * (projected - truth)) ** 2) <= found.bound_2_3
    fitted = dense(smc.fit(observed, "maxnorm", alpha=1, max_iter=50))
    assert np.sum(weights * (fitted - truth) ** 2) <= found.bound_2_4_tightened <= found.bound_2_4
    # An estimate of zeros would break both bounds.
    assert found.bound_2_3 < np.sum((weights * truth) ** 2)
    assert found.bound_2_4 < np.sum(weights * truth**2)
    assert found.bound_2_4 == pytest.approx(
        7.2 * found["lambda"] * 100 + 0.2 * np.sqrt(200 * mask.sum()), rel=1e-3
    )


def test_a_models_coherence_and_the_entries_needed(cli):
    problem = plant()
    smc.ingest(problem.observed, "store")
    smc.fit("store", "hard-impute", rank=3).save("model")
    u, _, vt = np.linalg.svd(problem.truth)
    coherence = max(len(side) * np.sum(side**2, axis=1).max() / 3 for side in (u[:, :3], vt[:3].T))
    found = cli("diagnose", "store", "--model", "model", "--json").json
    assert found["coherence"] == pytest.approx(coherence, rel=1e-3)
    assert found["entries_needed"] == pytest.approx(
        {
            "rank": 3,
            "degrees_of_freedom": 591,
            "gaussian": 1774,
            "cover": 1060,
            "exact_completion": coherence * 600 * np.log(200) ** 2,
        },
        rel=1e-3,
    )
