"""A program that follows a release's manual keeps working. Each archive holds a manual, its flags and its names."""

import inspect
import json
import operator
import re
import shlex
import shutil
import subprocess
import tarfile

import pytest

import sparsemc as smc
from sparsemc.cli.flags import flags_of
from sparsemc.options import keywords_of
from tests.samples import REPOSITORY


def manual(release):
    with tarfile.open(REPOSITORY / f"tests/store/manual-{release}.tar.xz") as archive:
        return {file.name: archive.extractfile(file).read().decode() for file in archive if file.isfile()}


MANUALS = {release: manual(release) for release in ("0.1", "0.2")}
INTERFACES = {release: json.loads(pages.pop("interface.json")) for release, pages in MANUALS.items()}


def listed(part):
    return [(release, name) for release, interface in INTERFACES.items() for name in interface[part]]


def blocks(release, page, language):
    return re.findall(rf"```{language}\n(.*?)```", MANUALS[release][page], re.DOTALL)


@pytest.fixture
def in_a_clone(cli, tmp_path):
    shutil.copytree(REPOSITORY / "datasets", tmp_path / "datasets")


@pytest.mark.parametrize("release", MANUALS)
def test_its_names_are_still_there(release):
    text = "".join(MANUALS[release].values())
    names = {*INTERFACES[release]["names"], *re.findall(r"\bsmc\.([\w.]*\w)", text)}
    assert len(names) > 30
    for name in names:
        assert operator.attrgetter(name)(smc) is not None


@pytest.mark.parametrize(("release", "name"), listed("parameters"))
def test_its_functions_take_the_same_arguments(release, name):
    function, released = getattr(smc, name), INTERFACES[release]["parameters"][name]
    parameters = inspect.signature(function).parameters
    keywords = keywords_of(function) if hasattr(function, "option_groups") else set(parameters)
    assert {keyword for keyword, _ in released} <= keywords
    positional = [keyword for keyword, is_positional in released if is_positional]
    assert [one.name for one in parameters.values() if one.kind != one.KEYWORD_ONLY][
        : len(positional)
    ] == positional


@pytest.mark.parametrize(("release", "command"), listed("flags"))
def test_its_commands_take_the_same_flags(release, command):
    flags = flags_of(command)
    negatives = {f"--no-{flag.name[2:]}" for flag in flags if flag.kind in ("yes or no", "column or none")}
    assert set(INTERFACES[release]["flags"][command]) <= {flag.name for flag in flags} | negatives


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/choosing.md"])
def test_its_python_examples_run_unchanged(in_a_clone, page):
    names = {}
    exec("\n".join(blocks("0.1", page, "python")), names)
    assert isinstance(names["model"], smc.Model)


@pytest.mark.slow
def test_its_commands_run_unchanged(in_a_clone, cli):
    commands = [
        line for line in blocks("0.1", "README.md", "sh")[0].splitlines() if line.startswith("sparsemc")
    ]
    assert [cli(*shlex.split(line, comments=True)[1:]).status for line in commands] == [0, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_its_walkthroughs_end_with_the_same_statuses(in_a_clone, cli, page):
    shown = "".join(blocks("0.2", page, "console"))
    for command, printed in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", shown):
        if command.startswith("sparsemc"):
            assert cli(*shlex.split(command)[1:]).status == (3 if "Error:" in printed else 0), command
        else:
            subprocess.run(command, shell=True, check=True, capture_output=True)
    exec("\n".join(blocks("0.2", page, "python")), {})
