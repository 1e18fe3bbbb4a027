import shutil
import tarfile

import pytest

from tests.samples import REPOSITORY


@pytest.fixture
def home(tmp_path):
    """Its runs 1 and 2 were published, and 3 was refused."""
    with tarfile.open(REPOSITORY / "tests/store/home-1.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    return tmp_path / "home"


@pytest.mark.parametrize(
    "pattern",
    [
        "current.json",
        "runs/000001-*/summary.json",
        "runs/000002-*/report.html",
        "runs/000003-*/summary.json",
        "runs/000001-*/model",
        "store",
    ],
)
def test_a_home_that_has_lost_a_part_is_damaged(cli, home, pattern):
    (lost,) = home.glob(pattern)
    shutil.rmtree(lost) if lost.is_dir() else lost.unlink()
    ran = cli("verify", home)
    assert (ran.status, str(lost) in ran.err) == (4, True)


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [
        ("current.json", "000002", "000009"),
        ("current.json", "}", ""),
        ("runs/000002-*/summary.json", "}", ""),
    ],
)
def test_a_home_with_a_spoiled_file_is_damaged(cli, home, pattern, old, new):
    (spoiled,) = home.glob(pattern)
    spoiled.write_text(spoiled.read_text().replace(old, new))
    ran = cli("verify", home)
    assert (ran.status, str(spoiled) in ran.err) == (4, True)
