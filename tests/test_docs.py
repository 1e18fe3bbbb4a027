import re
import shlex
import shutil

import numpy as np
import pytest

import sparsemc as smc
from tests.samples import REPOSITORY


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def in_a_clone(cli, tmp_path):
    shutil.copytree(REPOSITORY / "datasets", tmp_path / "datasets")


def test_the_readme_commands_run(cli):
    commands = [line for line in blocks("README.md", "sh")[0].splitlines() if line.startswith("sparsemc")]
    assert [cli(*shlex.split(line, comments=True)[1:]).status for line in commands] == [0] * 6
    assert all(
        cli(*shlex.split(line)[1:]).status == 0 for line in blocks("docs/features.md", "sh")[0].splitlines()
    )


def test_the_python_page_runs():
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert names["top"].converged
    assert names["newcomer"].row_ids.to_list() == ["ann"]


def test_the_tables_page_runs():
    names = {}
    exec("\n".join(blocks("docs/tables.md", "python")), names)
    assert names["low"].income.min() > 0
    assert names["filled"].dtypes.equals(names["people"].dtypes)


def test_the_papers_page_does_as_it_says(capsys):
    names = {}
    exec("\n".join(blocks("docs/paper.md", "python")), names)
    (vanilla, debiased), dense = names["errors"], names["debiased"].to_dense()
    weights = np.outer(*names["pattern"].weights)
    assert capsys.readouterr().out.split()[-2:] == ["True", "True"]
    assert debiased.weighted_error < vanilla.weighted_error / 2
    assert debiased.error == pytest.approx(np.linalg.norm(weights * (dense - names["truth"])), rel=1e-5)
    assert np.array_equal(dense[7], names["debiased"].predict(7, range(300)))
    with pytest.raises(smc.InputError, match="and the model 300 × 300"):
        smc.evaluate(names["debiased"], truth=np.ones((5, 5)))


def test_the_serving_page_runs():
    names = {}
    exec("\n".join(blocks("docs/serving.md", "python")), names)
    assert names["model"].col_features.names == ["department", "style", "price"]


def test_the_examples_of_choosing_a_method_do_as_they_say(capsys):
    exec("\n".join(blocks("docs/choosing.md", "python")), {})
    printed = capsys.readouterr().out.splitlines()
    assert (float(printed[0]) < 0.5, float(printed[-2]) > 0.95, float(printed[-1]) < 0.001) == (
        True,
        True,
        True,
    )


def test_the_scheduled_commands_run(cli, tmp_path):
    commands = re.findall(r'sparsemc (nightly /data[^>"\n]+)', (REPOSITORY / "docs/nightly.md").read_text())
    (tmp_path / "logs").mkdir()
    for day, command in enumerate(commands):
        (tmp_path / f"logs/{day}.csv").write_text(f"user,item\nu{day},i\n")
        assert cli(*shlex.split(command.replace("/data/", ""))).json["run"] == day + 1
    assert len(commands) == 2


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shell_completion_and_the_version(cli, shell):
    assert all(word in cli("completion", shell).out for word in ("nightly", "on-bad-lines"))
    assert cli("--version").out.strip() == smc.__version__


def test_links_lead_somewhere():
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]
