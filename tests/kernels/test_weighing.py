import numpy as np
import pytest

from sparsemc.matrix.block import Block
from sparsemc.model.histories import Histories


@pytest.mark.parametrize("length", [1, 70, 256, 257, 900])
def test_an_entry_fades_with_the_liked_entries_after_it(length):
    random = np.random.default_rng(length)
    times = np.where(random.random(length) < 0.1, np.nan, random.integers(500, size=length))
    values = np.append(1, random.choice([-1, 1, 1, 3], length - 1)).astype(np.float32)
    block = Block(np.array([0, length]), np.arange(length, dtype=np.uint32), values, {"time": times})
    later = np.sum(times[values > 0] > np.nan_to_num(times, nan=-np.inf)[:, None], axis=1)
    faded = np.where((later < 64) & (values > 0), np.exp(-later / 8), 0)
    found = Histories.of(block, "binary").weights("recent")
    assert found == pytest.approx(faded * np.sum(values > 0) / faded.sum(), rel=1e-5)
