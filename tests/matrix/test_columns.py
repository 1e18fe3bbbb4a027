import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import sparsemc as smc
from sparsemc.execution.cache import Cache
from sparsemc.execution.threads import ThreadExecutor
from sparsemc.linalg.operator import Operator
from sparsemc.matrix.columns import along_columns, column_squares, column_sums
from sparsemc.matrix.state import ColumnState
from sparsemc.matrix.tiles import along_rows
from tests.samples import plant, relative

pytestmark = pytest.mark.usefixtures("always_threads")


def put_together(tiles, other_bounds):
    slices, stripes = len(tiles.bounds) - 1, []
    for number, stripe in enumerate(tiles.stripes):
        height = other_bounds[stripe.stop] - other_bounds[stripe.start]
        blocks = [piece.load(Cache()) for piece in tiles.pieces[number * slices : (number + 1) * slices]]
        parts = [scipy.sparse.csr_array((b.data, b.indices, b.indptr), (b.rows, height)) for b in blocks]
        assert all(part.has_canonical_format for part in parts)
        stripes.append(scipy.sparse.vstack(parts))
    return scipy.sparse.hstack(stripes).toarray()


@given(
    st.integers(1, 70),
    st.integers(1, 90),
    st.sampled_from([0.02, 0.3, 1]),
    st.sampled_from([300, 3000, 1 << 30]),
    st.integers(0, 99),
)
def test_tiles_hold_the_matrix_however_it_is_cut(cut_up, rows, cols, density, room, seed):
    random = np.random.default_rng(seed)
    matrix = random.standard_normal((rows, cols)) * (random.random((rows, cols)) < density)
    # Some blocks are then stored in float32, and others not.
    matrix[: rows // 2] = matrix[: rows // 2].round()
    matrix[0, 0] = 1
    view = smc.ingest(scipy.sparse.coo_array(matrix)).view
    cut_up(room)
    assert np.array_equal(put_together(along_columns(view, 64), view.bounds), matrix.T)
    assert np.array_equal(put_together(along_rows(view, 64), ColumnState.blank(cols, 0).bounds), matrix)
    assert np.array_equal(column_sums(view.without_values()), np.count_nonzero(matrix, axis=0))
    assert np.allclose(column_sums(view), matrix.sum(axis=0))
    assert np.allclose(column_squares(view), np.sum(matrix**2, axis=0))


@pytest.mark.parametrize("spills", [False, True])
def test_light_columns_are_one_stripe_though_they_are_transposed_in_several(cut_up, monkeypatch, spills):
    problem = plant(60, 900, density=0.1)
    view = problem.ingest().view
    cut_up(55_000)
    if spills:
        monkeypatch.setattr(ThreadExecutor, "state_limit", lambda self: 0)
    joined = along_columns(view, 64)
    assert len(joined.stripes) == 1
    assert np.array_equal(put_together(joined, view.bounds), problem.zero_filled.T)
    # A wider table does not fit, so the copy is made again.
    assert len(along_columns(view, 1000).stripes) > 1


def test_a_copy_whose_blocks_are_too_uneven_to_cut_well_is_still_kept(cut_up):
    cut_up(4000)
    matrix = np.vstack([np.ones((4, 300)), np.eye(300)])
    view = smc.ingest(scipy.sparse.coo_array(matrix)).view
    assert along_columns(view, 1000) is along_columns(view, 1000)


def test_products_add_up_over_stripes_on_workers(client, cut_up, tmp_path):
    problem, random = plant(), np.random.default_rng(0)
    view, dense = problem.ingest().view, random.standard_normal((80, 5))
    rows, cols = random.random(120), random.random(80)
    matrix = rows[:, None] * problem.zero_filled * cols
    cut_up(4000)
    with smc.runtime(client=client, scratch=tmp_path):
        assert min(len(along(view, 128).stripes) for along in (along_rows, along_columns)) > 2
        product = Operator(view, scales=(rows, cols)).gram(dense, np.float64)
        assert relative(np.asarray(product), matrix.T @ matrix @ dense) < 1e-13


def test_a_view_and_its_maps_share_one_copy_which_goes_with_the_runtime(small_blocks, monkeypatch, tmp_path):
    monkeypatch.setattr(ThreadExecutor, "state_limit", lambda self: 0)
    view = plant().ingest().view
    with smc.runtime(scratch=tmp_path):
        for seen in (view, view.squared(), view.squared().without_values()):
            along_columns(seen, 64)
        assert len(list(tmp_path.iterdir())) == 1
    assert not list(tmp_path.iterdir())


@given(st.integers(1, 100), st.lists(st.integers(0, 110), min_size=1, max_size=60), st.integers(1, 110))
def test_column_state_is_taken_and_resized_like_an_array(cut_up, cols, positions, length):
    cut_up(1 << 30)
    array = np.random.default_rng(cols).standard_normal((cols, 3))
    state, longer = ColumnState.of(array), np.pad(array, ((0, 111), (0, 0)))
    assert np.array_equal(state.taken(np.array(positions)), longer[positions])
    assert np.array_equal(state.resized(length), longer[:length])
    assert np.array_equal(state.followed_by(np.ones(3)), np.vstack([array, np.ones(3)]))
