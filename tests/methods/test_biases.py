import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit

import sparsemc as smc
from sparsemc.fitting.biases import fitted_offsets
from sparsemc.solvers.losses import Link, Squares


@pytest.mark.parametrize("loss", [Squares(), Link("logit")], ids=["squares", "logit"])
def test_biases_are_found_under_any_loss(loss, small_blocks):
    random = np.random.default_rng(0)
    truth = -1.5 + random.normal(0, 0.8, (400, 1)) + random.normal(0, 0.8, 300)
    if isinstance(loss, Link):
        values = np.where(random.random(truth.shape) < expit(truth), 1.0, -1.0)
    else:
        values = truth + random.normal(0, 2, truth.shape)
    offsets = fitted_offsets(smc.ingest(scipy.sparse.coo_array(values)).view, loss)
    rows = np.asarray(offsets.rows)
    fitted = rows + offsets.cols[:-1]
    assert np.sqrt(np.mean((fitted - truth) ** 2)) < 0.25
    # At the optimum, each row's gradient balances its ridge.
    gradients = -values * expit(-values * fitted) if isinstance(loss, Link) else fitted - values
    assert np.abs(gradients.sum(axis=1) + offsets.row_ridge * rows[:, 0]).max() < 0.05
    noise = 1 if isinstance(loss, Link) else 4
    assert offsets.row_ridge == pytest.approx(noise / 0.8**2, rel=0.35)
