import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparsemc as smc
from sparsemc.execution.threads import ThreadExecutor
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.passes import each, even_cuts, run_pass, summed
from sparsemc.matrix.state import NewState, RowState
from tests.samples import dense, plant

pytestmark = pytest.mark.usefixtures("always_threads")


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=40), st.integers(1, 8))
def test_cuts_cover_everything_evenly(costs, parts):
    cuts = even_cuts(np.array(costs), parts)
    assert (cuts[0], cuts[-1]) == (0, len(costs))
    assert len(cuts) <= parts + 1
    assert np.add.reduceat(costs, cuts[:-1]).max() <= sum(costs) / parts + max(costs)


@pytest.mark.parametrize("threads", [1, 3, 20])
def test_a_pass_collects_sums_and_writes(small_blocks, threads):
    def visit(block, factor, out):
        out[:] = factor * block.degrees
        return block.rows

    problem = plant()
    view = problem.ingest().view
    out = NewState(RowState, view.bounds, (), np.int64)
    with smc.runtime(threads=threads):
        assert run_pass(visit, view, 2, out) == np.diff(view.bounds).tolist()
        assert summed(lambda block: block.data.sum(), view) == pytest.approx(problem.zero_filled.sum())
    assert np.array_equal(out.state, 2 * problem.mask.sum(axis=1))


def test_a_failing_visit_fails_the_pass():
    with pytest.raises(ZeroDivisionError):
        run_pass(lambda number: 1 / number, each([3, 2, 1, 0]))


def test_views_map_values_and_keep_the_pattern(small_blocks):
    problem = plant()
    data, shift, scale = problem.ingest(), np.arange(120.0), np.arange(80.0)
    mapped = data.through(data.view.rescaled(row_shift=shift, col_scale=scale, dtype=np.float64))
    assert np.allclose(
        mapped.to_scipy().toarray(), np.nan_to_num((problem.observed - shift[:, None]) * scale)
    )
    assert np.array_equal(np.asarray(Operator(mapped.view.without_values()).times(np.eye(80))), problem.mask)


def test_out_of_core_gives_the_same_bits_and_leaves_nothing(small_blocks, monkeypatch, tmp_path):
    data = plant(noise=0.1).ingest()
    in_memory = dense(smc.fit(data, "debiased", rank=3, smoothing=0.1, threshold="hard", gain=1))
    monkeypatch.setattr(ThreadExecutor, "state_limit", lambda self: 0)
    monkeypatch.setattr("sparsemc.execution.threads.cache_budget", lambda memory: 0)
    with smc.runtime(scratch=tmp_path):
        model = smc.fit(data, "debiased", rank=3, smoothing=0.1, threshold="hard", gain=1)
        assert list(tmp_path.iterdir())
        assert np.array_equal(dense(model), in_memory)
    del model
    gc.collect()
    assert not list(tmp_path.iterdir())
