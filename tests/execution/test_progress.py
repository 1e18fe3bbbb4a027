import time

import pytest

import sparsemc as smc
from sparsemc.execution import progress_lines
from sparsemc.execution.progress import displaying, stage, stage_of_passes
from sparsemc.execution.progress_lines import Lines, Standing
from sparsemc.matrix.passes import each, run_pass


def test_the_time_left_follows_from_the_share_done():
    standing = Standing("Reading", started=time.monotonic() - 30)
    assert standing.so_far() == "Reading: 30 s so far"
    standing.update(0.25, "1,000 lines")
    assert standing.so_far() == "Reading: 1,000 lines, 25%, about 90 s left"


def test_a_stage_that_says_nothing_itself_is_still_told(capsys, monkeypatch):
    monkeypatch.setattr(progress_lines, "FIRST_SECONDS", 0.01)
    with displaying(Lines(least_seconds=60)), stage("Waiting"):
        deadline, said = time.monotonic() + 30, ""
        while not said and time.monotonic() < deadline:
            said = capsys.readouterr().err
    assert said.startswith("Waiting: ")


def test_passes_report_their_own_share():
    shares = []

    class Display:
        def __init__(self, title):
            pass

        def __enter__(self):
            return lambda share, detail: shares.append(share)

        def __exit__(self, *error):
            pass

    with smc.runtime(threads=1), displaying(Display), stage_of_passes("Twice", 2):
        run_pass(abs, each([1, 2]))
        run_pass(abs, each([1, 2, 3, 4]))
    assert shares == [0.25, 0.5, 0.625, 0.75, 0.875, 1]


@pytest.mark.parametrize(
    ("is_terminal", "progress", "is_told"), [(1, None, 1), (0, None, 0), (1, False, 0), (0, True, 1)]
)
def test_the_library_tells_of_slow_work_where_someone_watches(
    capsys, monkeypatch, is_terminal, progress, is_told
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setattr(Standing, "elapsed", 3.0)
    with smc.runtime(progress=progress), stage("Fitting"):
        pass
    assert capsys.readouterr().err == "Fitting: done in 3.0 s\n" * is_told
