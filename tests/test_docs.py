import re
import shlex
import shutil

import pytest

from tests.samples import REPOSITORY


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def in_a_clone(cli, tmp_path):
    shutil.copytree(REPOSITORY / "datasets", tmp_path / "datasets")


def test_the_readme_commands_run(cli):
    commands = [line for line in blocks("README.md", "sh")[0].splitlines() if line.startswith("sparsemc")]
    assert [cli(*shlex.split(line, comments=True)[1:]).status for line in commands] == [0, 0, 0]


def test_the_python_page_runs():
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert names["top"].converged
    assert names["newcomer"].row_ids.to_list() == ["ann"]
