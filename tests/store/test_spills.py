import numpy as np
import pytest

from sparsemc.errors import DamagedError
from sparsemc.store.spills import Spill


@pytest.mark.parametrize("array", [np.empty((0, 3)), np.arange(12.0).reshape(3, 4).T, np.ones(5, bool)])
def test_a_spill_comes_back_as_it_was(tmp_path, array):
    np.testing.assert_array_equal(Spill.write(tmp_path / "a", array).read(), array, strict=True)


@pytest.mark.parametrize("harm", [lambda b: b[:-9], lambda b: b"x" + b[1:], lambda b: b + b"x", None])
def test_a_harmed_spill_is_an_error(tmp_path, harm):
    spill = Spill.write(tmp_path / "a", np.arange(9.0))
    if harm:
        spill.path.write_bytes(harm(spill.path.read_bytes()))
    else:
        spill.path.unlink()
    with pytest.raises(DamagedError, match="changed or removed"):
        spill.read()
