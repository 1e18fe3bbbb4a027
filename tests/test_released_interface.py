"""A program that follows a release's manual keeps working. The archive holds that manual, its flags and its names."""

import inspect
import json
import operator
import re
import shlex
import shutil
import tarfile

import pytest

import sparsemc as smc
from sparsemc.cli.flags import flags_of
from sparsemc.options import keywords_of
from tests.samples import REPOSITORY

with tarfile.open(REPOSITORY / "tests/store/manual-0.1.tar.xz") as archive:
    MANUAL = {file.name: archive.extractfile(file).read().decode() for file in archive if file.isfile()}
INTERFACE = json.loads(MANUAL.pop("interface.json"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL[page], re.DOTALL)


@pytest.fixture
def in_a_clone(cli, tmp_path):
    shutil.copytree(REPOSITORY / "datasets", tmp_path / "datasets")


def test_its_names_are_still_there():
    names = {*INTERFACE["names"], *re.findall(r"\bsmc\.([\w.]*\w)", "".join(MANUAL.values()))}
    assert len(names) > 30
    for name in names:
        assert operator.attrgetter(name)(smc) is not None


@pytest.mark.parametrize("name", INTERFACE["parameters"])
def test_its_functions_take_the_same_arguments(name):
    function, released = getattr(smc, name), INTERFACE["parameters"][name]
    parameters = inspect.signature(function).parameters
    keywords = keywords_of(function) if hasattr(function, "option_groups") else set(parameters)
    assert {keyword for keyword, _ in released} <= keywords
    positional = [keyword for keyword, is_positional in released if is_positional]
    assert [one.name for one in parameters.values() if one.kind != one.KEYWORD_ONLY][
        : len(positional)
    ] == positional


@pytest.mark.parametrize("command", INTERFACE["flags"])
def test_its_commands_take_the_same_flags(command):
    flags = flags_of(command)
    negatives = {f"--no-{flag.name[2:]}" for flag in flags if flag.kind in ("yes or no", "column or none")}
    assert set(INTERFACE["flags"][command]) <= {flag.name for flag in flags} | negatives


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/choosing.md"])
def test_its_python_examples_run_unchanged(in_a_clone, page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert isinstance(names["model"], smc.Model)


@pytest.mark.slow
def test_its_commands_run_unchanged(in_a_clone, cli):
    commands = [line for line in blocks("README.md", "sh")[0].splitlines() if line.startswith("sparsemc")]
    assert [cli(*shlex.split(line, comments=True)[1:]).status for line in commands] == [0, 0, 0, 0]
