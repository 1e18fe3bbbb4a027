import numba
import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCPUCodegen

from sparsemc.kernels.compiler import compiled


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Return a function that gives one kernel as a new process would find it, with only the disk in common."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def kernel():
        def doubled(x):
            return 2 * x

        return compiled(doubled)

    return kernel


def test_two_signatures_that_are_saved_at_once_stay_apart(new_process, monkeypatch):
    load_index = IndexDataCacheFile._load_index
    save_data = IndexDataCacheFile._save_data

    def overtaken(*arguments):
        """The rival read any index before this process wrote to it, and then finishes first."""
        monkeypatch.setattr(IndexDataCacheFile, "_save_data", save_data)
        monkeypatch.setattr(IndexDataCacheFile, "_load_index", lambda self: {})
        new_process()(1.5)
        monkeypatch.setattr(IndexDataCacheFile, "_load_index", load_index)
        save_data(*arguments)

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", overtaken)
    new_process()(1)
    later = new_process()
    assert (later(1.25), later(2)) == (2.5, 4)
    assert not later.stats.cache_misses


def test_another_cpu_has_its_own_file(new_process, monkeypatch, tmp_path):
    new_process()(1)
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("another", "cpu", ""))
    elsewhere = new_process()
    assert (elsewhere(1), len(elsewhere.stats.cache_hits)) == (2, 0)
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


def test_a_file_that_was_cut_short_is_compiled_again(new_process, tmp_path):
    new_process()(1)
    (saved,) = tmp_path.rglob("*.nbc")
    saved.write_bytes(saved.read_bytes()[:100])
    assert new_process()(1) == 2
